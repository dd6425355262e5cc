"""What --emit=linalg writes, lowered and run by MLIR's own tools."""

import re
import shutil
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from oracle import compile_program, input_flags, record, run_tool
from torch import nn

LLVM = Path(shutil.which("mlir-opt-22") or shutil.which("mlir-opt")).resolve().parents[1]
# The same list is in docs/extending.md.
LOWERING = [
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 6, 3, stride=2, padding=1, groups=2)
        self.layer = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True)
        self.register_buffer("keep", torch.tensor([True, False, True, True]))

    def forward(self, x):
        x = F.max_pool2d(self.conv(x), 2).flatten(2)
        return (self.layer(x) * self.keep).flatten()


def indexing(x):
    x = x.flatten(0, 2)
    values, order = x.sort(1, descending=True)
    spread = torch.zeros_like(x).scatter_add(1, order // 2, values)
    small = (x.abs() * 50).to(torch.uint8) // 3
    parts = [spread, x.cumsum(0).flip(1)[:, ::2], small.float(), (x.half() * 3).float()]
    return torch.cat([*parts, x.sigmoid().amax(1, keepdim=True)], 1).flatten()


def functions(x):
    x = x.flatten()[:24] / 4
    whole = (x * 40).int()
    unary = [x.expm1(), x.log1p(), x.tan(), x.asin(), x.sinh(), x.asinh(), x.erfc(), x.round()]
    binary = [x.atan2(x + 1), x.hypot(x + 1), x.copysign(-x), x.fmod(0.3), (x + 2).lgamma()]
    integers = [whole.abs(), whole.clamp(-2, 2).pow(3), whole >> 1]
    # A trace keeps the number as a 0-dim constant.
    return torch.cat([*unary, *binary, torch.cat(integers).float(), x.clone().sub_(2.0)])


def named_reshapes(x):
    rows = x.flatten(0, 2)
    return ((rows @ rows.T).reshape(x.size(0), -1, x.size(2)).cumsum(2) / 64).flatten()


def long_sum(x):
    return (x.flatten()[:2, None] + torch.full([1 << 20], 0.7)).mean(1)


def control_flow(x):
    y = x[x > 0]
    while bool(y.sum() > 1):
        y = y / 2 if y.numel() % 2 == 0 else y[1:]
    return y


def constant(tensor):
    shape = "x".join(map(str, tensor.shape))
    data = tensor.contiguous().numpy().tobytes().hex()
    return f'arith.constant dense<"0x{data}"> : tensor<{shape}xf32>', f"tensor<{shape}xf32>"


def with_main(text, x, expected):
    """Adds a function that gives the largest difference from `expected`."""
    argument, result = re.search(r"@forward\(%arg0: (\S+)\) -> (\S+)", text).groups()
    (input_op, input_type), (expected_op, flat) = constant(x), constant(expected)
    main = f"""
      func.func @main() -> f32 {{
        %input = {input_op}
        %expected = {expected_op}
        %argument = tensor.cast %input : {input_type} to {argument}
        %result = call @forward(%argument) : ({argument}) -> {result}
        %actual = tensor.cast %result : {result} to {flat}
        %zero = arith.constant dense<0.0> : tensor<f32>
        %errors = linalg.sub ins(%actual, %expected : {flat}, {flat})
          outs(%actual : {flat}) -> {flat}
        %worst = linalg.reduce ins(%errors : {flat}) outs(%zero : tensor<f32>) dimensions = [0]
          (%error: f32, %so_far: f32) {{
            %size = math.absf %error : f32
            %larger = arith.maximumf %size, %so_far : f32
            linalg.yield %larger : f32
          }}
        %answer = tensor.extract %worst[] : tensor<f32>
        return %answer : f32
      }}
    """
    return text.replace("  func.func @forward", main + "func.func @forward")


def difference(text, x, expected, folder):
    (folder / "main.mlir").write_text(with_main(text, x, expected))
    run_tool(LLVM / "bin/mlir-opt", folder / "main.mlir", *LOWERING, "-o", folder / "llvm.mlir")
    support = next(LLVM.glob("lib/libmlir_c_runner_utils.so*"))
    done = run_tool(LLVM / "bin/mlir-runner", folder / "llvm.mlir", f"--shared-libs={support}")
    return float(done.stdout)


@pytest.mark.parametrize(
    ("make", "script", "shape"),
    [
        (Network, False, None),
        (Network, False, "batch,2,8,8"),
        (lambda: indexing, False, None),
        (lambda: functions, False, None),
        (lambda: named_reshapes, True, "batch,2,height,8"),
        (lambda: long_sum, False, None),
        (lambda: control_flow, True, "batch,2,8,8"),
    ],
)
def test_stock_tools_get_pytorchs_result(make, script, shape, tmp_path):
    program, x = make(), torch.randn(2, 2, 8, 8)
    record(program, (x,), script).save(str(tmp_path / "model.pt"))
    flags = input_flags((x,), [shape])
    text = run_tool("kiln-compile", tmp_path / "model.pt", *flags, "--emit=linalg").stdout
    with torch.no_grad():
        assert difference(text, x, program(x), tmp_path) < 1e-4


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_stock_tools_get_kilns_result_in_integers(precision, tmp_path):
    torch.manual_seed(0)
    layers = [nn.Conv2d(2, 16, 3, 4, 1), nn.Flatten(), nn.Linear(64, 16), nn.Flatten(0)]
    x = torch.randn(2, 2, 8, 8)
    compiled = compile_program(nn.Sequential(*layers), x, precision=precision)
    flags = [*input_flags((x,)), f"--precision={precision}", "--emit=linalg"]
    text = run_tool("kiln-compile", compiled.path.with_suffix(".pt"), *flags).stdout
    assert difference(text, x, compiled(x), tmp_path) < 1e-4
