"""The CPU's tuned kernels, at sizes that leave partial tiles, for each instruction set."""

import functools
from pathlib import Path

import kiln
import pytest
import torch
import torch.nn.functional as F
from oracle import Case, check, check_all, compile_program, scaled_error
from torch import nn

LEVELS = {"x86-64-v2": "sse4_2", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl"}


def randn(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(sum(shape)))


def special_rows():
    values = torch.tensor([-torch.inf, torch.inf, torch.nan, -3e38, 3e38, 0])
    return torch.cartesian_prod(values, values).repeat(1, 5)


def spotted(images):
    """Puts NaN and both infinities in pixels that are 5 apart, and so at every place in a tile."""
    spots = images[:, 1, ::5, ::5]
    values = torch.tensor([torch.inf, torch.nan, -torch.inf]).repeat(spots.numel())
    spots.copy_(values[: spots.numel()].view_as(spots))
    return images


def normalized(convolution, norm):
    for parameter in norm.parameters():
        nn.init.normal_(parameter)
    return nn.Sequential(convolution, norm, nn.SiLU())


def fixed_cases():
    def linear(rows, depth, columns):
        return Case(nn.Sequential(nn.Linear(depth, columns), nn.GELU()), randn(rows, depth))

    def conv(shape, filters, window, spoil=lambda x: x, **options):
        layer = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[len(shape) - 3]
        return Case(layer(shape[1], filters, window, **options), spoil(randn(*shape)))

    def attention(queries, keys, depth):
        sizes = [(2, 3, queries, depth), (2, 3, keys, depth), (2, 3, keys, depth + 1)]
        inputs = [randn(*size) for size in sizes]
        return Case(F.scaled_dot_product_attention, *inputs, randn(queries, keys))

    return {
        "one row": linear(1, 70, 131),
        "groups of panels": linear(301, 9, 650),
        "several slabs": linear(13, 2101, 37),
        "several blocks": linear(666, 300, 521),
        "half": Case(nn.Linear(1100, 40).half(), randn(61, 1100).half()),
        "bfloat16": Case(nn.Linear(30, 200).bfloat16(), randn(5, 30).bfloat16()),
        "no depth": Case(torch.mm, randn(3, 0), randn(0, 5)),
        "batched": Case(torch.bmm, randn(3, 7, 11), randn(3, 11, 25)),
        "f64": Case(torch.mm, randn(9, 13).double(), randn(13, 19).double()),
        "i32": Case(torch.mm, (9 * randn(9, 13)).int(), (9 * randn(13, 19)).int()),
        "strided": conv((2, 3, 23, 18), 21, 7, stride=2, padding=3),
        "dilated groups": conv((1, 12, 9, 11), 18, 3, dilation=2, padding=1, groups=3),
        "long runs": conv((1, 420, 6), 10, 3, padding=2),
        "volume": conv((1, 5, 4, 6, 7), 9, (2, 3, 3), padding=1),
        "winograd 4": conv((2, 99, 21, 18), 100, 3, padding=(1, 0)),
        "winograd 2": conv((1, 330, 7, 6), 300, 3, padding=1),
        "winograd 4 of special values": conv((1, 99, 21, 18), 100, 3, spotted, padding=(2, 0)),
        "winograd 2 of special values": conv((1, 330, 7, 6), 300, 3, spotted, padding=1),
        "depthwise strips": conv((2, 19, 9, 17), 19, 5, padding=2, groups=19),
        "depthwise strided": conv((1, 19, 9, 10), 19, 3, stride=2, padding=1, groups=19),
        "unpadded": conv((2, 5, 12, 13), 7, 5),
        "group norm": Case(normalized(nn.Conv2d(3, 12, 1), nn.GroupNorm(4, 12)), randn(2, 3, 9, 7)),
        "instance norm": Case(
            normalized(nn.Conv1d(3, 9, 2), nn.InstanceNorm1d(9)), randn(2, 3, 50)
        ),
        "pooling": Case(nn.MaxPool2d(3, 1, 1), randn(2, 3, 17, 21)),
        "attention": attention(13, 35, 20),
        "long attention": attention(270, 5, 7),
        "one query": attention(1, 67, 16),
        "layer norm": Case(nn.LayerNorm(77), randn(5, 77) + 100),
        "softmax": Case(nn.Softmax(1), 30 * randn(3, 41, 5)),
        "softmax of special values": Case(nn.Softmax(1), special_rows()),
        "safe softmax": Case(lambda x: torch._safe_softmax(x, 1), special_rows()),
        "long sum": Case(torch.mean, randn(200_003) + 1000),
    }


def named_cases():
    def at_sizes(program, shape, make):
        first, *others = [(make(n),) for n in (9, 1, 2, 7, 50)]
        return Case(program, *first, shapes=[shape], also=others)

    def images(channels):
        return f"1,{channels},n,n", lambda n: randn(1, channels, n, n)

    return {
        "rows": at_sizes(nn.Linear(33, 50), "n,33", lambda n: randn(n, 33)),
        "half": at_sizes(nn.Linear(33, 50).half(), "n,33", lambda n: randn(n, 33).half()),
        "every size": at_sizes(lambda x: x @ x.t() / 8, "n,n", lambda n: randn(n, n)),
        "attention": at_sizes(
            lambda x: F.scaled_dot_product_attention(x, x, x), "2,n,12", lambda n: randn(2, n, 12)
        ),
        "winograd": at_sizes(nn.Conv2d(64, 70, 3, padding=1), *images(64)),
        "winograd of special values": at_sizes(
            nn.Sequential(nn.Conv2d(64, 70, 3, padding=1), nn.ReLU()),
            "1,64,n,n",
            lambda n: spotted(randn(1, 64, n, n)),
        ),
        "group norm": at_sizes(normalized(nn.Conv2d(3, 32, 1), nn.GroupNorm(2, 32)), *images(3)),
        "depthwise": at_sizes(nn.Conv2d(10, 10, 3, padding=1, groups=10), *images(10)),
    }


@pytest.mark.parametrize("level", LEVELS)
def test_kernels(level):
    if LEVELS[level] not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this CPU cannot run {level}")
    named = {f"named {name}": case for name, case in named_cases().items()}
    check_all(fixed_cases() | named, flags=["--cpu", level])


def test_results_do_not_depend_on_the_thread_count():
    model = nn.Sequential(
        nn.Conv2d(3, 80, 3), nn.Conv2d(80, 80, 3), nn.Flatten(2), nn.Linear(729, 99), nn.Softmax(2)
    )
    x = randn(2, 3, 31, 31)
    path = str(compile_program(model, x).path)
    first, *others = [kiln.load(path, threads=threads)(x) for threads in (1, 2, 5)]
    assert all(torch.equal(first, other) for other in others)


def test_long_sums_of_repeated_values_do_not_drift():
    x = torch.full((1, 4, 512, 512), 0.7)
    x[..., :100, :100] += 0.1 * randn(100, 100)

    def program(x):
        rows = x.view(4, -1)
        return F.group_norm(x, 1), rows @ rows.T, x.flatten().softmax(0)

    results = compile_program(program, x)(x)
    for result, exact in zip(results, program(x.double()), strict=True):
        assert scaled_error(result, exact) < 2e-5


def test_sizes_whose_product_wraps_are_errors():
    def program(n: int, which: int):
        square = torch.ones(n, n)
        if which == 0:
            return square.cumsum(0).sum(0)[:1]
        if which == 1:
            return square.flatten()
        return torch.ones(3, n << 30).cumsum(1)[0, :1]

    compiled = compile_program(program, 2, 0, script=True)
    for which in range(3):
        with pytest.raises(kiln.Error, match="more memory than can be addressed"):
            kiln.load(str(compiled.path))(2**32, which)


@functools.cache
def approximations():
    # Every 1021st f32, which meets each exponent, and both infinities.
    x = torch.arange(0, 2**32, 1021).to(torch.int32).view(torch.float32)
    x = torch.cat([x, torch.tensor([torch.inf, -torch.inf, 0.0, -0.0])])
    names = ["exp", "erf", "tanh", "log", "log2", "log10", "log1p"]
    results = compile_program(lambda x: tuple(getattr(x, name)() for name in names), x)(x)
    return x, dict(zip(names, results, strict=True))


@pytest.mark.parametrize(
    ("name", "bound"),
    [("exp", 2), ("erf", 8), ("tanh", 8), ("log", 2), ("log2", 2), ("log10", 2), ("log1p", 2)],
)
def test_error_in_units_of_the_last_place(name, bound):
    x, results = approximations()
    exact = getattr(x.double(), name)()
    rounded = exact.float()
    finite = rounded.isfinite()
    torch.testing.assert_close(results[name][~finite], rounded[~finite], equal_nan=True)
    unit = torch.nextafter(rounded.abs(), torch.tensor(torch.inf)) - rounded.abs()
    assert ((results[name] - exact).abs() / unit)[finite].max() <= bound


def test_logarithms_of_powers_are_whole():
    twos, tens = torch.arange(-149.0, 128), torch.arange(0.0, 11)
    inputs = (2 ** twos.double()).float(), (10 ** tens.double()).float()
    compiled = compile_program(lambda x, y: (x.log2(), y.log10()), *inputs)
    assert all(map(torch.equal, compiled(*inputs), (twos, tens)))


def test_sigmoid_keeps_its_least_results():
    x = torch.cat([torch.linspace(-88.7, 20, 5000), torch.tensor([-90, -torch.inf, torch.inf])])
    check(lambda x: x.sigmoid().log(), x)
