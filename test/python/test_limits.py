"""What is far too large is refused at once, and what is merely large is quick."""

import subprocess

import pytest
import torch
from importing import refusal, save
from oracle import refuses, run_tool
from torch import nn


def within_seconds(*command):
    subprocess.run(command, check=True, capture_output=True, timeout=15)


def test_every_size_beyond_a_limit_is_named():
    def program(x):
        huge = 1 << 40
        row = x[0].expand(huge)
        numbers: list[float] = row.tolist()
        doubled, text = [0] * (1 << 18), "a"
        for _ in range(3):
            doubled = doubled + doubled
        for _ in range(40):
            text = text + text
        parts = row.unbind()[0], row.split(1)[0], row.chunk(huge)[0], x.tensor_split(huge)[0]
        lengths = len([0] * huge), len(numbers), len(doubled), len(text)
        return parts, lengths, x.reshape([3] + [1] * 64), torch.zeros(huge, huge)

    message = refuses("more than 64 dimensions", program, torch.ones(3), script=True)
    assert "more than 2^48 elements" in message
    assert message.count("more than 1048576 items") == 8


def test_deep_calls_are_refused():
    calls = "".join(f"def f{i + 1}(self, x):\n  return self.f{i}(x)\n" for i in range(401))
    module = torch.jit.script(nn.Identity())
    module.define("def f0(self, x):\n  return -x\n" + calls)
    assert "limit of 400" in refusal(save(module), "--method f401 --input x:1")


@pytest.mark.parametrize("tool", ["kiln-opt", "kiln-compile"])
@pytest.mark.parametrize("opening", ["module {", "#a = [", "!a = tuple<"])
def test_deep_text_is_refused(tool, opening, tmp_path):
    first, _, repeated = opening.rpartition("= ")
    (tmp_path / "deep.mlir").write_text((first and f"{first}= ") + repeated * 100_000)
    done = run_tool(tool, tmp_path / "deep.mlir", "-o", tmp_path / "out", status=1)
    assert "nest deeper than the limit of 1000" in done.stderr


@pytest.mark.parametrize("in_a_tuple", [False, True])
def test_many_inputs_bind_quickly(in_a_tuple, tmp_path):
    names = [f"x{i}" for i in range(1200)]
    arguments = f"x0: Tuple[{'Tensor, ' * len(names)}]" if in_a_tuple else ", ".join(names)
    unit = torch.jit.CompilationUnit(f"def forward({arguments}):\n  return x0\n")
    flags = [f"--input={name}:1" for name in names]
    within_seconds("kiln-import", save(unit.forward), *flags, "-o", tmp_path / "model.mlir")
    assert 'kiln.name = "x1199"' in (tmp_path / "model.mlir").read_text()


def test_a_vocabulary_is_read_quickly(tmp_path):
    class Lookup(nn.Module):
        def __init__(self):
            super().__init__()
            self.ids = {f"word{i}": i for i in range(20_000)}

        def forward(self, x):
            return x + self.ids["word12345"]

    output = tmp_path / "model.mlir"
    within_seconds("kiln-compile", save(Lookup()), "--input=x:1", "--emit=kiln", "-o", output)
    assert "1.234500e+04" in output.read_text()
