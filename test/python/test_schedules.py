"""Every legal schedule of every kind of kernel against PyTorch, and files of schedules."""

import json
import random
import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from oracle import (
    Case,
    Compiled,
    assert_matches,
    check,
    compile_program,
    input_flags,
    join,
    run_tool,
)
from torch import nn

GPUS = ["sm_80", "sm_90a"]
SAMPLED = 6
X86 = {"x86-64-v2": "sse4_2", "x86-64-v3": "avx2", "znver4": "avx512_bf16"}
ARM = "neoverse-v1"
LEVELS = X86 | {ARM: "i8mm"}
torch.manual_seed(0)
randn = torch.randn


def attend(query, key, mask):
    return F.scaled_dot_product_attention(query, key, key, mask)


def rows_of(program, columns, *lengths):
    first, *others = [(randn(length, columns),) for length in lengths]
    return Case(program, *first, shapes=[f"n,{columns}"], also=others)


KINDS = {
    "matmul": [
        Case(nn.Sequential(nn.Linear(72, 67), nn.Tanh()), randn(29, 72)),
        Case(nn.Conv2d(3, 5, 3, stride=2, padding=1), randn(1, 3, 9, 7)),
        Case(torch.bmm, randn(2, 3, 13).double(), randn(2, 13, 9).double()),
    ],
    "named matmul": [rows_of(nn.Linear(48, 3), 48, 11, 1, 300)],
    "half matmul": [Case(nn.Linear(80, 35).half(), randn(19, 80).half())],
    "attention": [Case(attend, randn(1, 2, 19, 12), randn(1, 2, 67, 12), randn(19, 67))],
    "bf16": [
        Case(nn.Conv2d(3, 35, 3).bfloat16(), randn(1, 3, 5, 9).bfloat16()),
        Case(attend, *(randn(s).bfloat16() for s in ([1, 2, 19, 38], [1, 2, 67, 38], [19, 67]))),
    ],
    "bytes": [Case(torch._int_mm, randn(29, 72).mul(40).char(), randn(72, 67).mul(40).char())],
    "reduce": [
        Case(lambda x: (x.sum(1), x.amax(0)), randn(37, 44)),
        Case(nn.Conv2d(10, 10, 3, padding=1, groups=10), randn(1, 10, 5, 11)),
        rows_of(lambda x: x.mean(0), 6, 3, 1, 1100),
    ],
    "rows, loops and ordered": [
        Case(lambda x: (x.softmax(1), F.layer_norm(x, [52]), x.cumsum(1)), randn(3, 52)),
        Case(lambda x, y: (x.transpose(0, 1) + y).sin(), randn(5, 3, 6), randn(6)),
        Case(lambda x: (x.T + 1, x.T > 0, x[:2].T.half()), randn(3, 37)),
        Case(lambda x: x.permute(2, 1, 0).contiguous(), randn(18, 17, 35)),
        Case(lambda x: x.argsort(stable=True), randn(2, 75)),
        Case(lambda x, i: x.scatter(1, i, x), randn(2, 36), torch.randint(36, (2, 30))),
        rows_of(lambda x: (x.exp() + 1, x.softmax(0)), 7, 9, 1, 50),
    ],
    "winograd": [Case(nn.Conv2d(70, 67, 3, padding=1), randn(1, 70, 18, 21))],
}


def lay_out(folder, cases, target, runs_on=None, peers=None):
    """Saves the cases as IR that has its target. A CPU that this one is not, it emulates."""
    join(cases).save(str(folder / "model.pt"))
    shapes = [shape for case in cases for shape in case.shapes]
    inputs = input_flags([case.inputs(0) for case in cases], shapes)
    path = folder / "model.mlir"
    run_tool("kiln-compile", folder / "model.pt", *inputs, "--emit=kiln", "-o", path)
    layout = f"--kiln-cpu-layout=cpu={target}" + (f" peers={peers}" if peers else "")
    if target in GPUS:
        layout = f"--kiln-cuda-layout=simulator=native arch={target}"
    elif LEVELS[target] not in Path("/proc/cpuinfo").read_text().split():
        runs_on = runs_on or "native"
    text = run_tool("kiln-opt", path, layout).stdout
    if runs_on:
        text = re.sub(r"(cache_bytes = \d+)", rf'\1, emulated_on = "{runs_on}"', text)
    path.write_text(text)
    return path


def assert_right(artifact, cases, name):
    compiled = Compiled(artifact, "")
    for run in range(max(len(case.input_sets) for case in cases)):
        inputs = [case.inputs(run) for case in cases]
        expected = [case.program(*each) for case, each in zip(cases, inputs, strict=True)]
        assert_matches(compiled(*inputs), expected, name=name)


@pytest.fixture
def try_schedules(tmp_path, request, no_grad):
    """A GPU's kernels have too many to try them all, except with --exhaustive."""

    def run(cases, target, is_wanted=lambda name: True, peers=None):
        model, file = lay_out(tmp_path, cases, target, peers=peers), tmp_path / "schedules.json"
        run_tool("kiln-compile", model, "--save-schedules", file, "-o", tmp_path / "default.kiln")
        assert_right(tmp_path / "default.kiln", cases, "default")
        kernels = [k for k in json.loads(file.read_text())["kernels"] if is_wanted(k["name"])]
        for kernel in kernels:
            if target in GPUS and not request.config.getoption("--exhaustive"):
                random.Random(0).shuffle(kernel["alternatives"])
                del kernel["alternatives"][SAMPLED:]
        turns = max(len(kernel["alternatives"]) for kernel in kernels)
        assert turns > 0
        for turn in range(turns):
            chosen = [
                {"name": kernel["name"], "schedule": kernel["alternatives"][turn]}
                for kernel in kernels
                if turn < len(kernel["alternatives"])
            ]
            file.write_text(json.dumps({"kernels": chosen}))
            run_tool("kiln-compile", model, "--schedules", file, "-o", tmp_path / f"{turn}.kiln")
            assert_right(tmp_path / f"{turn}.kiln", cases, str(chosen))
        return [kernel["name"] for kernel in kernels]

    return run


@pytest.mark.parametrize("target", [*X86, pytest.param(ARM, marks=pytest.mark.exhaustive), *GPUS])
@pytest.mark.parametrize("kind", KINDS)
def test_every_schedule(kind, target, try_schedules):
    names = try_schedules(KINDS[kind], target, lambda n: kind != "winograd" or "matmul" not in n)
    assert any("winograd" in name for name in names) == (kind == "winograd" and target in LEVELS)


SHARED = [
    Case(nn.Sequential(nn.Linear(900, 272), nn.Linear(272, 176)), randn(21, 900)),
    KINDS["matmul"][0],
    KINDS["bf16"][0],
    *KINDS["bytes"],
]


@pytest.mark.usefixtures("no_grad")
def test_a_tile_takes_several_panels_and_fewer_at_the_edge(tmp_path):
    model = lay_out(tmp_path, SHARED, "znver4", peers="portable")
    run_tool("kiln-compile", model, "-o", tmp_path / "model.kiln")
    assert re.search(rb"tile_f32_8x48_\w+_columns32", (tmp_path / "model.kiln").read_bytes())
    assert_right(tmp_path / "model.kiln", SHARED, "shared")


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("target", "peers"), [("znver4", "portable"), ("x86-64-v2", "portable"), (ARM, "armv8-a")]
)
def test_every_schedule_on_shared_panels(target, peers, try_schedules):
    try_schedules(SHARED, target, lambda name: "matmul" in name, peers)


@pytest.mark.parametrize("target", GPUS)
def test_every_schedule_for_decoding(target, try_schedules):
    layer = Case(nn.Sequential(nn.LayerNorm(264), nn.Linear(264, 37)), randn(2, 264))
    heads = (randn(s).half() for s in ([1, 1, 2, 24], [1, 1, 1030, 24], [2, 1030]))
    try_schedules([layer, Case(attend, *heads)], target)


def test_every_schedule_of_wide_values_fits_shared_memory(try_schedules):
    heads = (randn(1, 1, 9, width).half() for width in (64, 64, 256))
    try_schedules([Case(F.scaled_dot_product_attention, *heads)], "sm_80")


@pytest.mark.parametrize("target", GPUS)
@pytest.mark.parametrize("dtype", [torch.half, torch.float, torch.int8])
def test_every_schedule_of_a_deep_product_avoids_bank_conflicts(
    dtype, target, try_schedules, monkeypatch
):
    """It is deep enough for each split, and to go round each ring."""
    a, b = (torch.randint(-2, 3, (n, 4096 // dtype.itemsize)).to(dtype) for n in (48, 64))
    multiply = torch.mm if dtype.is_floating_point else torch._int_mm
    cases = [Case(lambda a, b: multiply(a, b.T), a, b)]
    if dtype.is_floating_point:
        cases.append(Case(F.scaled_dot_product_attention, *randn(3, 1, 1, 128, 64).to(dtype)))
    monkeypatch.setenv("KILN_SIM_BANK_CONFLICTS", "1")
    try_schedules(cases, target)


@pytest.mark.parametrize(
    ("dtype", "precision", "applies"),
    [
        (torch.float32, "fp16", True),
        (torch.bfloat16, "original", True),
        (torch.half, "original", False),
    ],
)
def test_winograd_takes_halves_where_they_allow_for_it(dtype, precision, applies):
    model, x = nn.Conv2d(70, 67, 3, padding=1).to(dtype), randn(1, 70, 18, 21).to(dtype)
    flags = ["--trace-rewrites", "--cpu=x86-64-v2"]
    assert ("applied winograd" in check(model, x, precision=precision, flags=flags).log) == applies


@pytest.mark.usefixtures("no_grad")
def test_one_cpu_runs_the_schedules_of_another(tmp_path):
    cases = KINDS["matmul"] + KINDS["half matmul"] + KINDS["attention"]
    model = lay_out(tmp_path, cases, "znver4", runs_on="x86-64-v2")
    assembly = run_tool("kiln-compile", model, "--emit=asm").stdout
    assert "tile_f32_8x" in assembly
    assert not re.search("[yz]mm", assembly)
    run_tool("kiln-compile", model, "-o", tmp_path / "model.kiln")
    assert_right(tmp_path / "model.kiln", cases, "emulated")


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize("ending", ["mlir", "mlirbc"])
def test_resuming_from_kernels_changes_no_bit(ending, target, tmp_path):
    model, x = nn.TransformerEncoderLayer(32, 4, 48, batch_first=True), randn(2, 9, 32)
    whole = compile_program(model, x, shapes=["batch,seq,32"], flags=[f"--target={target}"])
    first, second = tmp_path / f"first.{ending}", tmp_path / f"second.{ending}"
    source = [whole.path.with_suffix(".pt"), "--input=in0:batch,seq,32", f"--target={target}"]
    run_tool("kiln-compile", *source, "--emit=exec", "-o", first)
    run_tool("kiln-opt", first, *["--emit-bytecode"] * (ending == "mlirbc"), "-o", second)
    run_tool("kiln-compile", second, "-o", tmp_path / "resumed.kiln")
    assert torch.equal(Compiled(tmp_path / "resumed.kiln", "")(x), whole(x))


GRAPH = """
func.func @forward(%x: tensor<3x16xf32>) -> tensor<3x16xf32> {
  %0 = kiln.softmax %x : (tensor<3x16xf32>) -> tensor<3x16xf32>
  return %0 : tensor<3x16xf32>
}
"""
SCALAR = {"name": "softmax_0", "schedule": "#cpu.vectors<lanes = 1>"}


def follow(folder, contents, status):
    (folder / "graph.mlir").write_text(GRAPH)
    (folder / "file.json").write_bytes(contents)
    flags = ["--schedules", folder / "file.json", "--emit=exec", "-o", folder / "out.mlir"]
    return run_tool("kiln-compile", folder / "graph.mlir", *flags, status=status)


def test_a_file_of_schedules_from_windows(tmp_path):
    text = json.dumps({"kernels": [SCALAR]}, indent=1).replace("\n", "\r\n")
    assert "not JSON in UTF-8" in follow(tmp_path, text.encode("utf-16"), 1).stderr
    follow(tmp_path, text.encode("utf-8-sig"), 0)
    assert SCALAR["schedule"] in (tmp_path / "out.mlir").read_text()


BAD_FILES = [
    ("", "this is not JSON"),
    ("[" * 100_000, "this is not JSON"),
    ([], 'needs a list of "kernels"'),
    ({"kernels": [], "version": 2}, "reads only version 1"),
    ({"kernels": [3]}, 'needs a "name"'),
    ({"kernels": [SCALAR | {"name": "forward"}]}, "no kernel 'forward': the file is for another"),
    ({"kernels": [SCALAR | {"type": "() -> ()"}]}, "no kernel 'softmax_0' of that type"),
    ({"kernels": [SCALAR, SCALAR]}, "'softmax_0' is listed twice"),
    *[
        ({"kernels": [SCALAR | {"schedule": schedule}]}, "'softmax_0' cannot have the schedule")
        for schedule in ("#cpu.vectors<lanes = 3>", "#cpu.vectors<", "[" * 9999, "", None, 7)
    ],
]


@pytest.mark.parametrize(("file", "message"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_a_bad_file_of_schedules_is_an_error(file, message, tmp_path):
    text = file if isinstance(file, str) else json.dumps(file)
    assert message in follow(tmp_path, text.encode(), 1).stderr
    assert not (tmp_path / "out.mlir").exists()
