"""Every narrow row of the microkernel tables, by its own instructions and by portable ones."""

import itertools
import json
import platform
import re
from pathlib import Path

import kiln
import pytest
import torch
from emulators import Emulated
from oracle import run_tool

FLAGS = set(Path("/proc/cpuinfo").read_text().split())
# What each CPU needs of this one, and the kinds of row that are its own.
CPUS = {
    "x86-64": ({"sse2"}, ["i16i8"]),
    "sandybridge": ({"avx"}, ["i16i8"]),
    "x86-64-v3": ({"avx2"}, ["i16i8"]),
    "x86-64-v4": ({"avx512bw"}, ["i16i8"]),
    "haswell peers=portable": ({"avx2"}, ["i16i8"]),
    "alderlake": ({"avx_vnni"}, ["u8i8"]),
    "znver4": ({"avx512_vnni", "avx512_bf16"}, ["u8i8", "bf16"]),
}
# These run under qemu.
ARM_CPUS = {
    "armv8-a": ["i16i8"],
    "neoverse-n1": ["i8i8"],
    "neoverse-v1": ["u8i8", "i8i8", "bf16", "f16"],
}
# CI runs each instruction, and the portable definition of a square.
IN_CI = [
    ("neoverse-v1", "u8i8", True),
    *((c, k, False) for c in ARM_CPUS for k in ARM_CPUS[c] if c != "neoverse-n1"),
]
ROWS = [
    (cpu, kind, portable) for cpu in CPUS for kind in CPUS[cpu][1] for portable in (False, True)
]
ROWS += [
    pytest.param(*row, marks=() if row in IN_CI else pytest.mark.exhaustive)
    for cpu, kinds in ARM_CPUS.items()
    for row in itertools.product([cpu], kinds, (False, True))
]
PLAIN_CPU = "x86-64-v2" if platform.machine() == "x86_64" else "armv8-a"
DEEP = 100_003


def tensor(shape, dtype):
    if shape[0] != "n":
        return f"tensor<{shape[0]}x{shape[1]}x{dtype}>"
    return f'tensor<?x{shape[1]}x{dtype}, #kiln.shape<"n", {shape[1]}>>'


def product(name, rows, depth, columns, dtypes, nibbles=False):
    x, w, y = map(tensor, [(rows, depth), (depth, columns), (rows, columns)], dtypes)
    stored, body = w, ""
    if nibbles:
        stored, turned = tensor((columns, depth // 64 * 36), "i8"), tensor((columns, depth), "i8")
        body = f"""%0 = kiln.expand_nibbles %w : ({stored}) -> {turned}
            %1 = kiln.permute %0 [1, 0] : ({turned}) -> {w}"""
    return f"""func.func @{name}(%x: {x}, %w: {stored}) -> {y} {{
        {body}
        %2 = kiln.matmul %x, {"%1" if nibbles else "%w"} : ({x}, {w}) -> {y}
        return %2 : {y}
    }}"""


def random_bytes(*shape, dtype=torch.int8):
    return torch.randint(256, shape).to(dtype)


def check_integers(model):
    for rows in (1, 13, 0):
        x, w = random_bytes(rows, 75, dtype=torch.uint8), random_bytes(75, 67)
        assert torch.equal(model.named(x, w), x.int() @ w.int())

    x, w = random_bytes(7, 40), random_bytes(40, 19)
    assert torch.equal(model.signed(x, w), x.int() @ w.int())

    extremes = torch.tensor([-128, 127, 0], dtype=torch.int8)
    x, w = extremes[:, None].repeat(1, DEEP), extremes.repeat(DEEP, 1)
    assert torch.equal(model.deep(x, w).long(), x.long() @ w.long())

    x, blocks = random_bytes(9, 704, dtype=torch.uint8), random_bytes(21, 11, 36)
    blocks[..., [0, 2]] = torch.randint(18, (21, 11, 2), dtype=torch.int8)
    nibbles = torch.stack([blocks[..., 4:] & 15, blocks[..., 4:] >> 4 & 15], 2)
    w = (nibbles * blocks[..., [0, 2], None] + blocks[..., [1, 3], None]).flatten(1)
    assert torch.equal(model.nibbles(x, blocks.flatten(1)), x.int() @ w.int().T)


def check_halves(model):
    for rows in (1, 13):
        x, w = torch.randn(rows, 76).bfloat16(), torch.randn(76, 67).bfloat16()
        x[0], x[1:2, 75], x[2:3] = 0, torch.nan, x[2:3] * 1e30
        actual, expected = model.named(x, w), (x.double() @ w.double()).float()
        scale = expected.abs().amax(1, keepdim=True).clamp(min=1)
        torch.testing.assert_close(actual / scale, expected / scale, equal_nan=True)

    x, w = torch.full([3, DEEP + 1], 2.0**50), torch.full([DEEP + 1, 3], -(2.0**60))
    assert (model.deep(x.bfloat16(), w.bfloat16()) == -(DEEP + 1) * 2.0**110).all()


def check_f16(model):
    for rows in (1, 13):
        x, w = torch.randn(rows, 76).half(), torch.randn(76, 67).half()
        x[1:2, 75], x[2:3] = torch.nan, x[2:3] * 1e4
        actual, expected = model.named(x, w), (x.double() @ w.double()).float()
        scale = expected.abs().amax(1, keepdim=True)
        torch.testing.assert_close(actual / scale, expected / scale, equal_nan=True)


INTEGERS = [
    product("signed", 7, 40, 19, ("i8", "i8", "i32")),
    product("named", "n", 75, 67, ("ui8", "i8", "i32")),
    product("deep", 3, DEEP, 3, ("i8", "i8", "i32")),
    product("nibbles", 9, 704, 21, ("ui8", "i8", "i32"), nibbles=True),
]
HALVES = [
    product("named", "n", 76, 67, ("bf16", "bf16", "f32")),
    product("deep", 3, DEEP + 1, 3, ("bf16", "bf16", "f32")),
]
FLOATS = {
    "bf16": (HALVES, check_halves),
    "f16": ([product("named", "n", 76, 67, ("f16", "f16", "f32"))], check_f16),
}


@pytest.mark.parametrize(("cpu", "kind", "portable"), ROWS)
def test_every_row(cpu, kind, portable, tmp_path):
    if not portable and cpu in CPUS and not CPUS[cpu][0] <= FLAGS:
        pytest.skip("this CPU lacks the instructions")
    torch.manual_seed(0)
    model, file = tmp_path / "model.mlir", tmp_path / "schedules.json"
    methods, check = FLOATS.get(kind, (INTEGERS, check_integers))
    model.write_text("\n".join(methods))
    text = run_tool("kiln-opt", model, f"--kiln-cpu-layout=cpu={cpu}").stdout
    emulation = rf'\1, emulated_on = "{PLAIN_CPU}"' if portable else r"\1"
    model.write_text(re.sub(r"(cache_bytes = \d+)", emulation, text))
    run_tool("kiln-compile", model, "--emit=dot", "--save-schedules", file)
    matmuls = [each for each in json.loads(file.read_text())["kernels"] if "matmul" in each["name"]]
    rows = sorted(set(re.findall(rf"\b{kind}_\w+", json.dumps(matmuls))))
    assert rows
    for row in rows:
        for kernel in matmuls:
            legal = [kernel["schedule"], *kernel["alternatives"]]
            chosen = next((each for each in legal if f'"{row}"' in each), legal[0])
            kernel |= {"schedule": chosen, "alternatives": legal}
        file.write_text(json.dumps({"kernels": matmuls}))
        artifact = tmp_path / f"{row}.kiln"
        run_tool("kiln-compile", model, "--schedules", file, "-o", artifact)
        check(kiln.load(artifact) if portable or cpu in CPUS else Emulated(artifact))
