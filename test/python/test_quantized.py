"""Files from `torch.ao.quantization`, against PyTorch's own engines."""

import re

import pytest
import torch
from oracle import Case, check_all, compile_program, refuses, run_tool
from torch import nn
from torch.ao import quantization

pytestmark = pytest.mark.filterwarnings("ignore:.*(quantiz|reduce_range)")

PER_TENSOR = quantization.default_qconfig
PER_CHANNEL = quantization.default_per_channel_qconfig


@pytest.fixture
def qnnpack(monkeypatch):
    """The x86 engine saturates its sums, so it is no reference for static layers."""
    monkeypatch.setattr(torch.backends.quantized, "engine", "qnnpack")


def quantize_statically(model, qconfig, *samples):
    model.eval().qconfig = qconfig
    prepared = quantization.prepare(model)
    with torch.no_grad():
        for sample in samples:
            prepared(sample)
    return quantization.convert(prepared)


def between_stubs(*layers):
    return nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub())


class Branches(nn.Module):
    def __init__(self, *branches):
        super().__init__()
        self.branches = nn.ModuleList(branches)

    def forward(self, x):
        return [branch(x) for branch in self.branches]


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect")
        self.sum = nn.quantized.FloatFunctional()

    def forward(self, x):
        return self.sum.add_relu(x, self.conv(x))


@pytest.mark.parametrize(("qconfig", "script"), [(PER_TENSOR, False), (PER_CHANNEL, True)])
def test_static_layers_are_within_a_step(qconfig, script, qnnpack):
    layers = [
        [nn.Linear(21, 30)],
        [nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2), nn.ReLU(inplace=True), nn.MaxPool2d(2)],
        [nn.Flatten(2), nn.Conv1d(4, 5, 3, dilation=2)],
        [nn.AdaptiveAvgPool2d((6, 7))],
        [nn.Hardsigmoid()],
        [nn.ReLU6(inplace=True), nn.Hardswish()],
        [nn.BatchNorm2d(4)],
        [nn.LeakyReLU(), nn.ConstantPad2d(2, 0.3), nn.AvgPool2d(3), nn.Tanh()],
        [Residual()],
        *([] if script else [[nn.ConvTranspose2d(4, 3, 3, stride=2)]]),
    ]
    x = torch.randn(8, 4, 18, 21) * 3
    model = quantize_statically(Branches(*(between_stubs(*each) for each in layers)), qconfig, x)
    results = zip(compile_program(model, x, script=script)(x), model(x), strict=True)
    for branch, (actual, expected) in zip(model.branches, results, strict=True):
        step = branch[:-1](x).q_scale()
        steps = (actual - expected).abs() / step
        assert steps.max() <= 1.01, branch
        assert (steps < 0.01).float().mean() >= 0.99, branch


def test_weights_stay_bytes_and_are_multiplied_as_bytes(qnnpack, tmp_path):
    layers = [nn.Conv2d(64, 256, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(256, 256, 3)]
    x = torch.randn(1, 64, 8, 8)
    float_model = between_stubs(*layers, nn.Flatten(), nn.Linear(1024, 512))
    weights = sum(each.numel() for each in float_model.parameters())
    compiled = compile_program(quantize_statically(float_model, PER_CHANNEL, x), x)
    assert compiled.path.stat().st_size < 1.1 * weights
    graph = tmp_path / "graph.mlir"
    source = [compiled.path.with_suffix(".pt"), "--input=x:1,64,8,8"]
    run_tool("kiln-compile", *source, "--emit=kiln", "-o", graph)
    assert re.findall(r"kiln.(?:conv|matmul) .*x(\w+)>", graph.read_text()) == ["i32"] * 3


@pytest.mark.skipif("x86" not in torch.backends.quantized.supported_engines, reason="needs x86")
def test_dynamic_layers_match_the_x86_engine():
    def case(layer, x, qconfig=quantization.default_dynamic_qconfig):
        return Case(quantization.quantize_dynamic(nn.Sequential(layer), {type(layer): qconfig}), x)

    x = torch.randn(5, 3, 40)
    check_all(
        {
            "per tensor": case(nn.Linear(40, 24), x),
            "per channel": case(nn.Linear(40, 24), x, quantization.per_channel_dynamic_qconfig),
            "half": case(nn.Linear(40, 24), x, quantization.float16_dynamic_qconfig),
            "positive": case(nn.Linear(40, 24, bias=False), x.abs() + 1),
            "zeros": case(nn.Linear(40, 24), x * 0),
            "lstm": case(nn.LSTM(40, 6), x),
            "gru": case(nn.GRU(40, 6, bidirectional=True), x),
        }
    )


@pytest.mark.parametrize(
    ("pattern", "use"), [("int_repr", torch.int_repr), ("that_is_returned", torch.relu)]
)
def test_a_use_that_needs_the_integers_is_refused(pattern, use):
    refuses(
        pattern, lambda x: use(torch.quantize_per_tensor(x, 0.1, 3, torch.quint8)), torch.randn(4)
    )
