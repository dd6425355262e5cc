"""Complex tensors inside a model."""

import math

import kiln
import pytest
import torch
import torch.nn.functional as F
from oracle import Case, as_tests, assert_matches, check, compile_program, refuses, run_tool
from torch import nn, view_as_complex, view_as_real

torch.manual_seed(0)


def pairs(*shape, dtype=torch.float32):
    return torch.randn(*shape, 2, dtype=dtype)


def on_complex(function, *inputs, **options):
    """Inputs that end in a size of 2 are pairs."""

    def program(*given):
        result = function(*(view_as_complex(x) if x.shape[-1:] == (2,) else x for x in given))
        results = result if isinstance(result, tuple | list) else [result]
        return tuple(view_as_real(z.resolve_conj()) if z.is_complex() else z for z in results)

    return Case(program, *inputs, **options)


Z, W, X = pairs(3, 4), pairs(3, 4), torch.randn(3, 4)
AXES = torch.tensor([[0.0, 0.0], [-4.0, 0.0], [0.0, -9.0], [4.0, 0.0], [-4.0, -0.0]])
FUNCTIONS = (
    "abs angle sgn neg reciprocal square sqrt rsqrt exp log log2 log10 sin cos tan sinh cosh"
)
FUNCTIONS += " tanh sigmoid conj conj_physical real imag isnan isinf isfinite isreal"

ARITHMETIC = {name: on_complex(getattr(torch, name), Z) for name in FUNCTIONS.split()} | {
    "on the axes": on_complex(lambda z: (z.sqrt(), z.sgn(), z.angle(), z**1.5), AXES),
    "no overflow": on_complex(lambda z, w: (z.abs(), z / w), Z * 1e30, W * 1e30),
    "binary": on_complex(lambda z, w: (z + w, z - w, z * w, z / w, z**w, z == w, z != z), Z, W),
    "with reals": on_complex(lambda z, x: (z + x, x - z, z * x, x / z, 2 - z, z / 3), Z, X),
    "numbers": on_complex(lambda z, x: (z * 2j, x + (1 - 1j), (1j * x).exp(), 1j / z), Z, X),
    "powers": on_complex(lambda z: [z**p for p in (0, 1, 2, 3, -1, -2, 0.5, -0.5, 2j)], Z),
    "promotion": on_complex(
        lambda z, d, i: (z * d, z + d[0, 0], i * 1j, z[0, 0] * d), Z, X.double(), X.long()
    ),
    "polar": on_complex(lambda x: (torch.polar(x.abs(), x[0]), torch.complex(x, x[:1])), X),
    "casts": on_complex(
        lambda z, x: (x.cfloat(), z.cdouble(), z.float(), z.bool(), x.type_as(z), z.to(x)), Z, X
    ),
    "sums": on_complex(lambda z: (z.sum(), z.mean(1), z.cumsum(0), z.var(0), z.norm()), Z),
    "products": on_complex(
        lambda z, w: (z @ w.mH, z[0] @ w[0], torch.vdot(z[0], w[1]), torch.outer(z[0], w[0])), Z, W
    ),
    "einsum": on_complex(lambda z, w: torch.einsum("ij,kj,ij->ik", z, w, w), Z, W),
    "linear": on_complex(lambda z, w: (F.linear(z, w, w[:, 0]), z.addmm(z[:, :3], w)), Z, W),
    "convolution": on_complex(lambda z, w: F.conv1d(z, w[None, :, :3], w[0, :1]), Z, W),
    "fills": on_complex(
        lambda z: (
            torch.ones_like(z),
            z.new_full((3,), 1 - 2j),
            torch.zeros(3, dtype=torch.cdouble),
            torch.ones_like(z, dtype=torch.float32),
        ),
        Z,
    ),
}
test_arithmetic = as_tests(ARITHMETIC)

MOVEMENTS = {
    "views": on_complex(
        lambda z: (z.T, z[1:, ::2], z[-1], z.T.reshape(-1), z[None].expand(5, -1, -1)), Z
    ),
    "more views": on_complex(lambda z: (z.unfold(1, 3, 1), z.diagonal(), *z.split(3, 1)), Z),
    "sizes of another": on_complex(lambda z, x: (x[0].expand_as(z), z.view_as(x.T)), Z, X),
    "indexing": on_complex(lambda z, x: (z[x > 0], z[:, x[0].argsort()], z.flip(0)), Z, X),
    "joins": on_complex(lambda z, x: (torch.cat([z, x]), torch.stack([z, z], -1)), Z, X),
    "choices": on_complex(lambda z, x: (z.where(x > 0, x), z.masked_fill(x > 0, 2j)), Z, X),
    "padding": on_complex(lambda z: (F.pad(z, (1, 2), value=3), F.pad(z, (2, 1), "reflect")), Z),
    "named": on_complex(
        lambda z: z.T.flatten() * z.sum(), Z, shapes=["a,b,2"], also=[(pairs(0, 5),)]
    ),
}
test_movements = as_tests(MOVEMENTS)


def through_the_parts(x):
    z = view_as_complex(x)
    z.real.mul_(2)
    z.imag[0] = 7
    view_as_real(z[1]).add_(1)
    return view_as_real(z * z)


def in_place(x, y):
    z = torch.zeros(3, 4, dtype=torch.cfloat)
    row = z[1]
    z[:, 1:3] = view_as_complex(x)[:, :2]
    z += y
    z *= view_as_complex(x)
    z[y > 0] = 1j
    z /= 2
    return view_as_real(row), view_as_real(z)


def in_control_flow(x, y):
    z = view_as_complex(x)
    total = z.clone()
    for _ in range(int(y.abs().sum())):
        total = total * z / z.abs() + 0.5j
    chosen = total if bool(y[0, 0] > 0) else y
    both = [chosen, z]
    flags = [chosen.is_complex(), isinstance(z, torch.Tensor), z.is_floating_point()]
    return torch.cat(both).abs(), flags, z.dtype == torch.complex64, z.shape


def python_numbers(x):
    turn = -2j * math.pi / complex(x.size(0), 0.0)
    return view_as_real(torch.exp(turn * x) + complex(1.0, x.size(1)))


test_programs = as_tests(
    {
        "through the parts": Case(through_the_parts, Z),
        "in place": Case(in_place, Z, X),
        "in control flow": Case(in_control_flow, Z, X, script=True, also=[(W, -X)]),
        "python numbers": Case(python_numbers, X, script=True),
    }
)


def spectral_loss_gradient(x):
    x = x.detach().requires_grad_()
    z = torch.stft(x, 16, 8, window=torch.hann_window(16), return_complex=True)
    with torch.no_grad():
        scale = (z * 2j).real
    loss = (z.abs() * scale.cos() + z.abs() + (z * z.detach().conj()).imag).sum()
    return torch.autograd.grad([loss], [x])[0], z.requires_grad, z.detach().requires_grad


def test_gradients_pass_through_complex_tensors_and_silence():
    x = F.pad(torch.randn(40), (0, 40))
    compiled = compile_program(spectral_loss_gradient, x, script=True)
    assert_matches(compiled(x), spectral_loss_gradient(x))


def test_complex_noise_has_pytorchs_moments():
    def program(x):
        z = view_as_complex(x)
        return view_as_real(torch.randn_like(z)), view_as_real(torch.rand(z.shape, dtype=z.dtype))

    x = pairs(100_000)
    for ours, theirs in zip(compile_program(program, x, script=True)(x), program(x), strict=True):
        assert_matches(
            (ours.mean(0), ours.T.cov()), (theirs.mean(0), theirs.T.cov()), tolerance=0.015
        )


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.randn(4, dtype=torch.cfloat))
        self.register_buffer("turns", torch.randn(4, 8, dtype=torch.cfloat).T)
        self.offset = torch.randn(4, dtype=torch.cfloat)

    def forward(self, x):
        z = view_as_complex(x) * self.turns[: x.size(0)] * self.gain
        return view_as_real(z * 0.5j + self.offset)


@pytest.mark.parametrize("route", ["trace", "script", "export"])
def test_complex_weights_are_read_and_replaced(route):
    module, other = Rotary().eval(), Rotary().eval()
    other.offset = module.offset
    if route == "export":
        fast = kiln.compile(torch.export.export(module, (Z,)))
    else:
        fast = check(module, Z, script=route == "script").model
    with torch.no_grad():
        assert_matches(fast(Z), module(Z))
        fast.load_state_dict(other.state_dict(), strict=True)
        assert_matches(fast(Z), other(Z))


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("written", torch.ones(3, 4, dtype=torch.cfloat))
        self.assigned = torch.randn(3, 4, dtype=torch.cfloat)

    def forward(self, x):
        self.written.mul_(view_as_complex(x))
        self.assigned = self.assigned + self.written
        return view_as_real(self.assigned).clone()


def test_complex_state_lasts_between_calls():
    check(Accumulator(), Z, script=True, also=[(W,), (Z,)])


def test_an_operator_without_a_complex_form_refuses():
    refuses("a complex tensor, in aten::prod", lambda x: view_as_complex(x).prod().abs(), Z)
    refuses("a complex tensor, in aten::asin", lambda x: view_as_complex(x).asin().abs(), Z)


def test_a_complex_result_is_refused():
    refuses("returning a complex tensor; return torch.view_as_real of it", torch.fft.rfft, X)


def test_a_complex_input_is_refused():
    advice = "pass torch.view_as_real of it"
    assert advice in run_tool("kiln-compile", "any.pt", "--input=x:3:complex64", status=2).stderr
    z = view_as_complex(Z).clone()
    with pytest.raises(kiln.Error, match=advice):
        kiln.compile(torch.export.export(nn.Tanh(), (z,)))
    with pytest.raises(kiln.Error, match=advice):
        kiln.compile(nn.Tanh(), z)


def test_a_write_that_a_conjugate_would_see_is_refused():
    def program(x):
        z = view_as_complex(x.clone())
        lazy = z.conj()
        z.mul_(2)
        return lazy.abs()

    refuses("may share its memory", program, Z)


def test_complex_values_do_not_fit_a_real_tensor():
    def program(x, y):
        return y.copy_(view_as_complex(x))

    refuses("writing complex values to a real tensor", program, Z, X)
