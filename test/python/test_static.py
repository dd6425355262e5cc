"""Links examples/static, with -static, against an installed Kiln."""

import os
import shutil
from pathlib import Path

import pytest
import torch
from conftest import BUILD
from oracle import assert_matches, run_tool
from torch import nn

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("kiln")
    run_tool("cmake", "--install", BUILD, "--component", "runtime", "--prefix", prefix)
    return prefix


def run_alone(program, *arguments, status=0):
    """With nothing beside it: for root, in a file system that has no other file."""
    folder = program.parent / "alone"
    folder.mkdir(exist_ok=True)
    command = [shutil.copy(program, folder)]
    if os.geteuid() == 0:
        command = ["chroot", folder, f"/{program.name}"]
    return run_tool(*command, *arguments, status=status)


def floats(text):
    return torch.tensor([float(word) for word in text.split()])


def link(installed, source):
    """As docs/static.md says to."""
    program = source.with_suffix("")
    flags = [f"-I{installed}/include", f"-L{installed}/lib", "-lkiln_runtime", "-lstdc++", "-lm"]
    assert not run_tool("clang-22", "-static", source, *flags, "-o", program).stderr
    return program


class EveryImport(nn.Module):
    """Calls each function of the C library that generated code can."""

    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(4, 300), nn.GELU(), nn.Linear(300, 8), nn.Sigmoid())

    def forward(self, x):
        results = []
        narrow = self.net(x)
        unary = """exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh
            atanh erf erfc lgamma floor ceil trunc round sqrt exp2""".split()
        for y in (narrow, narrow.double()):
            results += [getattr(torch, name)(y) for name in unary]
            results += [(y + 1).acosh(), y.fmod(0.3), y**y, 10**y, y.atan2(1 - y), y.hypot(y + 1)]
            results += [y.nextafter(-y), y.half(), y.bfloat16()]
        return torch.cat([result.float() for result in results])


@pytest.mark.parametrize("cpu", ["native", "x86-64"])
def test_a_static_program_runs_its_model(cpu, installed, tmp_path):
    model, x = EveryImport(), torch.randn(4)
    torch.jit.trace(model, x).save(str(tmp_path / "every.pt"))
    flags = ["--input=x:4", f"--cpu={cpu}", "--emit", "obj", "-o", tmp_path / "model.o"]
    run_tool("kiln-compile", tmp_path / "every.pt", *flags)
    settings = [f"CMAKE_PREFIX_PATH={installed}", f"MODEL_OBJECT={tmp_path / 'model.o'}"]
    settings = [f"-D{setting}" for setting in [*settings, "CMAKE_C_COMPILER=clang-22"]]
    run_tool("cmake", "-S", ROOT / "examples/static", "-B", tmp_path, "-G", "Ninja", *settings)
    run_tool("cmake", "--build", tmp_path)

    program = tmp_path / "predict"
    assert "INTERP" not in run_tool("llvm-readelf-22", "--segments", program).stdout
    assert_matches(floats(run_alone(program, *x.tolist()).stdout), model(x).detach())
    assert "'x'" in run_alone(program, 1, 2, status=1).stderr


def test_released_artifacts_load(installed, tmp_path):
    # It serves a file, and needs nothing but the C API.
    program = link(installed, Path(shutil.copy(ROOT / "examples/serve/Serve.c", tmp_path)))
    released = ROOT / "test/Compatibility/Inputs"
    for name in ("v1/model", "v3/in-place"):
        assert "served 100 requests" in run_tool(program, released / f"{name}.kiln").stdout
    # This one's own code refuses the example's zeros.
    assert "add up to 0" in run_tool(program, released / "v4/lists.kiln", status=1).stderr
    refusal = run_tool(program, released / "v1/model.cuda-sim.kiln", status=1).stderr
    assert "which a program that is linked with -static cannot load" in refusal
