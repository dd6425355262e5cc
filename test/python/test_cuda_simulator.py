"""Plants bugs in real kernels, and expects the simulator to name each."""

import itertools
import json
import re
import tempfile
from pathlib import Path

import kiln
import pytest
import torch
from oracle import compile_program, run_tool

INPUTS = Path(__file__).parents[1] / "Cuda/Inputs"
WEIGHTS = torch.ones(64, 1024).half()
BYTES = torch.randint(-128, 128, (16, 256), generator=torch.manual_seed(0)).char()
PROGRAMS = {
    # Seven slabs: the last is in the stage that the sums then overwrite.
    "matmul": (lambda a, b: a @ b.T, [torch.ones(16, 896).half()] * 2),
    "hopper": (lambda a: a.relu() @ WEIGHTS.T, [WEIGHTS]),
    "norm": (lambda a: torch.layer_norm(a @ a.T, [64]), [BYTES.repeat(4, 1)[:, :8].float() / 64]),
    "bytes": (lambda a: torch._int_mm(a, a.T), [BYTES]),
    "add": (torch.add, [torch.ones(256)] * 2),
}
TILINGS = {
    "norm": ("sm_80", "16x32:1"),
    "matmul": ("sm_80", "16x32:6"),
    "hopper": ("sm_90a", "64x64w/2:4"),
}
BARRIER = r"call void @llvm.nvvm.barrier\S*\(i32 0\)"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """For each program, its artifact and its kernel's LLVM IR."""

    def compiled(name, *flags):
        program, inputs = PROGRAMS[name]
        if name in TILINGS:
            arch, tile = TILINGS[name]
            file = tmp_path_factory.mktemp(name) / "schedules.json"
            kernel = {"name": "matmul_0", "schedule": f'#cuda.matmul<tile = "{tile}">'}
            file.write_text(json.dumps({"kernels": [kernel]}))
            flags = [*flags, f"--gpu-arch={arch}", "--schedules", file]
        return compile_program(program, *inputs, flags=["--target=cuda-sim", *flags]).path

    return {name: (compiled(name), compiled(name, "--emit=llvm").read_text()) for name in PROGRAMS}


def with_kernels(artifact, text):
    source = Path(tempfile.mkdtemp()) / "kernels.ll"
    source.write_text(text)
    run_tool("kiln-swap-kernels", artifact, source, source.with_suffix(".kiln"))
    return kiln.load(str(source.with_suffix(".kiln")))


@pytest.fixture
def run_planted(originals):
    def run(name, pattern, replacement, occurrence=None):
        artifact, text = originals[name]
        numbers = itertools.count()

        def plant(match):
            return match.expand(replacement) if occurrence in (next(numbers), None) else match[0]

        planted = re.sub(pattern, plant, text)
        assert planted != text, f"no {pattern} in:\n{text}"
        return with_kernels(artifact, planted)(*PROGRAMS[name][1])

    return run


@pytest.mark.parametrize("name", PROGRAMS)
def test_untouched_kernels_pass(originals, name):
    program, inputs = PROGRAMS[name]
    torch.testing.assert_close(with_kernels(*originals[name])(*inputs), program(*inputs))


@pytest.mark.parametrize("occurrence", range(3))
def test_each_missing_barrier(run_planted, occurrence):
    with pytest.raises(kiln.Error, match=r"race|not been waited for|nothing has written"):
        run_planted("matmul", BARRIER, "", occurrence)


def test_a_barrier_that_some_threads_skip(run_planted):
    skipping = r"""\1
      %id = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
      %early = icmp ult i32 %id, 32
      br i1 %early, label %wait, label %rest
    wait:
      call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
      br label %rest
    rest:
      ret void"""
    with pytest.raises(kiln.Error, match="thread 32: divergent barrier"):
        run_planted("matmul", r"(\n)  ret void", skipping)


@pytest.mark.parametrize("replacement", ["", r"\1(i32 5)"], ids=["missing", "too short"])
def test_a_wrong_async_wait(run_planted, replacement):
    with pytest.raises(kiln.Error, match="an asynchronous copy fills that has not been waited for"):
        run_planted("matmul", r"(call void @llvm.nvvm.cp.async.wait.group)\(i32 4\)", replacement)


def call(name):
    return rf"call void @llvm.nvvm.{name}\(.*\)"


HOPPER_BUGS = {
    "no wait for the kernel ahead": (call("griddepcontrol.wait"), "", 1, "before it has waited"),
    "no proxy fence": (call("fence.proxy.async.shared_cta"), "", 0, "no proxy fence"),
    "no fence for registers": (call("wgmma.fence.sync.aligned"), "", 0, "no fence before it"),
    "no wait in the loop": (call("wgmma.wait_group.sync.aligned"), "", None, "race"),
    "no last wait": (call("wgmma.wait_group.sync.aligned"), "", 1, "race"),
    "too short a wait": (r"(wait_group.sync.aligned)\(i64 1\)", r"\1(i64 3)", 0, "race"),
    "another swizzle": (r"i64 (%\w+), 46116\d+", r"i64 \1, 65536", None, "another swizzle"),
    "a block that may not run yet": (call("barrier.cluster.wait.aligned"), "", 0, "not be running"),
    "sums that are not waited for": (call("barrier.cluster.wait.aligned"), "", 1, "race"),
    "a wait with no arrival": (call("barrier.cluster.arrive.aligned"), "", 0, "having arrived"),
    "a barrier that orders nothing": (r"arrive.aligned", "arrive.relaxed.aligned", 0, "race"),
    "a block beyond the cluster": (r"(nvvm.mapa\(.*, i32) %\w+", r"\1 2", 0, "block 2 of its"),
    "a long prefetch": (r"(prefetch.L2\(.*, i32) %\w+", r"\1 262144", 0, "out of bounds"),
}


@pytest.mark.parametrize("bug", HOPPER_BUGS)
def test_a_misuse_of_hoppers_instructions(run_planted, bug):
    pattern, replacement, occurrence, message = HOPPER_BUGS[bug]
    with pytest.raises(kiln.Error, match=message):
        run_planted("hopper", pattern, replacement, occurrence)


@pytest.mark.parametrize(
    ("pattern", "occurrence", "message"),
    [
        (BARRIER, 3, "counts before a barrier and a fence"),
        ("fence syncscope.*", 0, "counts before a barrier and a fence"),
        ("fence syncscope.*", 1, "no fence after its count"),
    ],
)
def test_a_count_that_orders_nothing(run_planted, pattern, occurrence, message):
    with pytest.raises(kiln.Error, match=message):
        run_planted("norm", pattern, "", occurrence)


@pytest.mark.parametrize("signs", ["u8", "u8.s8", "s8.u8"])
def test_the_signs_of_bytes_count(run_planted, signs):
    left, right = (BYTES.byte() if sign == "u8" else BYTES for sign in (signs[:2], signs[-2:]))
    product = run_planted("bytes", r"m16n8k32.row.col.s8", f"m16n8k32.row.col.{signs}")
    assert torch.equal(product, left.int() @ right.int().T)


def test_traffic_is_reported(originals, monkeypatch, capfd):
    monkeypatch.setenv("KILN_SIM_TRAFFIC", "1")
    kiln.load(str(originals["hopper"][0]))(WEIGHTS)
    assert f"matmul_0: 2 blocks load {2 * WEIGHTS.nbytes} bytes\n" in capfd.readouterr().err


def moved(access, offset):
    """A pattern for an access, and its replacement by one that is `offset` bytes further on."""
    pattern = rf"\n(.*{access}, )(ptr[^%]*)(%\w+)"
    return pattern, rf"\n%moved = getelementptr i8, \2\3, i64 {offset}\n\1\2%moved"


def test_a_misaligned_vector_load(run_planted):
    with pytest.raises(
        kiln.Error, match="thread 0: misaligned: reads 16 bytes at offset 4 of parameter"
    ):
        run_planted("add", *moved("load <4 x float>", 4), occurrence=0)


@pytest.mark.parametrize("offset", [-16, 16])
def test_an_out_of_bounds_store(run_planted, offset):
    with pytest.raises(kiln.Error, match=r"out of bounds: writes 16 bytes .* which has 1024"):
        run_planted("add", *moved(r"store <4 x float> %\w+", offset))


def test_a_store_to_an_input(run_planted):
    with pytest.raises(kiln.Error, match="parameter 0, which is read-only"):
        run_planted("add", r"(store <4 x float> %\w+, )ptr[^%]*%\w+", r"\1ptr %0")


@pytest.fixture(scope="module")
def upstream_tile(tmp_path_factory):
    """A model whose one kernel is that which MLIR makes of upstream-tile.mlir."""
    passes = """convert-vector-to-gpu=use-nvgpu convert-nvgpu-to-nvvm convert-vector-to-scf
        convert-scf-to-cf expand-strided-metadata lower-affine
        convert-gpu-to-nvvm=use-bare-ptr-memref-call-conv reconcile-unrealized-casts"""
    flags = [f"--{name}" for name in passes.split()]
    lowered = run_tool("mlir-opt", INPUTS / "upstream-tile.mlir", *flags).stdout
    source = tmp_path_factory.mktemp("upstream") / "lowered.mlir"
    source.write_text(re.search(r"gpu\.module @kernels \{(.*)\}\s*\}", lowered, re.DOTALL)[1])
    text = run_tool("mlir-translate", "--mlir-to-llvmir", source).stdout
    assert "mma.m16n8k16" in text and "ldmatrix.sync.aligned.m8n8.x2.trans" in text
    artifact = source.with_suffix(".kiln")
    run_tool("kiln-compile", INPUTS / "tile.mlir", "--target=cuda-sim", "-o", artifact)
    return with_kernels(artifact, text)


def test_fragment_layouts_agree_with_upstream_mlir(upstream_tile):
    a, b = torch.randint(-9, 9, (2, 16, 16)).half()
    assert torch.equal(upstream_tile(a, b), torch.cat([a @ b[:8].T, a @ b[:, :8]], 1).float())


def test_a_bank_conflict(upstream_tile, monkeypatch):
    """That tile's rows are 32 bytes apart, so two of every eight share their banks."""
    monkeypatch.setenv("KILN_SIM_BANK_CONFLICTS", "1")
    with pytest.raises(kiln.Error, match=r"bank conflict: .* at bytes 0 and 128"):
        upstream_tile(*torch.ones(2, 16, 16).half())
