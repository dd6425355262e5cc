"""docs/passes.md is what the passes' TableGen files say. Run this file to rewrite it."""

from pathlib import Path

from tablegen import ROOT, description_of, read_records

PAGE = ROOT / "docs/passes.md"
STAGES = {
    "frontend": "Front end",
    "graph": "Graph",
    "offload": "Functions and offloading",
    "precision": "Precision",
    "exec": "Kernels",
    "inspection": "Inspection",
    "targets/cpu": "CPU",
    "targets/cuda": "CUDA",
    "targets/linalg": "Linalg",
}
HEADER = """# Passes

<!-- Written from each Passes.td by ./dev python test/python/test_pass_reference.py -->

Each is a flag of `kiln-opt`, with options as in `--kiln-simplify='trace disable=form-attention'`.
[Extending](extending.md#stages) lists the pipelines that group them.
"""


def describe(record, records):
    yield f"### `--{record['argument']}`\n"
    yield f"{record['summary']}.\n"
    if description := description_of(record):
        yield f"{description}\n"
    if record["options"]:
        yield "| Option | Default | Meaning |\n|---|---|---|"
        for option in (records[each["def"]] for each in record["options"]):
            default = option["defaultValue"].strip('"')
            yield f"| `{option['argument']}` | {default} | {option['description']} |"
        yield ""


def reference():
    lines = [HEADER]
    for folder, title in STAGES.items():
        source = ROOT / "passes" / folder / "Passes.td"
        records = read_records(source)
        lines.append(f"## {title}\n")
        for name in sorted(records["!instanceof"]["Pass"], key=source.read_text().index):
            lines += describe(records[name], records)
    return "\n".join(lines)


def test_every_stage_is_covered():
    assert set(ROOT.glob("passes/**/Passes.td")) == {
        ROOT / "passes" / folder / "Passes.td" for folder in STAGES
    }


def test_the_page_is_current():
    assert PAGE.read_text() == reference(), f"run ./dev python {Path(__file__).relative_to(ROOT)}"


if __name__ == "__main__":
    PAGE.write_text(reference())
