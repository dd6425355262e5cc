"""Files that name operators and classes which neither Kiln nor LibTorch has."""

import shlex
from typing import List

import kiln
import pytest
import torch
from exporting import rewrite
from oracle import run_tool
from torch import nn

library = torch.library.Library("elsewhere", "DEF")
for schema in [
    "one(Tensor x, *, int level=1) -> Tensor",
    "two(Tensor x, int[] sizes) -> (Tensor, Tensor)",
    "many(Tensor x) -> Tensor[]",
    "count(Tensor x) -> int",
    "label() -> str",
    "check(Tensor(a!) x) -> ()",
]:
    library.define(schema)


def count(x) -> int:
    return torch.ops.elsewhere.count(x)


class Rare(nn.Module):
    def forward(self, x, rare: bool = False):
        if rare:
            torch.ops.elsewhere.check(x)
            a, b = torch.ops.elsewhere.two(torch.ops.elsewhere.one(x, level=2), [1, 2])
            parts: List[torch.Tensor] = torch.ops.elsewhere.many(a + b)
            if torch.ops.elsewhere.label().startswith("a"):
                return torch.cat(parts) * count(x)
        return x + 1


def test_an_unknown_operator_is_an_error_only_where_it_can_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.jit.script(Rare()).save("model.pt")
    text = run_tool("kiln-import", "model.pt", "--describe").stdout
    names = [f"elsewhere::{name}" for name in ("one", "two", "many", "count", "label", "check")]
    assert all(f"{name} (1 use)" in text for name in names), text
    run_tool(*shlex.split(text.splitlines()[-1].replace("SHAPE:DTYPE", "2:f32")))
    assert kiln.load("model.kiln")(torch.ones(2)).tolist() == [2, 2]
    message = run_tool(
        "kiln-compile", "model.pt", "--input=x:2", "--const=rare=True", status=1
    ).stderr
    assert "no support for elsewhere::two" in message


@pytest.mark.filterwarnings("ignore")
def test_an_unknown_class(tmp_path):
    class Holder(nn.Module):
        def __init__(self):
            super().__init__()
            weight = torch.quantize_per_tensor(torch.ones(2, 2), 1.0, 0, torch.qint8)
            self.packed = torch.ops.quantized.linear_prepack(weight, None)

        def forward(self, x, rare: bool = False):
            return self.packed.unpack()[0] if rare else x * 2

    torch.jit.script(Holder()).save(path := str(tmp_path / "model.pt"))
    names = {
        b"classes.quantized.Linear": b"classes.elsewhere.Layers",
        b"classes.quantized\nLinear": b"classes.elsewhere\nLayers",
    }

    def rename(_, data):
        for old, new in names.items():
            data = data.replace(old, new)
        return data

    rewrite(path, rename)
    assert kiln.compile(path, input="x:2")(torch.ones(2)).tolist() == [2, 2]
    with pytest.raises(kiln.Error, match=r"no support for .*LayersPackedParamsBase"):
        kiln.compile(path, input="x:2", const={"rare": True})
