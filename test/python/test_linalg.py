"""What --emit=linalg writes, lowered and run by MLIR's own tools."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from oracle import compile_program, input_flags, record, run_tool
from torch import nn

LLVM = Path(shutil.which("mlir-opt-22") or shutil.which("mlir-opt")).resolve().parents[1]
PAGE = (Path(__file__).parents[2] / "docs/linalg.md").read_text()
SOFTMAX_SCRIPT = re.search(r"(?s)```mlir\n(// softmax.mlir.*?)```", PAGE)[1]
LOWERING = shlex.split(re.search(r"(?s)mlir-opt-22 .*?\\\n(.*?)```", PAGE)[1].replace("\\\n", ""))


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


def sequences(x):
    rows = (x * 3).round().flatten(1)[:, 1:]
    orders = [rows.argsort(dim=1, stable=True, descending=down) for down in (False, True)]
    scans = [(x / 8 + 1).cumprod(2), x.double().cumsum(1).float(), x.cummax(3)[0]]
    return torch.cat([each.float().flatten() for each in orders + scans])


class Windows(nn.Module):
    """Each named op, and the shapes that have none."""

    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(
            conv(4, filters, 2, stride=2, padding=1, dilation=dilation, groups=groups)
            for conv in (nn.Conv1d, nn.Conv2d, nn.Conv3d)
            for filters, groups, dilation in ((3, 1, 2), (4, 4, 1), (6, 2, 1))
        )

    def forward(self, x):
        spaces = {3: (16,), 4: (4, 4), 5: (2, 4, 2)}
        parts = [conv(x.view(-1, 4, *spaces[conv.weight.dim()])) for conv in self.convs]
        parts += [F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x[0], (2, 3), 2, ceil_mode=True)]
        parts += [F.max_pool1d(x[0], 2, dilation=2), F.avg_pool1d(x[1], 3), F.max_pool3d(x, 2)]
        return torch.cat([part.flatten() for part in parts])


def strided():
    layers = [nn.Conv2d(2, 4, 3, 2, 1), nn.MaxPool2d(2, 1), nn.Conv2d(4, 4, 1, 2, groups=2)]
    return nn.Sequential(*layers, nn.AvgPool2d(3, 2, 1), nn.Flatten(0))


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
    argument, result = re.search(r"@forward\(%arg0: (\S+) .* -> \((\S+)", text).groups()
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


def difference(text, x, expected, folder, decomposes=True):
    (folder / "main.mlir").write_text(with_main(text, x, expected))
    (folder / "softmax.mlir").write_text(SOFTMAX_SCRIPT)
    flags = [flag.replace("softmax.mlir", str(folder / "softmax.mlir")) for flag in LOWERING]
    flags = [flag for flag in flags if decomposes or not flag.startswith("--transform")]
    run_tool(LLVM / "bin/mlir-opt", folder / "main.mlir", *flags, "-o", folder / "llvm.mlir")
    support = next(LLVM.glob("lib/libmlir_c_runner_utils.so*"))
    done = run_tool(LLVM / "bin/mlir-runner", folder / "llvm.mlir", f"--shared-libs={support}")
    return float(done.stdout)


@pytest.mark.parametrize(
    ("make", "script", "shape"),
    [
        (Network, False, None),
        (Network, False, "batch,2,8,8"),
        (strided, False, "batch,2,height,width"),
        (lambda: indexing, False, None),
        (lambda: sequences, False, None),
        (lambda: sequences, False, "batch,2,height,8"),
        (Windows, False, None),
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


def test_folded_weights_and_an_expanded_softmax_need_no_script(tmp_path):
    program, x = Network(), torch.randn(2, 2, 8, 8)
    record(program, (x,)).save(str(tmp_path / "model.pt"))
    flags = [*input_flags((x,)), "--emit=linalg", "--fold-weights", "--expand-softmax"]
    text = run_tool("kiln-compile", tmp_path / "model.pt", *flags).stdout
    assert "layer.linear1.weight.folded" in text
    with torch.no_grad():
        assert difference(text, x, program(x), tmp_path, decomposes=False) < 1e-4


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_stock_tools_get_kilns_result_in_integers(precision, tmp_path):
    torch.manual_seed(0)
    layers = [nn.Conv2d(2, 16, 3, 4, 1), nn.Flatten(), nn.Linear(64, 16), nn.Flatten(0)]
    x = torch.randn(2, 2, 8, 8)
    compiled = compile_program(nn.Sequential(*layers), x, precision=precision)
    flags = [*input_flags((x,)), f"--precision={precision}", "--emit=linalg"]
    text = run_tool("kiln-compile", compiled.path.with_suffix(".pt"), *flags).stdout
    assert difference(text, x, compiled(x), tmp_path) < 1e-4
