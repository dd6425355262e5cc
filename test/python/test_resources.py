"""Kiln with few CPUs, few descriptors or a full disk."""

import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import kiln
import pytest
import torch
from oracle import run_tool
from toy import make_toy, raises

CPUS = sorted(os.sched_getaffinity(0))
GRAPH = "func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }"
START_OPENMP = {
    "torch": "import torch; torch.ones(1 << 20).sin()",
    "libgomp": "ctypes.CDLL('libgomp.so.1', ctypes.RTLD_GLOBAL).omp_get_place_num()",
}


def run_python(tmp_path, script, *wrapper):
    preamble = f"""
import sys
sys.path.insert(0, {str(Path(kiln.__file__).parents[1])!r})
import ctypes, os, kiln, numpy as np
path = {str(make_toy(tmp_path))!r}
def call(model, rows):
    return model(np.zeros(rows, np.int64), np.zeros((rows, 2), np.float32))[0]
"""
    return run_tool(*wrapper, sys.executable, "-c", preamble + script).stdout


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
@pytest.mark.parametrize(
    ("openmp", "allowed", "workers"),
    [
        ("torch", CPUS[:2], [set(CPUS[:2])]),
        ("libgomp", CPUS[:2], [set(CPUS[:2])]),
        ("libgomp", CPUS[:1], []),
    ],
)
def test_openmp_binding_does_not_confine_the_workers(tmp_path, openmp, allowed, workers):
    script = f"""
{START_OPENMP[openmp]}
model = kiln.load(path)
call(model, 5000)
tasks = [int(task) for task in os.listdir('/proc/self/task')]
ours = [task for task in tasks if open(f'/proc/self/task/{{task}}/comm').read() == 'kiln-worker\\n']
print(os.sched_getaffinity(0), [os.sched_getaffinity(task) for task in ours])
"""
    limits = ["taskset", "-c", ",".join(map(str, allowed))]
    said = run_python(tmp_path, script, *limits, "env", "OMP_PROC_BIND=close", "OMP_PLACES=threads")
    assert said == f"{set(CPUS[:1])} {workers}\n"


def test_a_model_keeps_no_descriptor(tmp_path):
    script = """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
models = [kiln.load(path, threads=1) for _ in range(2500)]
print(open('/proc/self/maps').read().count('r-xp') > 2500, call(models[-1], 1).tolist())
"""
    assert run_python(tmp_path, script) == "True [[0.0, 14.0]]\n"


@pytest.mark.parametrize(
    "command",
    [
        "kiln-opt model.mlir",
        "kiln-opt model.mlir --emit-bytecode",
        "kiln-opt --show-dialects",
        "kiln-import model.pt --describe",
        "kiln-compile --list-rewrites",
        "kiln-lsp-server --help",
    ],
)
def test_a_full_standard_output(tmp_path, command):
    (tmp_path / "model.mlir").write_text(GRAPH)
    torch.jit.script(torch.nn.ReLU()).save(tmp_path / "model.pt")
    with open("/dev/full", "w") as full:
        done = subprocess.run(command.split(), cwd=tmp_path, stdout=full, stderr=subprocess.PIPE)
    assert done.stderr == b"error: cannot write to standard output: No space left on device\n"
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("flags", "limit"), [([], 100), ([], 2000), (["--rewrites=empty.pdll"], 100)]
)
def test_no_room_for_a_temporary_file(tmp_path, monkeypatch, flags, limit):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    Path("model.mlir").write_text(GRAPH)
    Path("empty.pdll").touch()
    done = run_tool("prlimit", f"--fsize={limit}", "kiln-compile", "model.mlir", *flags, status=1)
    assert re.fullmatch(f".*error: cannot write '{tmp_path}/kiln.*': File too large\n", done.stderr)
    assert sorted(os.listdir()) == ["empty.pdll", "model.mlir"]


def test_no_room_for_the_traced_model():
    weight, x = torch.ones(1 << 18), torch.ones(1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (weight.nbytes // 2, limits[1]))
    try:
        for program in [torch.nn.Linear(1, len(weight)), lambda x: x * weight]:
            with raises("cannot write '.*model.pt': File too large"):
                kiln.compile(program, x)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
