"""Mixed precision where a contraction is a long sum, or a later op magnifies its error."""

import math

import pytest
import torch
from oracle import Case, as_tests, check, compile_program
from torch import nn
from torch.nn import functional as F


class Between(nn.Module):
    """Two layers, then a function, then a third."""

    def __init__(self, function):
        super().__init__()
        self.first, self.second, self.last = nn.Linear(16, 16), nn.Linear(16, 16), nn.Linear(16, 8)
        self.function = function

    def forward(self, x):
        return self.last(self.function(self.second(self.first(x).relu())))


class Spectrum(nn.Module):
    """A filter, a Fourier transform, a function of its two parts, and a layer."""

    def __init__(self, function):
        super().__init__()
        angles = torch.outer(torch.arange(32.0), torch.arange(64.0)) * (math.pi / 32)
        basis = torch.cat([angles.cos(), angles.sin()]) * torch.hann_window(64)
        self.register_buffer("basis", basis[:, None])
        self.register_buffer("emphasis", torch.tensor([[[-0.3, 1.0]]]))
        self.function, self.mix = function, nn.Conv1d(32, 4, 1)

    def forward(self, audio):
        parts = F.conv1d(F.conv1d(audio, self.emphasis), self.basis, stride=32).chunk(2, 1)
        return self.mix(self.function(*parts))


class LinearAttention(nn.Module):
    def __init__(self, attend):
        super().__init__()
        self.qkv, self.out, self.attend = nn.Linear(4, 12), nn.Linear(4, 4), attend

    def forward(self, x):
        q, k, v = self.qkv(x).abs().chunk(3, -1)
        return self.out(self.attend(q, k, v) / (q * k.sum(0)).sum(-1, True))


def tone(amplitude=0.5):
    return amplitude * (torch.sin(torch.arange(513) * 0.3) + 2e-4 * torch.randn(513))[None, None]


def magnitude(re, im):
    return (re**2 + im**2).sqrt()


def long_sums():
    tokens = torch.rand(6000, 4) * 30
    spellings = {
        "matmul": lambda q, k, v: q @ (k.T @ v),
        "einsum": lambda q, k, v: torch.einsum("nd,de->ne", q, torch.einsum("nd,ne->de", k, v)),
        "bmm": lambda q, k, v: q[None].bmm(k.T[None].bmm(v[None]))[0],
        "conv": lambda q, k, v: q @ F.conv1d(k.T[:, None], v.T[:, None])[..., 0],
    }
    cases = {name: Case(LinearAttention(attend), tokens) for name, attend in spellings.items()}
    named = LinearAttention(spellings["matmul"])
    return cases | {"named": Case(named, tokens[:9], shapes=["tokens,4"], also=[(tokens,)])}


def ill_conditioned():
    x, bands = torch.randn(64, 16) * 2000, torch.eye(32) + torch.eye(32).roll(1, 0)
    periodic = {
        "sin": torch.sin,
        "cos": torch.cos,
        "tan": lambda h: h.tan().atan().cos(),
        "remainder": lambda h: (h % 2 - 1).abs(),
        "fraction": lambda h: (h - h.floor() - 0.5).abs(),
        "bounded_but_scaled_up": lambda h: (F.layer_norm(h, [16]) * 300).sin(),
    }
    spectral = {
        "log_power": lambda re, im: (bands @ (re * re + im * im)).clamp(min=1e-10).log10(),
        "log_bands": lambda re, im: (bands @ torch.hypot(re, im) + 1e-6).log(),
        "log_abs": lambda re, im: (re.abs() + im.abs() + 1e-6).log2(),
        "log1p_scaled_up": lambda re, im: (magnitude(re, im) * 2**20).log1p(),
        "root": lambda re, im: magnitude(re, im) ** 0.1,
        "phase": lambda re, im: re / (magnitude(re, im) + 1e-3),
    }
    return (
        {name: Case(Between(function), x) for name, function in periodic.items()}
        | {name: Case(Spectrum(function), tone()) for name, function in spectral.items()}
        | {"loud": Case(Spectrum(lambda re, im: magnitude(re, im).log1p()), tone(30000))}
    )


torch.manual_seed(0)
test_long_sums = as_tests(long_sums(), precision="fp16")
test_fp16 = as_tests(ill_conditioned(), precision="fp16")
test_bf16 = as_tests(ill_conditioned(), precision="bf16")


def attention_that_shows_its_weights(h):
    weights = (h @ h.T).softmax(-1)
    return weights @ h + weights[:, :16]


def attention_by_hand(h):
    weights = (h @ h.T).exp()
    return (weights / weights.sum(-1, True)).tril() @ h


def rotary(h):
    angles = torch.arange(64.0)[:, None] @ torch.logspace(0, -3, 16)[None]
    return h * angles.cos() + h.roll(8, -1) * angles.sin()


HARMLESS = [
    lambda h: h.log_softmax(-1),
    lambda h: h.softmax(-1).clamp(min=1e-3).log(),
    lambda h: h.sigmoid().log() + (1 - h.sigmoid()).log(),
    lambda h: h - h.logsumexp(-1, True),
    lambda h: F.softplus(h).log() + F.softplus(h, 2).sqrt(),
    lambda h: h.relu().log1p(),
    lambda h: h * (h.pow(2).mean(-1, True) + 1e-6).rsqrt(),
    lambda h: (h - h.mean(-1, True)) / (h.std(-1, keepdim=True) + 1e-5),
    lambda h: magnitude(h, h.flip(0)),
    lambda h: F.normalize(h) + F.softsign(h) + F.elu(h) + F.logsigmoid(h),
    attention_that_shows_its_weights,
    attention_by_hand,
    rotary,
]


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_well_conditioned_uses_stay_low(precision):
    module = nn.Sequential(*(nn.Sequential(Between(f), nn.Linear(8, 16)) for f in HARMLESS))
    log = check(module, torch.randn(64, 16), precision=precision).log
    assert "kept in fp32" not in log and "100.0% of matmul" in log


def test_the_report_names_the_op_that_magnifies_and_the_user_can_overrule_it():
    module, x = nn.Sequential(Between(torch.sin)), torch.randn(4, 16)
    log = check(module, x, precision="fp16").log
    assert "kept in fp32: 0.first, 0.second: an error that sin magnifies (in 0," in log
    assert (
        "kept" not in compile_program(module, x, precision="fp16", flags=["--half-modules=0"]).log
    )
