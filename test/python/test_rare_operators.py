"""Operators whose samples in PyTorch's own tests miss a range of values, or an overload."""

import torch
import torch.nn.functional as F
from oracle import Case, as_tests

torch.manual_seed(0)
EDGES = torch.tensor([-1, 0, torch.inf, torch.nan], dtype=torch.float64)
ORDERS = torch.logspace(-3, 6, 28, dtype=torch.float64).unsqueeze(1)
LIMITS = ORDERS * torch.tensor([0.01, 0.5, 0.9, 0.99, 0.999, 1, 1.001, 1.01, 1.1, 2, 100])
POINTS = torch.cat([EDGES, torch.logspace(-6, 3, 200, dtype=torch.float64)])


def gammas(a, x):
    return torch.igamma(a, x), torch.igammac(a, x)


def pool_fractionally(pool, kernel, size):
    return lambda x, u: pool(x, kernel, size, return_indices=True, _random_samples=u)


def named(program, *sets):
    """Each dimension of each input has a name of its own."""
    shapes = [
        ",".join(f"n{id(program)}_{i}_{d}" for d in range(x.dim())) for i, x in enumerate(sets[0])
    ]
    return Case(program, *sets[0], shapes=shapes, also=sets[1:])


test_values = as_tests(
    {
        "incomplete_gamma": Case(gammas, ORDERS, LIMITS, tolerance=1e-8),
        "incomplete_gamma_at_edges": Case(gammas, POINTS[:6, None], POINTS[:6]),
        # PyTorch's own error is 4e-7.
        "bessel_y": Case(
            lambda x: (torch.special.bessel_y0(x), torch.special.bessel_y1(x)),
            POINTS,
            tolerance=1e-6,
        ),
        "fractional_pool_2d": named(
            pool_fractionally(F.fractional_max_pool2d, (2, 3), (4, 5)),
            (torch.randn(2, 3, 9, 12), torch.rand(2, 3, 2)),
            (torch.randn(1, 2, 20, 8), torch.rand(1, 2, 2)),
        ),
        "fractional_pool_3d": Case(
            pool_fractionally(F.fractional_max_pool3d, (2, 3, 1), (3, 1, 4)),
            torch.randn(2, 8, 9, 11),
            torch.rand(1, 2, 3),
        ),
        "trilinear": Case(
            lambda a, w, b: torch._trilinear(a, w, b, [1, 3], [0], [1, 2], [2, 3]),
            torch.randn(5, 2),
            torch.randn(4, 2, 3),
            torch.randn(5, 3),
        ),
        "histogram_on_edges": named(
            lambda x: (*torch.histogram(x, 4, range=(1.0, 9.0)), *torch.histogram(x, 5)),
            (torch.arange(11.0),),
            (torch.ones(3),),
        ),
        "gradient": named(
            lambda y, x: (
                *torch.gradient(y, spacing=(x,), dim=1, edge_order=2),
                *torch.gradient(y),
            ),
            (torch.randn(2, 3), torch.tensor([0.0, 1, 3])),
            (torch.randn(4, 9), torch.arange(9.0) ** 2),
        ),
        "segments": named(
            lambda x, lengths: tuple(
                torch.segment_reduce(x, how, lengths=lengths) for how in ("mean", "max", "prod")
            ),
            (torch.randn(5, 2), torch.tensor([2, 0, 3])),
            (torch.tensor([[1], [torch.nan], [3]]), torch.tensor([0, 2, 1, 0])),
        ),
    }
)
