"""Files from `torch.ao.quantization`, against PyTorch's own engines."""

import re

import pytest
import torch
import torch.nn.functional as F
from oracle import Case, check, check_all, compile_program, refuses, run_tool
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


class WrittenHardSwish(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift, self.shrink, self.gate = (nn.quantized.FloatFunctional() for _ in range(3))
        self.limit = nn.ReLU6()

    def forward(self, x):
        ramp = self.shrink.mul_scalar(self.limit(self.shift.add_scalar(x, 3.0)), 1 / 6)
        return self.gate.mul(x, ramp)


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
        [WrittenHardSwish()],
        [nn.ELU(0.7)],
        [nn.InstanceNorm2d(4, affine=True)],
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
            "lstm cell": case(nn.LSTMCell(40, 6), x[0]),
            "gru cell": case(nn.GRUCell(40, 6), x[0]),
            "rnn cell": case(nn.RNNCell(40, 6), x[0]),
        }
    )


def on_grid(operation):
    """Reads back what `operation` makes of a quantized tensor."""

    def program(x):
        y = operation(torch.quantize_per_tensor(x, 0.05, 100, torch.quint8))
        return y.int_repr(), y.dequantize()

    return Case(program, torch.linspace(-6, 9, 53).reshape(1, 1, 53))


def test_operators_that_keep_or_move_the_scale(qnnpack):
    ops = torch.ops.quantized
    slope = torch.quantize_per_tensor(torch.tensor([0.25]), 0.05, 3, torch.quint8)
    cases = {f"add {n}": on_grid(lambda q, n=n: ops.add_scalar(q, n)) for n in (1.02, 7.0, -11.0)}
    cases |= {f"mul {n}": on_grid(lambda q, n=n: ops.mul_scalar(q, n)) for n in (0.3, 0.0, -2.0)}
    cases |= {
        "add and relu": on_grid(lambda q: ops.add_relu(q, -1.0)),
        "twice": on_grid(lambda q: ops.add(ops.mul(q, -0.5), 6.0)),
        "clamp": on_grid(lambda q: ops.clamp(q, -1.01, 2.0)),
        "threshold": on_grid(lambda q: ops.threshold(q, 0.52, -1.0)),
        "pool": on_grid(lambda q: ops.max_pool1d(q, [3], [2], [0], [1], False)),
        "celu": on_grid(lambda q: ops.celu(q, 0.07, 20, 0.5)),
        "prelu": on_grid(lambda q: ops.prelu(q, slope, 0.07, 20)),
    }
    check_all(cases)


def test_a_script_can_ask_for_the_scale():
    def grid(x):
        y = torch.ops.quantized.add_scalar(torch.quantize_per_tensor(x, 0.1, 3, torch.quint8), 1.0)
        return y.q_scale(), y.q_zero_point()

    check(grid, torch.randn(3), script=True)


def test_tables_of_bytes_and_nibbles():
    def weight_only(layer):
        layer.qconfig = quantization.float_qparams_weight_only_qconfig
        return getattr(nn.quantized, type(layer).__name__).from_float(layer)

    indices, offsets = torch.randint(20, (9,)), torch.tensor([0, 4, 4])
    bags = weight_only(nn.EmbeddingBag(20, 8, mode="sum"))
    cases = {
        "rows": Case(weight_only(nn.Embedding(20, 8)), indices.view(3, 3)),
        "bags": Case(bags, indices, offsets, torch.randn(9)),
    }
    for width in ("byte", "4bit", "2bit"):
        rows = getattr(torch.ops.quantized, f"embedding_bag_{width}_prepack")(torch.randn(20, 8))
        add_up = getattr(torch.ops.quantized, f"embedding_bag_{width}_rowwise_offsets")
        cases[f"matrix {width}"] = Case(add_up, rows, indices.view(3, 3))
    check_all(cases)


class StoredInBytes(nn.Module):
    def __init__(self):
        super().__init__()
        shapes = {"table": (900, 256), "filter": (256, 256, 3, 3)}
        for name in ("table", "filter", "before", "after", "packed", "groups"):
            shape = shapes.get(name, (256, 256))
            self.register_buffer(name, torch.randint(-128, 128, shape, dtype=torch.int8))
        self.register_buffer("scales", torch.rand(256, 2) / 1000)

    def forward(self, tokens):
        scales = self.scales[:, 0].contiguous()
        x = F.embedding(tokens, self.table.float() / 100)
        x = F.linear(x, self.before.float() * scales[:, None])
        x = F.linear(x, self.after.to(x.dtype)) * scales
        x = torch._weight_int8pack_mm(x, self.packed, scales)
        x = x @ (self.groups.view(256, 2, 128) * self.scales[:, :, None]).view(256, 256).t()
        image = x.t()[None, :, :, None].expand(-1, -1, -1, 8)
        return F.conv2d(image, self.filter * scales.view(-1, 1, 1, 1), padding=1)


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_a_weight_that_the_model_widens_stays_bytes(target):
    model = StoredInBytes()
    tokens = torch.randint(900, (7,))
    compiled = check(
        model, tokens, shapes=["n"], also=[(tokens[:1],)], flags=[f"--target={target}"]
    )
    assert compiled.path.stat().st_size < 1.3 * sum(each.nbytes for each in model.buffers())


@pytest.mark.parametrize(
    ("pattern", "use"),
    [("sort_of_a_quantized", lambda x: x.sort()[1]), ("that_is_returned", torch.relu)],
)
def test_a_use_that_needs_the_integers_is_refused(pattern, use):
    refuses(
        pattern, lambda x: use(torch.quantize_per_tensor(x, 0.1, 3, torch.quint8)), torch.randn(4)
    )
