"""Files that each version of Kiln saved still work. They are never regenerated."""

import re
from pathlib import Path

import kiln
import pytest
import torch
from conftest import BUILD
from emulators import Emulated
from oracle import Compiled, compare, run_tool
from torch import nn

SAVED = Path(__file__).parents[1] / "Compatibility/Inputs/v1"


class Saved(nn.Module):
    """What the saved models compute. They were scripted, with `--input x:batch,4`."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.arange(12.0).reshape(4, 3).sin())
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        self.calls.add_(1)
        y = (x @ self.weight).softmax(1)
        for i in range(x.size(0)):
            y[i] += i
        if bool(x.sum() > 0):
            y = y * self.calls
        return {"y": y, "best": y.argmax(1)}


@pytest.mark.parametrize(
    "name",
    [
        "model.kiln",
        "model.cuda-sim.kiln",
        "model.ts.mlirbc",
        "model.core.mlirbc",
        "model.crc32.mlirbc",
    ],
)
def test_a_saved_model_gives_the_right_results(name, tmp_path):
    artifact = SAVED / name
    if name.endswith(".mlirbc"):
        artifact = tmp_path / "model.kiln"
        run_tool("kiln-compile", SAVED / name, "-o", artifact)
    compiled, model = Compiled(artifact, ""), Saved()
    for x in (torch.rand(2, 4), -torch.rand(5, 4), torch.rand(3, 4)):
        compare(compiled, model, x)


def test_format_2_checks_a_size_that_is_a_sum():
    """It has `x.sum() + mask`, with `--input x:n --input mask:2*n+1`."""
    model = kiln.load(SAVED.with_name("v2") / "sum.kiln")
    assert model(torch.ones(2), torch.arange(5.0)).tolist() == [2, 3, 4, 5, 6]
    with pytest.raises(kiln.Error, match=r"'mask' has size 4 .* 2\*n \+ 1 is 5"):
        model(torch.ones(2), torch.ones(4))


def test_format_3_has_kernels_that_count():
    """It has `(x @ x.T).softmax(1)`, with `--input x:40,512 --target cuda-sim --gpu-arch sm_90`."""
    model, x = kiln.load(SAVED.with_name("v3") / "softmax.cuda-sim.kiln"), torch.randn(40, 512) / 16
    for _ in range(2):
        torch.testing.assert_close(model(x), (x @ x.T).softmax(1))


def test_format_3_writes_in_place():
    """It has `rows[at] = 1; log = cat([log, at]); rows[look], log`, from four zeros and one."""
    model = kiln.load(SAVED.with_name("v3") / "in-place.kiln")
    with pytest.raises(kiln.Error, match="out of range"):
        model([1], [0, 1, 2, 9])
    assert [each.tolist() for each in model([2], [0, 1, 2, 3])] == [[0, 0, 1, 0], [0, 2]]


def test_format_4_returns_padded_lists():
    """It has `lengths = counts.tolist(); x.split(lengths), lengths`, with named sizes."""
    parts, lengths = kiln.load(SAVED.with_name("v4") / "lists.kiln")([1.0, 2, 3], [1, 0, 2])
    assert ([part.tolist() for part in parts], lengths) == ([[1], [], [2, 3]], [1, 0, 2])


@pytest.mark.parametrize("name", ["extern.kiln", "extern.ts.mlirbc", "extern.core.mlirbc"])
def test_format_5_calls_external_kernels(name, tmp_path):
    """It has `scale(x, add_norm(w, w)[0], 0.5)`, with `w = arange(4)` and `--input x:n,4`."""
    artifact = SAVED.with_name("v5") / name
    if name.endswith(".mlirbc"):
        run_tool("kiln-compile", artifact, "-o", artifact := tmp_path / "model.kiln")
    model = kiln.load(artifact, kernels=[BUILD / "lib/libKilnTestKernels.so"])
    assert model(torch.ones(2, 4)).tolist() == [[0.5, 2.5, 4.5, 6.5]] * 2
    model.load_state_dict({"w": torch.ones(4)})
    assert model(torch.ones(1, 4)).tolist() == [[2.5] * 4]


@pytest.mark.parametrize(
    ("name", "cpu", "used"),
    [
        ("x86-cpus.kiln", "Nehalem", "x86-64"),
        ("x86-cpus.kiln", "Haswell", "x86-64-v3"),
        ("arm-cpus.kiln", "cortex-a53", "armv8-a"),
        ("arm-cpus.kiln", "max", "armv8-a+i8mm"),
    ],
)
def test_format_5_has_code_for_several_cpus(name, cpu, used):
    """They have `torch._int_mm(x, weight)`, for x86-64 and haswell, or armv8-a and neoverse-v1."""
    x, weight = (torch.arange(8.0 * n).reshape(8, n).sin().mul(100).char() for n in (8, 16))
    model = Emulated(SAVED.with_name("v5") / name, cpu)
    assert model.target()["cpu"] == used
    assert torch.equal(model.forward(x), x.int() @ weight.int())


@pytest.mark.parametrize(("name", "last"), [("ts", "ts.write_back"), ("kiln", "kiln.attention")])
def test_the_saved_ops_are_still_valid(name, last):
    assert last in run_tool("kiln-opt", SAVED / f"ops.{name}.mlirbc").stdout


def test_enums_keep_their_numbers():
    """Each function there is named after the case that it uses."""
    text = run_tool("kiln-opt", SAVED / "enums.mlirbc").stdout
    cases = re.findall(r"@(?:map|scan)_(\w+)\(.*\n.*kiln\.(?:map|scan) (\w+)", text)
    assert len(cases) == 56
    assert [saved for saved, _ in cases] == [read for _, read in cases]


def newer_bytecode():
    # A dialect's version is a section (7) of one byte (3); a small number n is stored as 2n + 1.
    data = (SAVED / "model.ts.mlirbc").read_bytes()
    assert data.count(b"\x07\x03\x03") >= 2
    return data.replace(b"\x07\x03\x03", b"\x07\x03\xc7", 2)


def newer_text():
    text = run_tool("kiln-opt", SAVED / "model.ts.mlirbc").stdout
    return text.replace("kiln.version = 1", "kiln.version = 99").replace("ts.op", "ts.new").encode()


@pytest.mark.parametrize("tool", ["kiln-opt", "kiln-compile"])
@pytest.mark.parametrize("make", [newer_bytecode, newer_text])
def test_newer_ir_is_refused(tool, make, tmp_path):
    (tmp_path / "newer").write_bytes(make())
    done = run_tool(tool, tmp_path / "newer", "-o", tmp_path / "out", status=1)
    assert "version 99, from a newer Kiln" in done.stderr.splitlines()[0]
    assert not (tmp_path / "out").exists()


def test_what_is_saved_today_carries_a_version(tmp_path):
    (tmp_path / "plain.mlir").write_text("func.func @forward() { return }")
    text = run_tool("kiln-compile", tmp_path / "plain.mlir", "--emit=kiln").stdout
    assert "kiln.version = 1" in text
    run_tool("kiln-opt", SAVED / "model.ts.mlirbc", "--emit-bytecode", "-o", tmp_path / "again")
    assert (tmp_path / "again").read_bytes()[:5] == (SAVED / "model.ts.mlirbc").read_bytes()[:5]
