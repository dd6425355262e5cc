"""Models that call `torch.autograd.grad`, against PyTorch's autograd."""

import pytest
import torch
import torch.nn.functional as F
from oracle import Case, as_tests, assert_matches, compile_program, refuses
from torch import Tensor, nn


def gradient(y: Tensor, x: Tensor, create_graph: bool = False) -> Tensor:
    found = torch.autograd.grad([y.sum()], [x], retain_graph=True, create_graph=create_graph)[0]
    assert found is not None
    return found


def check(program, *input_sets, **options):
    """Unlike the oracle's, this leaves gradients enabled."""
    compiled = compile_program(program, *input_sets[0], script=True, **options)
    for inputs in input_sets:
        assert_matches(compiled(*inputs), program(*(each.clone() for each in inputs)))
    return compiled


class Interaction(nn.Module):
    def __init__(self, width, basis):
        super().__init__()
        self.filter = nn.Sequential(nn.Linear(basis, width), nn.Softplus(), nn.Linear(width, width))
        self.update = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU())

    def forward(self, features, edges, radial, cutoff):
        messages = features[edges[0]] * self.filter(radial) * cutoff.unsqueeze(1)
        return features + self.update(torch.zeros_like(features).index_add_(0, edges[1], messages))


class Potential(nn.Module):
    def __init__(self, width=16, basis=8):
        super().__init__()
        self.embedding = nn.Embedding(10, width)
        self.register_buffer("centres", torch.linspace(0, 4, basis))
        self.layers = nn.ModuleList(Interaction(width, basis) for _ in range(2))
        self.energy = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1))

    def forward(self, species, positions):
        positions.requires_grad_(True)
        with torch.no_grad():
            gaps = torch.cdist(positions, positions)
            edges = ((gaps < 2.5) & ~torch.eye(len(species), dtype=torch.bool)).nonzero().t()
        distances = (positions[edges[0]] - positions.index_select(0, edges[1])).norm(2, 1)
        radial = torch.exp(-2 * (distances.unsqueeze(1) - self.centres) ** 2)
        cutoff = 0.5 * (torch.cos(distances * (torch.pi / 2.5)) + 1)
        features = self.embedding(species)
        for layer in self.layers:
            features = layer(features, edges, radial, cutoff)
        energy = self.energy(features).sum()
        return energy, -gradient(energy, positions)


@pytest.mark.parametrize("flags", [["--verify"], ["--target=cuda-sim"]])
def test_a_potential_returns_its_forces(flags):
    molecules = [(torch.randint(10, (atoms,)), torch.randn(atoms, 3)) for atoms in (7, 1, 19)]
    check(Potential(), *molecules, shapes=["atoms", "atoms,3"], flags=flags)


@torch.jit.script
def leaf(x):
    return x.detach().requires_grad_()


def of(function, *inputs, **options):
    """A case that gives the gradients of `function`. A trace keeps its calls to scripts."""
    scripted_gradient = torch.jit.script(gradient)

    def program(*inputs):
        with torch.enable_grad():
            leaves = [leaf(x) for x in inputs]
            y = function(*leaves).sin()
            return [scripted_gradient(y, x, False) for x in leaves]

    return Case(program, *inputs, **options)


A, B = torch.rand(2, 3, 5, generator=torch.Generator().manual_seed(0)) * 0.8 + 0.1
PLACES = torch.tensor([[0, 2, 2, 1, 0]]).expand(3, 5)
UNARY = "neg sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh"
UNARY += " atanh erf erfc lgamma sigmoid floor rsqrt"

test_derivatives = as_tests(
    {name: of(getattr(torch, name), A) for name in UNARY.split()}
    | {name: of(getattr(torch, name), A, B) for name in "div fmod pow atan2 hypot copysign".split()}
    | {
        name: of(lambda a, b, name=name: a.scatter_reduce(1, PLACES, b, name), A, B)
        for name in ("sum", "prod", "mean", "amax")
    }
    | {
        "complex": of(lambda a, b: torch.fft.fft(torch.complex(a, b).exp()).abs(), A, B),
        "acosh": of(torch.acosh, A + 1),
        "replace": of(lambda a, b: a.index_copy(0, PLACES[0, :2], b[:2]), A, B),
        "half": of(lambda a, b: a @ b.t(), A.half(), B.half(), tolerance=1e-2),
        "perhaps repeated": of(torch.mul, A, B, shapes=["n,5", "m,5"], also=[(A, B[:1])]),
    }
)


def kinks(x):
    x.requires_grad_()
    results = [
        x.relu(),
        F.relu6(x),
        F.hardtanh(x),
        F.hardsigmoid(x),
        F.hardswish(x),
        F.softshrink(x, 1.0),
        F.softplus(x),
        F.elu(x),
        F.logsigmoid(x),
        x.abs(),
        x.clamp(-1, 3),
        x.clamp(min=0),
        torch.maximum(x, x.flip(1)),
        torch.fmax(x, x.flip(1)),
        x.amax(1),
        x.max(1).values,
        x.cummax(1).values,
        F.max_pool1d(x, 3, 1),
        x.norm(2, 1),
        F.normalize(x),
        x.std(1),
        (x / 4).prod(1),
        (x / 4).cumprod(1),
        torch.fake_quantize_per_tensor_affine(x, 0.1, 0, -20, 20),
        torch.where(x > 0, x.sqrt(), x),
    ]
    return [gradient(y, x) for y in results]


def test_kinks_and_ties_get_pytorchs_gradient():
    x = torch.tensor([[-3.0, -1, 0, 1, 3, 6, 6], [0] * 7, [2, 100, 2, -100, 0.5, 1, 2]])
    check(kinks, (x,))


def at_special_points(function, *inputs, order=1):
    """As `of`, but a result that is not finite leaves the gradients as they are."""
    scripted_gradient = torch.jit.script(gradient)

    def program(*inputs):
        with torch.enable_grad():
            leaves = [leaf(x) for x in inputs]
            y = function(*leaves)
            if y.is_complex():
                y = y.real + 3 * y.imag
            if order == 2:
                y = scripted_gradient(y, leaves[0], True)
            return [scripted_gradient(y, x, False) for x in leaves]

    return Case(program, *inputs)


POINTS = torch.tensor([-1, 0, 1, 0.5])
PLANE = torch.cartesian_prod(POINTS, POINTS).t().contiguous()
AROUND_ZERO = PLANE[:, PLANE.any(0)]
SPECIAL = "i0 i0e i1 i1e entr logit digamma sinc erfcx log_ndtr"
HOLOMORPHIC = "sqrt rsqrt exp log sigmoid tanh reciprocal"

test_special_points = as_tests(
    {name: at_special_points(getattr(torch.special, name), POINTS) for name in SPECIAL.split()}
    | {
        f"complex {name}": at_special_points(
            lambda a, b, name=name: getattr(torch.complex(a, b), name)(), *AROUND_ZERO
        )
        for name in HOLOMORPHIC.split()
    }
    | {
        "xlogy": at_special_points(torch.xlogy, *AROUND_ZERO),
        "xlogy of numbers": at_special_points(lambda x: x.xlogy(2) + x.clone().xlogy_(0), POINTS),
        "xlog1py": at_special_points(lambda x, y: torch.special.xlog1py(x, y - 1), *AROUND_ZERO),
        "logit with a margin": at_special_points(lambda x: x.logit(0.1), POINTS),
        "polygamma": at_special_points(lambda x: x.polygamma(2), POINTS),
        "zeta": at_special_points(lambda x: torch.special.zeta(3, x), POINTS),
        "polar": at_special_points(torch.polar, *PLANE),
        "complex sgn": at_special_points(lambda a, b: torch.complex(a, b).sgn(), *PLANE),
        "complex base": at_special_points(lambda a, b: torch.complex(a, b) ** 1.5, *AROUND_ZERO),
        "complex exponent": at_special_points(lambda a, b: 2 ** torch.complex(a, b), *PLANE),
        "bessel": at_special_points(lambda x: x * torch.special.bessel_j0(x), POINTS),
        "polynomial": at_special_points(
            lambda x: x * torch.special.hermite_polynomial_h(x, 2), POINTS
        ),
        "histc": at_special_points(lambda x: x * x.histc(4), POINTS),
    }
)

test_second_derivatives_at_special_points = as_tests(
    {
        "i0": at_special_points(torch.i0, POINTS, order=2),
        "logsigmoid": at_special_points(F.logsigmoid, POINTS, order=2),
        "logaddexp": at_special_points(torch.logaddexp, *PLANE, order=2),
        "logaddexp2": at_special_points(torch.logaddexp2, *PLANE, order=2),
        "huber": at_special_points(lambda a, b: F.huber_loss(a, b, delta=3), *PLANE, order=2),
    }
)


def sampled(x):
    x.requires_grad_()
    samples = [
        torch.normal(x, 1.0),
        torch.normal(1.0, x),
        torch.normal(x, x),
        torch.bernoulli(x),
        torch.poisson(x),
        x.clone().bernoulli_(x),
        x.clone().normal_(),
        x.clone().uniform_(),
        x.clone().exponential_(),
        x.clone().log_normal_(),
        x.clone().cauchy_(),
        x.clone().geometric_(0.5),
        x.clone().random_(3),
    ]
    return [gradient(sample + x * x, x) for sample in samples]


def test_no_gradient_passes_through_a_sample():
    check(sampled, (A,))


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            [
                nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2),
                nn.ConvTranspose2d(4, 2, 3, stride=2),
                nn.GroupNorm(2, 4),
                nn.Sequential(nn.ReflectionPad2d(1), nn.AvgPool2d(3, 2), nn.PReLU()),
            ]
        )
        self.table = nn.Embedding(5, 3, padding_idx=1)

    def forward(self, x, tokens):
        x = x.detach().requires_grad_()
        results = [gradient(self.table(tokens).sin(), self.table.weight)]
        for layer in self.layers:
            results.append(gradient(layer(x).sin(), x))
        results.append(gradient(self.layers[0](x).sin(), self.layers[0].weight))
        attended = F.scaled_dot_product_attention(x, x.cos(), x.flip(2), is_causal=True)
        joined = torch.cat([x[:, ::2].cumsum(2), x.sort(3).values], 1)
        return results, gradient(attended.square(), x), gradient(joined.sin(), x)


def test_layers_at_named_sizes():
    inputs = [(torch.randn(n, 4, n + 4, 6), torch.randint(5, (n, 6))) for n in (2, 1)]
    check(Layers(), *inputs, shapes=["n,4,h,6", "n,6"])


def told(x, w, seed):
    before = x * x
    was = x.requires_grad
    x.requires_grad_()
    w.requires_grad_()
    with torch.no_grad():
        frozen = x.sin()
        inside = torch.is_grad_enabled()
    y = before + x * x.detach() + frozen * x.clone() + float(x[0]) * x + torch.ones_like(w).sum()
    seeds: list[Tensor | None] = [seed, None]
    seeded = torch.autograd.grad([y, x.prod()], [x, w], seeds, True, allow_unused=True)
    flags = was, inside, torch.is_grad_enabled(), y.requires_grad, frozen.requires_grad

    written = torch.zeros(2, len(x))
    written[1] = x * 3
    written[:, 0].mul_(x[1])
    copy = x.clone()
    first = gradient(x.tanh() * x, x, create_graph=True)
    return (
        seeded,
        flags,
        gradient(written.square(), x),
        gradient(copy * x, copy),
        gradient(first.square(), x),
        gradient(gradient(x.exp(), x) * x, x),
        float(gradient(x[:1].exp(), x)[0]),
    )


def test_what_a_model_tells_autograd_is_respected():
    check(told, (torch.randn(4), torch.randn(2), torch.randn(4)))


def steered(x, scale):
    x = x.requires_grad_()
    y = x[x > 0].sin() * scale if bool(x.sum() > 0) else x.exp()
    through_branch = gradient(y.square(), x)
    for _ in range(len(x)):
        x = x.detach().requires_grad_()
        x = x - 0.1 * gradient(x.cos(), x)
    return through_branch, x


def test_run_time_control_flow():
    inputs = [(torch.randn(n) + shift, torch.randn(1)) for n, shift in ((5, 1), (3, -2))]
    check(steered, *inputs, shapes=["n", "1"])


def long_chain(x):
    y = x.requires_grad_()
    for _ in range(300):
        y = y.sin()
    return gradient(y, x)


def test_a_long_loop_of_fixed_length_is_unrolled():
    check(long_chain, (torch.randn(3),))


def without_flag(x):
    return gradient(x * x, x)


def unused(x):
    other = x.clone().requires_grad_()
    return gradient(x.requires_grad_() * 2, other)


def through_loop(x):
    y = x.requires_grad_()
    for _ in range(len(x)):
        y = y.sin()
    return gradient(y, x)


def perhaps_unused(x):
    other = x.clone().requires_grad_()
    y = x.requires_grad_() * other if len(x) > 2 else x * 2
    return torch.autograd.grad([y.sum()], [other], allow_unused=True)


def hidden_write(x):
    y = x.requires_grad_() * 2
    with torch.no_grad():
        y.clamp_(0, 1)
    return gradient(y, x)


def write_into_detached(x):
    y = (x.requires_grad_() * 2).detach()
    y[0] = x[1]
    return gradient(y * x, x)


def other_name(x):
    y = x.contiguous().requires_grad_()
    return gradient(x * y, y)


def flagged_in_branch(x):
    y = x.requires_grad_() * 2 if len(x) > 2 else x * 3
    return gradient(y * x.requires_grad_(), x)


def mode_at_run_time(x):
    x.requires_grad_()
    torch.set_grad_enabled(len(x) > 2)
    return gradient(x * x, x)


def perhaps_copied(x):
    x.requires_grad_()
    with torch.no_grad():
        y = x.contiguous()
    return gradient(x * y, x)


def flag_at_run_time(x):
    y = x.requires_grad_() * 2 if len(x) > 2 else x.detach()
    return gradient(y, x) if y.requires_grad else x


def cleared_in_branch(x):
    x.requires_grad_()
    if len(x) > 2:
        x.requires_grad_(False)
    return gradient(x * x, x)


def through_looping_operator(x):
    return gradient(x.requires_grad_().logcumsumexp(0), x)


def through_gamma_sample(x):
    return gradient(torch._standard_gamma(x.requires_grad_()), x)


@pytest.mark.parametrize(
    ("program", "pattern"),
    [
        (without_flag, r"does not require gradients; call requires_grad_\(\)"),
        (unused, "depends on input 0; pass allow_unused=True"),
        (through_loop, "a gradient through a loop"),
        (perhaps_unused, "may or may not be None"),
        (hidden_write, "a write that is hidden from autograd"),
        (write_into_detached, "into a detached tensor"),
        (other_name, "may have given another name"),
        (flagged_in_branch, "set in a run-time branch"),
        (mode_at_run_time, "turning gradients on or off"),
        (perhaps_copied, "through `contiguous` under no_grad"),
        (flag_at_run_time, "asking for requires_grad where control flow"),
        (cleared_in_branch, "changing requires_grad under control flow"),
        (through_looping_operator, "an operator that is computed by a loop"),
        (through_gamma_sample, "the gradient of a gamma or Dirichlet sample"),
    ],
)
def test_what_cannot_be_followed_is_refused(program, pattern):
    refuses(pattern, program, torch.randn(4), script=True, shapes=["n"])
