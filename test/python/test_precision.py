"""Mixed precision and --narrow-64bit, end to end."""

import re

import torch
from oracle import Case, as_tests, assert_matches, check, compile_program, refuses, run_tool
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F
from toy import raises


class Through(nn.Module):
    """Applies a function between two layers."""

    def __init__(self, function):
        super().__init__()
        self.before, self.after, self.function = nn.Linear(16, 16), nn.Linear(16, 8), function

    def forward(self, x, *more):
        return self.after(self.function(self.before(x), *more))


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.mix = nn.Embedding(2000, 64), nn.Linear(64, 64)
        self.head = nn.Linear(64, 2000, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, ids):
        rows = self.embed(ids)
        return self.head(F.layer_norm(rows + self.mix(rows * 2), [64])), rows


def scaled(module, factor):
    for parameter in module.parameters():
        parameter.data *= factor
    return module


def masked_attention(h, keep):
    bias = (1 - keep.float()) * torch.finfo(torch.float32).min
    return (h @ h.T + bias).softmax(-1) @ h


def hazardous_cases():
    torch.manual_seed(0)
    x, ids = torch.randn(4, 16), torch.tensor([[3, 1999, 0]])
    positions = torch.tensor([[3001], [70001], [5], [12345]])
    conv = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3, groups=8)
    )
    return {
        "plain": Case(Through(F.gelu), x),
        "named_sizes": Case(Through(F.relu), x, shapes=["rows,16"], also=[(torch.randn(9, 16),)]),
        "convolution": Case(conv.eval(), torch.randn(2, 3, 9, 9)),
        "tied": Case(Tied(), ids),
        "mask": Case(Through(masked_attention), x, torch.tensor([[0], [1], [1], [0]])),
        "square": Case(Through(lambda h: h * h), x * 1000),
        "exponential": Case(Through(lambda h: (h + 12).exp()), x),
        "rms_norm": Case(Through(lambda h: h * (h.pow(2).mean(-1, True) + 1e-9).rsqrt()), x * 999),
        "long_sum": Case(Through(lambda h, y: h + y.sum(-1)), x, torch.rand(16, 999) * 999),
        "positions": Case(Through(lambda h, p: h + p), x, positions),
        "tiny_factor": Case(nn.Sequential(scaled(nn.Linear(16, 8), 1e-7)), x),
        "large_weights": Case(nn.Sequential(scaled(nn.Linear(16, 16), 1e6), nn.Linear(16, 2)), x),
    }


test_fp16 = as_tests(hazardous_cases(), precision="fp16")
test_bf16 = as_tests(hazardous_cases(), precision="bf16")


def test_usual_layers_raise_no_false_alarm():
    layers = [nn.ELU(), nn.CELU(2), nn.Softplus(), nn.GELU("tanh"), nn.LocalResponseNorm(3)]
    layers += [nn.Upsample(scale_factor=2.0, mode="bilinear"), nn.AdaptiveAvgPool2d(1)]
    module = nn.Sequential(*(each for layer in layers for each in (layer, nn.Conv2d(4, 4, 1))))
    assert "kept in fp32" not in check(module, torch.randn(1, 4, 6, 6), precision="fp16").log


def test_a_tied_table_is_stored_once_in_half():
    module = Tied()
    compiled = check(module, torch.tensor([[3, 1999, 0]]), precision="fp16")
    assert compiled.path.stat().st_size < 0.65 * sum(p.nbytes for p in module.parameters())
    assert "100.0% of matmul and convolution FLOPs read f16 weights" in compiled.log
    assert compiled.model.describe()["precision"] == "fp16"


def test_outputs_may_stay_low_and_every_kind_may_go_low():
    module, x = Through(lambda h: F.layer_norm(h.softmax(-1) - h.mean(0), [16])), torch.randn(4, 16)
    flags = ["--keep-output-dtype=false", "--half-ops=softmax,normalize,reduce,add"]
    result = compile_program(module, x, precision="fp16", flags=flags)(x)
    assert_matches(result, module(x).detach().half(), precision="fp16")


def test_new_weights_are_fp32_and_must_fit():
    x, other = torch.randn(4, 16), Through(F.relu)
    fast = compile_program(Through(F.relu), x, precision="fp16").model
    fast.load_state_dict(other.state_dict())
    with raises("'after.weight': a value does not fit in f16"):
        fast.load_state_dict({"after.weight": torch.full((8, 16), 7e4)})
    assert_matches(fast(x), other(x), precision="fp16")


def overflowing():
    """The input of layer 4 is beyond fp16, though every weight is well within it."""
    layers = [nn.Linear(32, 32) for _ in range(7)]
    scaled(layers[2], 1000), scaled(layers[3], 1000)
    layers[4].weight.data *= 0.01
    return nn.Sequential(*layers)


def calibration_flags(x, folder, bound):
    save_file({"in0": x}, folder / "sample")
    return ["--calibrate", folder / "sample", f"--max-error={bound}"]


def test_calibration_keeps_only_the_layer_that_overflows(tmp_path):
    module, x = overflowing(), torch.randn(8, 32) * 4
    assert not compile_program(module, x, precision="fp16")(x).isfinite().all()
    flags = calibration_flags(x, tmp_path, 0.01)
    compiled = check(module, x, precision="fp16", flags=flags, tolerance=0.01)
    assert re.findall("kept in fp32: (.*)", compiled.log) == ["4: overflow on the samples"]

    save_file(overflowing().state_dict(), tmp_path / "weights")
    done = run_tool("kiln-run", compiled.path, "--weights", tmp_path / "weights", "--describe")
    assert "calibrated" in done.stderr


def test_calibration_keeps_what_costs_the_most_accuracy(tmp_path):
    module, x = Through(lambda h: (h * 200).tanh()), torch.randn(64, 16)
    flags = calibration_flags(x, tmp_path, 0.002)
    log = check(module, x, precision="fp16", flags=flags, tolerance=0.002).log
    assert re.findall("kept in fp32: (.*)", log) == ["before: the most error on the samples"]


def test_calibration_refusals(tmp_path):
    module, x = nn.Linear(16, 4), torch.randn(2, 16)

    def refused(pattern, flags):
        refuses(pattern, module, x, precision="fp16", flags=flags)

    refused("cannot meet --max-error 1e-09", calibration_flags(x, tmp_path, 1e-9))
    refused("sample': input 'in0' has the wrong shape", calibration_flags(x[:1], tmp_path, 0.1))
    save_file({"other": x}, tmp_path / "sample")
    refused("has no tensor named 'in0'", ["--calibrate", tmp_path / "sample"])


def test_narrowing_keeps_the_signature_and_checks_the_inputs():
    def program(i, d):
        return (i * 3)[1:].cumsum(0), d[i.clamp(0, 2)] * 0.1, d.argmax(), d.long(), i.max(0)[1]

    i, d = torch.tensor([5, -7, 1]), torch.tensor([0.5, 9.25, -3.0], dtype=torch.float64)
    compiled = check(program, i, d, flags=["--narrow-64bit"], tolerance=1e-6)
    assert compiled.log.count("warning") == 1
    with raises("does not fit in i32"):
        compiled(i * 2**31, d)
    with raises("does not fit in f32|does not fit in i32"):
        compiled(i, d * 1e300)
    refuses("4294967296 does not fit", lambda i: i + 2**32, i, flags=["--narrow-64bit"])
