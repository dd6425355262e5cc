"""Artifacts for a real GPU, run against a stand-in for NVIDIA's driver."""

import ctypes.util
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import torch
from conftest import BUILD
from oracle import compile_program
from safetensors.torch import load_file, save_file
from torch import nn

pytestmark = pytest.mark.skipif(not shutil.which("ptxas"), reason="needs the CUDA Toolkit")

OUT_OF_MEMORY, NO_DEVICE, NO_BINARY_FOR_GPU, CAPTURE_INVALIDATED, UNKNOWN = 2, 100, 209, 901, 999
# Nothing can be done about a failure of these, so none is reported.
RELEASES = re.compile("Destroy|Free|Unload|Release|Pop|Push")


class Bench:
    """One model, compiled both for sm_86 and for the simulator, whose kernels stand in."""

    def __init__(self):
        torch.manual_seed(0)
        module = nn.Sequential(nn.Embedding(9, 256), nn.Linear(256, 8), nn.LayerNorm(8))
        ids = torch.randint(9, (20,))
        flags = ["--target=cuda", "--gpu-arch=sm_86"]
        self.artifact = compile_program(module, ids, flags=flags).path
        self.kernels = compile_program(module, ids, flags=[*flags[1:], "--target=cuda-sim"]).path
        self.inputs, self.outputs = (self.artifact.with_name(name) for name in ("in", "out"))
        self.expected = module(ids).detach()
        save_file({"in0": ids}, self.inputs)

    def run(self, *flags, driver=BUILD / "test/Cuda/stand-in", **settings):
        environment = {f"STAND_IN_{key.upper()}": value for key, value in settings.items()}
        environment |= {"STAND_IN_KERNELS": self.kernels, "LD_LIBRARY_PATH": driver}
        self.outputs.unlink(missing_ok=True)
        return subprocess.run(
            ["kiln-run", self.artifact, "--inputs", self.inputs, "--outputs", self.outputs, *flags],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )

    def calls(self, *flags, **settings):
        """Asserts a right result, and that the driver refused nothing. Gives what it was asked."""
        done = self.run(*flags, **settings)
        assert done.returncode == 0, done.stderr
        assert "refused" not in done.stdout
        torch.testing.assert_close(load_file(self.outputs)["output0"], self.expected)
        return re.findall("^cu.*|^loads .*", done.stdout, re.MULTILINE)

    def number_of(self, function):
        return [call for call in self.calls() if call.startswith("cu")].index(function) + 1

    def error(self, **settings):
        done = self.run(**settings)
        assert done.returncode == 1
        assert not self.outputs.exists()
        return done.stderr


@pytest.fixture(scope="module")
def bench():
    return Bench()


def test_later_calls_replay_a_graph_and_allocate_nothing(bench):
    once, often = Counter(bench.calls()), Counter(bench.calls("--bench=5"))
    assert once["loads a cubin"] == 1
    assert often["cuGraphLaunch"] == 5
    assert often["cuLaunchKernel"] == 2 * once["cuLaunchKernel"] > 0
    assert often["cuMemAlloc_v2"] == once["cuMemAlloc_v2"]
    # The input, the output and the faults; never the weights again.
    assert often["cuMemcpyAsync"] - once["cuMemcpyAsync"] == 5 * 3
    assert often["cuStreamSynchronize"] - once["cuStreamSynchronize"] == 5


def test_a_capture_that_another_thread_spoils_is_tried_again(bench):
    calls = [call for call in bench.calls("--bench=1") if call.startswith("cu")]
    spoiled = f"{calls.index('cuStreamEndCapture') + 1} {CAPTURE_INVALIDATED}"
    counts = Counter(bench.calls("--bench=3", fail=spoiled))
    assert counts["cuGraphLaunch"] == 2
    # The first call, two captures, and the call whose capture was lost.
    assert counts["cuLaunchKernel"] == 4 * bench.calls().count("cuLaunchKernel")


def test_a_profile_times_kernels_on_the_gpu(bench):
    assert "cuEventElapsedTime" in bench.calls("--profile", "--bench=1")


def test_ptx_serves_a_gpu_that_the_cubin_does_not(bench):
    assert "loads PTX" in bench.calls(
        fail=f"{bench.number_of('cuModuleLoadData')} {NO_BINARY_FOR_GPU}"
    )


def test_no_device(bench):
    assert "the CUDA driver finds none" in bench.error(fail=f"1 {NO_DEVICE}")


def test_too_old_a_gpu(bench):
    assert "too old: it is sm_80, and the model was compiled for sm_86" in bench.error(
        capability="80"
    )


def test_out_of_memory(bench):
    message = bench.error(fail=f"{bench.number_of('cuMemAlloc_v2')} {OUT_OF_MEMORY}")
    assert re.search(r"the GPU is out of memory: cannot allocate \d+ bytes", message)


def test_no_driver(bench, tmp_path):
    if ctypes.util.find_library("cuda") and Path("/proc/driver/nvidia").exists():
        pytest.skip("this machine has a driver")
    assert "no CUDA driver is installed" in bench.error(driver=tmp_path)


def test_nvidias_own_stub_exports_every_function(bench, tmp_path):
    stub = Path(shutil.which("ptxas")).parents[1] / "lib64/stubs/libcuda.so"
    if not stub.exists():
        pytest.skip("the toolkit has no stub of the driver")
    (tmp_path / "libcuda.so.1").symlink_to(stub)
    assert re.search("does not start: .*error 34 from cuInit", bench.error(driver=tmp_path))


def test_a_failure_of_any_call_is_reported_and_leaks_nothing(bench):
    calls = [call for call in bench.calls("--bench=1") if call.startswith("cu")]
    for number, function in enumerate(calls, 1):
        if RELEASES.search(function) or function == "cuModuleLoadData":
            continue
        done = bench.run("--bench=1", fail=f"{number} {UNKNOWN}")
        assert done.returncode == 1, function
        assert f"error {UNKNOWN} from {function}" in done.stderr
        assert "leaked" not in done.stdout, function
