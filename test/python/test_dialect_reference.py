"""docs/dialects is what the dialects' TableGen files say. Run this file to rewrite it."""

import functools
import re
import subprocess
from pathlib import Path

import pytest
from tablegen import ROOT, description_of, read_records

DIALECTS = {
    "ts": "dialects/ts/Ops.td",
    "kiln": "dialects/kiln/Ops.td",
    "exec": "dialects/exec/Ops.td",
    "cpu": "passes/targets/cpu/Dialect.td",
    "cuda": "passes/targets/cuda/Dialect.td",
}
STABLE = ("ts", "kiln")
COMMAND = f"./dev python {Path(__file__).relative_to(ROOT)}"


class Dialect:
    def __init__(self, name):
        self.name, self.page = name, ROOT / f"docs/dialects/{name}.md"
        self.records = read_records(ROOT / DIALECTS[name])
        (self.record,) = (each for each in self.all("Dialect") if each["name"] == name)
        self.ops = [op for op in self.own("Op", "opDialect") if "Retired" not in op["!name"]]

    def all(self, kind):
        return [self.records[name] for name in self.records["!instanceof"].get(kind, [])]

    def own(self, kind, field):
        found = [each for each in self.all(kind) if each[field]["def"] == self.record["!name"]]
        return sorted(found, key=lambda each: each.get("opName") or each["mnemonic"])

    def kind_of(self, value):
        """Short words for the constraint on an operand, an attribute or a result."""
        record = self.records[value["def"]]
        classes = record["!superclasses"]
        if "OpVariable" in classes:
            return self.kind_of(record["constraint"])
        if "Variadic" in classes:
            return f"any number of: {self.kind_of(record['baseType'])}"
        if "Optional" in classes or "OptionalAttr" in classes:
            return f"optional: {self.kind_of(record.get('baseType') or record['baseAttr'])}"
        if cases := record.get("enumerants"):
            return ", ".join(f"`{self.records[case['def']]['str']}`" for case in cases)
        return "tensor" if record["!name"] == "Kiln_Tensor" else record["summary"]

    def describe(self, title, record):
        yield f"### `{title}`\n\n{record['summary'][0].upper()}{record['summary'][1:]}.\n"
        if description := description_of(record):
            yield f"{description}\n"

    def describe_op(self, op):
        yield from self.describe(f"{self.name}.{op['opName']}", op)
        rows = [
            (
                name,
                "attribute" if "Attr" in self.records[value["def"]]["!superclasses"] else role,
                value,
            )
            for field, role in (("arguments", "operand"), ("results", "result"))
            for value, name in op[field]["args"]
        ]
        if rows:
            yield "| Name | Role | Is |\n|---|---|---|"
            yield from (
                f"| `{name}` | {role} | {self.kind_of(value)} |" for name, role, value in rows
            )
            yield ""

    def reference(self):
        promise = "Later releases keep" if self.name in STABLE else "A later release may change"
        lines = [
            f"# The `{self.name}` dialect\n",
            f"<!-- Written from {DIALECTS[self.name]} by {COMMAND} -->\n",
            f"{self.record['summary']}. {promise} it.\n",
        ]
        if description := description_of(self.record):
            lines.append(f"{description}\n")
        for heading, kind, sigil in (("Types", "TypeDef", "!"), ("Attributes", "AttrDef", "#")):
            if records := self.own(kind, "dialect"):
                lines.append(f"## {heading}\n")
            for record in records:
                lines += self.describe(f"{sigil}{self.name}.{record['mnemonic']}", record)
        if self.ops:
            lines.append("## Ops\n")
        for op in self.ops:
            lines += self.describe_op(op)
        return "\n".join(lines)


dialect = functools.cache(Dialect)

# What the examples refer to.
ALIASES = "".join(
    f"!{name} = tensor<4x8xf32>\n" for name in ("row", "rows", "n_rows", "one_more_row")
)
SYMBOLS = {
    "@fc.weight": "kiln.param @fc.weight names [] = dense<0.0> : tensor<8x4xf32>",
    "@hidden.initial": "kiln.param @hidden.initial names [] = dense<0.0> : tensor<2x8xf32>",
    "@hidden": "kiln.state @hidden = @hidden.initial",
    "@calls": "ts.state @calls { %0 = ts.constant int 0  ts.yield %0 : !ts.int }",
}
AT_TOP_LEVEL = r"(kiln\.(param|state)|ts\.state|exec\.(kernel|program|weight)) "


def as_module(example, types):
    """`types` has those of the values that the example reads. Any other starts as `none`."""
    defined = re.findall(r"(?m)^ *((?:%\w+(?::\d)?,? )+)=|(%\w+): ", example)
    free = set(re.findall(r"%\w+", example)) - set(re.findall(r"%\w+", str(defined)))
    symbols = "\n".join(
        text
        for name, text in SYMBOLS.items()
        if not example.startswith(text.split(name)[0] + name + " ")
    )
    if not re.match(AT_TOP_LEVEL, example):
        arguments = ", ".join(f"{name}: {types.get(name, 'none')}" for name in sorted(free))
        example = f"func.func private @example({arguments}) {{\n{example}\nreturn\n}}"
    return f"{ALIASES}{symbols}\n{example}\n"


def complaints_about(examples, flags):
    """The parser says which type it expected of a value, so a few rounds find them all."""
    types = [{} for _ in examples]
    while True:
        modules = list(map(as_module, examples, types))
        text = "// -----\n".join(modules)
        done = subprocess.run(
            ["kiln-opt", "--split-input-file", *flags], input=text, text=True, capture_output=True
        )
        expected = re.findall(r"<stdin>:(\d+):.*'(%\w+)' expects .*: '(.*)' vs 'none'", done.stderr)
        if not expected:
            return done.stderr
        for line, name, wanted in expected:
            types["\n".join(text.splitlines()[: int(line)]).count("// -----")][name] = wanted


@pytest.mark.parametrize("name", DIALECTS)
def test_each_op_has_an_example_that_parses(name):
    examples = []
    for op in dialect(name).ops:
        found = re.findall(r"(?s)```mlir\n(.*?)\n```", description_of(op))
        assert f"{name}.{op['opName']}" in "".join(found), op["opName"]
        examples += found
    # An op of a back end is valid only in a whole program.
    flags = [] if name in STABLE else ["--mlir-very-unsafe-disable-verifier-on-parsing"]
    assert complaints_about(examples, flags) == ""


@pytest.mark.parametrize("name", DIALECTS)
def test_the_page_is_current(name):
    assert dialect(name).page.read_text() == dialect(name).reference(), f"run {COMMAND}"


if __name__ == "__main__":
    for each in map(dialect, DIALECTS):
        each.page.parent.mkdir(exist_ok=True)
        each.page.write_text(each.reference())
