"""Artifacts for a real GPU, run against a stand-in for NVIDIA's driver."""

import ctypes.util
import os
import re
import shutil
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import kiln
import numpy as np
import pytest
import torch
import transformers as hf
from conftest import BUILD
from oracle import compile_program
from safetensors.torch import load_file, save_file
from test_models import SMALL, padded_batch
from torch import nn

from bench.networks import TextModel

pytestmark = pytest.mark.skipif(not shutil.which("ptxas"), reason="needs the CUDA Toolkit")

INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, NO_BINARY_FOR_GPU = 1, 2, 100, 209
ILLEGAL_ADDRESS, UNKNOWN = 700, 999
INSTANTIATE, UPDATE = "cuGraphInstantiateWithFlags", "cuGraphExecKernelNodeSetParams_v2"
# Nothing can be done about a failure of these, so none is reported.
RELEASES = re.compile("Destroy|Free|Unload|Release|Pop|Push")


class StandIn:
    """One model, compiled both for a GPU and for the simulator, whose kernels stand in."""

    def __init__(self, module, *inputs, arch="sm_86", **options):
        self.artifact, self.kernels = (
            compile_program(module, *inputs, flags=[target, f"--gpu-arch={arch}"], **options).path
            for target in ("--target=cuda", "--target=cuda-sim")
        )

    def start(self, *command, driver=BUILD / "test/Cuda/stand-in", **settings):
        environment = {f"STAND_IN_{key.upper()}": value for key, value in settings.items()}
        environment |= {"STAND_IN_KERNELS": self.kernels, "LD_LIBRARY_PATH": driver}
        environment["PYTHONPATH"] = f"{BUILD / 'python'}{os.pathsep}{Path(__file__).parent}"
        return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)

    def python(self, script, **settings):
        """Runs a script, in which `path` names the artifact. Gives what the driver was asked."""
        prelude = f"import kiln, numpy as np\npath = {str(self.artifact)!r}\n"
        done = self.start(sys.executable, "-c", prelude + textwrap.dedent(script), **settings)
        assert done.returncode == 0, done.stderr
        assert "refused" not in done.stdout
        return re.findall("^cu.*", done.stdout, re.MULTILINE)


class Bench(StandIn):
    """A model with fixed sizes, for kiln-run."""

    def __init__(self, arch="sm_86"):
        torch.manual_seed(0)
        module = nn.Sequential(
            nn.Embedding(9, 256), nn.Linear(256, 8), nn.LayerNorm(8), nn.Linear(8, 8)
        )
        ids = torch.randint(9, (20,))
        super().__init__(module, ids, arch=arch)
        self.inputs, self.outputs = (self.artifact.with_name(name) for name in ("in", "out"))
        self.expected = module(ids).detach()
        save_file({"in0": ids}, self.inputs)

    def run(self, *flags, **settings):
        self.outputs.unlink(missing_ok=True)
        files = ["--inputs", self.inputs, "--outputs", self.outputs]
        return self.start("kiln-run", self.artifact, *files, *flags, **settings)

    def calls(self, *flags, **settings):
        """Asserts a right result, and that the driver refused nothing. Gives what it was asked."""
        done = self.run(*flags, **settings)
        assert done.returncode == 0, done.stderr
        assert "refused" not in done.stdout
        torch.testing.assert_close(load_file(self.outputs)["output0"], self.expected)
        return re.findall("^cu.*|^loads .*", done.stdout, re.MULTILINE)

    def number_of(self, function):
        return [call for call in self.calls() if call.startswith("cu")].index(function) + 1

    def error(self, *flags, **settings):
        done = self.run(*flags, **settings)
        assert done.returncode == 1
        assert not self.outputs.exists()
        return done.stderr


@pytest.fixture(scope="module")
def bench():
    return Bench()


@pytest.fixture(scope="module")
def bert():
    """Its `at(length)` in a script asserts a right result."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 16}
    config = hf.BertConfig(
        **SMALL | sizes | {"num_hidden_layers": 1, "max_position_embeddings": 100}
    )
    module = TextModel(hf.BertModel(config, add_pooling_layer=False)).eval()
    ids, mask = padded_batch(config, 100)
    stand_in = StandIn(module, ids[:, :9], mask[:, :9], shapes=["1,seq"] * 2)
    with torch.no_grad():
        results = {f"at{n}": module(ids[:, :n], mask[:, :n]) for n in range(1, 101)}
    np.savez(data := stand_in.artifact.with_name("data.npz"), ids=ids, mask=mask, **results)
    prelude = f"""
        model, data = kiln.load(path), dict(np.load({str(data)!r}))
        def at(n):
            result = model(data["ids"][:, :n], data["mask"][:, :n])
            np.testing.assert_allclose(result, data[f"at{{n}}"], atol=1e-4)
    """
    return lambda script, **settings: stand_in.python(textwrap.dedent(prelude) + script, **settings)


def test_later_calls_replay_a_graph_and_allocate_nothing(bench):
    once, often = Counter(bench.calls()), Counter(bench.calls("--bench=5"))
    assert once["loads a cubin"] == 1
    assert (often[INSTANTIATE], often["cuGraphLaunch"], often[UPDATE]) == (1, 5, 0)
    assert often["cuLaunchKernel"] == once["cuLaunchKernel"] > 0
    assert often["cuMemAlloc_v2"] == once["cuMemAlloc_v2"]
    assert often["cuMemHostAlloc"] == once["cuMemHostAlloc"]
    # The input and the output; never the faults, or the weights again.
    assert often["cuMemcpyAsync"] - once["cuMemcpyAsync"] == 5 * 2
    assert often["cuStreamSynchronize"] - once["cuStreamSynchronize"] == 5


def test_small_tensors_share_a_copy_and_large_ones_have_their_own():
    def program(a, b, c):
        return a + 1, b * 2, c - 3

    stand_in = StandIn(program, *[torch.ones(3)] * 3, shapes=["a", "b", "c"])

    def copies_in_a_call(*sizes):
        script = f"""
            model, inputs = kiln.load(path), [np.arange(n, dtype="f4") for n in {sizes}]
            for _ in range(3):
                a, b, c = inputs = [x + 1 for x in inputs]
                np.testing.assert_equal(model(a, b, c), (a + 1, b * 2, c - 3))
        """
        last_call = " ".join(stand_in.python(script)).split("cuStreamSynchronize")[-2]
        assert "Alloc" not in last_call
        return last_call.count("cuMemcpyAsync")

    # The first call outgrows its first block of pinned memory.
    assert copies_in_a_call(5, 30_000, 100_000) == 2
    assert copies_in_a_call(5, 0, 300_000) == 4


def test_a_thousand_calls_over_a_hundred_lengths_need_few_graphs(bert):
    counts = Counter(bert("for n in np.random.default_rng(0).integers(1, 101, 1000): at(n)"))
    assert counts[INSTANTIATE] <= 8
    assert counts["cuGraphLaunch"] >= 992


def test_sizes_that_take_turns_soon_need_no_updates(bert):
    warm, long = (Counter(bert(f"for n in [40, 7, 20, 9] * {turns}: at(n)")) for turns in (6, 12))
    assert (long[UPDATE], long[INSTANTIATE]) == (warm[UPDATE], warm[INSTANTIATE])
    assert long["cuGraphLaunch"] - warm["cuGraphLaunch"] == 4 * 6


def test_a_graph_that_the_driver_will_not_update_is_made_again(bert):
    script = "for n in (9, 8, 7, 8, 7): at(n)"
    calls = bert(script)
    # By the second update, the graph is half changed.
    refused = bert(script, fail=f"{calls.index(UPDATE) + 2} {INVALID_VALUE}")
    assert refused.count(INSTANTIATE) == calls.count(INSTANTIATE) + 1


def test_a_device_can_be_chosen(bench):
    assert "loads a cubin" in bench.calls("--device=1")
    assert "there is no GPU number 2: the CUDA driver finds 2" in bench.error("--device=2")


def test_python_keeps_to_the_gpu_that_was_chosen(bench):
    script = """
        import pickle, pytest, torch
        from pretend_cuda import OnGpu, streams
        model, ids = kiln.load(path, device="cuda:1"), torch.arange(20) % 9
        expected = model(ids)
        copy = pickle.loads(pickle.dumps(model))
        model.load_state_dict({"2.weight": OnGpu.of(torch.ones(8), 0)}, strict=False)
        for each in (model, copy):
            result = each(OnGpu.of(ids, 1))
            assert result.device == torch.device("cuda:1") and result.equal(expected)
            with pytest.raises(kiln.Error, match="is on cuda:0; move it to cuda:1, where the"):
                each(OnGpu.of(ids, 0))
        assert streams == [1, 1]
        for device, problem in [(2, "no GPU number 2"), ("cpu", "must name"), (-1, "must name")]:
            with pytest.raises(kiln.Error, match=problem):
                kiln.load(path, device=device)
    """
    assert bench.python(script).count("cuStreamIsCapturing") == 2


def test_python_compiles_for_the_gpu_of_its_examples():
    script = """
        import torch
        from pretend_cuda import OnGpu
        module, x = torch.nn.Linear(3, 2), torch.randn(4, 3)
        expected = module(x)
        weight = module.weight = torch.nn.Parameter(OnGpu.of(module.weight.detach(), 1))
        model = kiln.compile(module, OnGpu.of(x, 1), gpu_arch="sm_86")
        torch.testing.assert_close(model(OnGpu.of(x, 1)).cpu(), expected)
        assert module.weight is weight and weight.is_cuda
    """
    assert "cuStreamIsCapturing" in StandIn(nn.Linear(3, 2), torch.ones(4, 3)).python(script)


def test_python_with_tensors_on_both_sides():
    def program(x, y):
        return x.add_(y) * 2, x[:0]

    script = """
        import pytest, torch
        from pretend_cuda import OnGpu
        model, memory = kiln.load(path), OnGpu.of(torch.ones(6), 0)
        doubled, empty = model(memory[::2], np.float32([1, 2, 3]))
        assert doubled.is_cuda and doubled.tolist() == [4, 6, 8] and empty.shape == (0,)
        assert memory.tolist() == [2, 1, 3, 1, 4, 1]
        with pytest.raises(kiln.Error, match="shares memory"):
            model(memory[::2], memory[:3])
        assert model(memory[::2], memory[1::2])[0].tolist() == [6, 8, 10]
        torch.empty = lambda *_, **__: 1 / 0
        with pytest.raises(ZeroDivisionError):
            model(memory[:3], memory[3:])
        assert memory.tolist() == [3, 1, 4, 1, 5, 1]
    """
    assert "cuStreamIsCapturing" in StandIn(program, torch.ones(3), torch.ones(3)).python(script)


def test_a_model_for_the_cpu_takes_no_device():
    path = compile_program(torch.neg, torch.ones(2)).path
    with pytest.raises(kiln.Error, match="compiled for the CPU, so it cannot run on GPU 0"):
        kiln.load(path, device=0)


def test_a_profile_times_kernels_on_the_gpu(bench):
    assert "cuEventElapsedTime" in bench.calls("--profile", "--bench=1")


def test_ptx_serves_a_gpu_that_the_cubin_does_not(bench):
    assert "loads PTX" in bench.calls(
        fail=f"{bench.number_of('cuModuleLoadData')} {NO_BINARY_FOR_GPU}"
    )


def test_a_driver_too_old_for_the_ptx(bench):
    message = bench.error(version="12010", needs="12080")
    assert "too old for the model's PTX: it supports CUDA 12.1;" in message
    assert "compiler said: Unsupported .version" in message


@pytest.mark.parametrize("result", [ILLEGAL_ADDRESS, UNKNOWN])
def test_a_permanent_error_asks_for_a_restart(bench, result):
    message = bench.error(fail=f"{bench.number_of('cuLaunchKernel')} {result}")
    assert ("the process must restart" in message) == (result == ILLEGAL_ADDRESS)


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
