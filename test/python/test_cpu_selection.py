"""Selection, membership, scatters and concatenations of sizes at which their methods change."""

import torch
from oracle import Case, as_tests

torch.manual_seed(0)


def shuffled(*shape, dtype=torch.float32):
    """With no ties, whose order PyTorch leaves open."""
    count = torch.Size(shape).numel()
    return (torch.randperm(count) - count // 2).view(shape).to(dtype)


def with_specials(x):
    x[..., 5], x[..., 77], x[..., 300] = torch.nan, torch.inf, -torch.inf
    return x


def values_of(x):
    return x.topk(9)[0], x.topk(9, largest=False)[0], x.median(-1)[0], x.kthvalue(40)[0]


def ranks_of(x):
    return x.topk(5), x.topk(70, largest=False), x.median(-1), x.kthvalue(3), x.median()


def scatters(x, rows, each):
    base = torch.ones(50, x.size(1))
    return (
        base.index_add(0, rows, x),
        base.index_put((rows,), x, accumulate=True),
        base.scatter_add(0, each, x),
        base.scatter_reduce(0, each, x, "amax"),
        base.t().index_add(1, rows, x.t()),
    )


test_selection = as_tests(
    {
        **{
            str(dtype): Case(ranks_of, shuffled(3, 1500, dtype=dtype))
            for dtype in (torch.float32, torch.float64, torch.int64, torch.int16)
        },
        **{
            f"ties in {dtype}": Case(values_of, (torch.randn(2, 3000) * 3).round().abs().to(dtype))
            for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.uint8)
        },
        "NaN and infinities": Case(values_of, with_specials(torch.randn(2, 999))),
        "nanmedian": Case(lambda x: x.nanmedian(1), with_specials(shuffled(2, 999))),
        "all alike": Case(values_of, torch.zeros(2, 999)),
        "first dimension": Case(lambda x: (x.topk(4, 0), x.median(0)), shuffled(800, 3)),
        "named": Case(ranks_of, shuffled(2, 70), shapes=["2,n"], also=[(shuffled(2, 40001),)]),
    }
)
test_others = as_tests(
    {
        "isin": Case(
            lambda x, y: (torch.isin(x, y), torch.isin(x.long(), y.long(), invert=True)),
            shuffled(3, 400),
            shuffled(500) * 3,
            shapes=[None, "m"],
            also=[(shuffled(3, 400), shuffled(0)), (shuffled(3, 400), shuffled(1))],
        ),
        "isin with NaN": Case(torch.isin, *(with_specials(shuffled(n)) for n in (700, 400))),
        "scatters": Case(
            scatters, torch.randn(900, 70), torch.randint(50, (900,)), torch.randint(50, (900, 70))
        ),
        "many pieces": Case(
            lambda x: [
                torch.cat([x[:, : 1 + i] * i for i in range(20)], 1).relu(),
                torch.cat([x + i for i in range(20)]),
            ],
            torch.randn(30, 21),
        ),
    }
)
