"""The list in docs/operators.md. Running this file rewrites it."""

import itertools
import textwrap
from pathlib import Path

import torch
import torch.ao.quantization.fx._decomposed  # Registers quantized_decomposed::.
import torchvision  # noqa: F401 (registers torchvision::)
from oracle import run_tool

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
MARKER = "<!-- The rest is written by ./dev python test/python/test_operator_list.py -->\n"

OLDER_NAMES = {"aten::get_default_dtype", "aten::list_with_default"}


def table_names():
    names = run_tool("kiln-list-operators").stdout.split()
    return [name for name in names if not name.startswith("kiln::")]


def listing():
    def heading(name):
        space, _, base = name.partition("::")
        return base.strip("_")[0].upper() if space == "aten" else f"{space}::"

    def order(name):
        return len(heading(name)), heading(name), name.partition("::")[2].strip("_").lower(), name

    bases = sorted({name.partition(".")[0] for name in table_names()}, key=order)
    groups = [
        f"**{title}** " + " ".join(f"`{name.partition('::')[2]}`" for name in names)
        for title, names in itertools.groupby(bases, heading)
    ]
    return "".join(f"\n{textwrap.fill(group, 100)}\n" for group in groups)


def test_the_list_is_current():
    assert PAGE.read_text().partition(MARKER)[2] == listing(), "run this file to rewrite the list"


def test_each_name_is_one_of_pytorchs():
    known = set()
    for schema in torch._C._jit_get_all_schemas():
        overload = f".{schema.overload_name}" if schema.overload_name else ""
        # An in-place operator is defined under its functional name, which PyTorch may lack.
        known |= {schema.name + overload, schema.name.removesuffix("_") + overload}
    ours = {name for name in table_names() if not name.startswith(("prim::", "prepacked::"))}
    assert len(ours) > 500
    assert not sorted(ours - known - OLDER_NAMES)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(MARKER)[0] + MARKER + listing())
