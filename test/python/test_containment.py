"""An infinity, a NaN or a huge value reaches only the outputs that it reaches in PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from oracle import Case, as_tests, compile_program
from torch import nn

torch.manual_seed(0)
randn = torch.randn


def spotted(*shape, value=torch.inf, at=None):
    x = randn(*shape)
    x[at or tuple(size // 2 for size in shape)] = value
    return x


def transposed(shape, *arguments, **options):
    layer = getattr(nn, f"ConvTranspose{len(shape) - 2}d")(shape[1], *arguments, **options)
    return Case(layer, spotted(*shape))


def causal(query, key, value):
    return F.scaled_dot_product_attention(query, key, value, is_causal=True)


def masked_by_hand(query, key, value):
    hidden = torch.ones(32, 32, dtype=torch.bool).triu(1)
    return (query @ key.mT / 4).masked_fill(hidden, -torch.inf).softmax(-1) @ value


def with_last_key(value):
    shape = (1, 2, 32, 16)
    return randn(shape), spotted(*shape, value=value, at=(0, 0, 31, 3)), randn(shape)


CASES = {
    "transposed": Case(
        nn.ConvTranspose1d(1, 1, 3, 2, 1), torch.tensor([[[1, 1, torch.inf, 1, 1]]])
    ),
    "transposed with gaps": transposed((1, 2, 7), 3, 2, stride=3),
    "transposed and dilated": transposed((1, 4, 6, 5), 6, 3, stride=2, dilation=2, groups=2),
    "transposed with a rim": transposed((2, 3, 5, 6), 2, (4, 3), (3, 2), (1, 0), (2, 1)),
    "transposed volume": transposed((1, 2, 3, 4, 3), 2, 3, stride=2, padding=1),
    "causal NaN": Case(causal, *with_last_key(torch.nan)),
    "causal infinity": Case(causal, *with_last_key(torch.inf)),
    "masked by hand": Case(masked_by_hand, *with_last_key(torch.nan)),
    "dilated": Case(nn.Conv2d(3, 4, 3, stride=2, dilation=2, padding=2), spotted(1, 3, 9, 9)),
    "grouped": Case(nn.Conv2d(6, 9, 3, groups=3), spotted(1, 6, 7, 7, value=torch.nan)),
    "depthwise": Case(nn.Conv2d(5, 5, 3, padding=1, groups=5), spotted(1, 5, 7, 7)),
    "pooled": Case(lambda x: F.adaptive_avg_pool2d(x, (3, 4)), spotted(1, 2, 10, 9)),
    "enlarged": Case(lambda x: F.interpolate(x, scale_factor=1.5), spotted(1, 2, 6, 6)),
    "folded": Case(lambda x: F.fold(x, (5, 5), 3), spotted(1, 18, 9)),
    "triangle": Case(lambda x: (x.triu(1), x.tril(-1), x[2].diag()), spotted(5, 5)),
    "running sum": Case(lambda x: x.cumsum(1), spotted(3, 40, value=torch.nan)),
}
test_on_a_cpu = as_tests(CASES)
test_on_a_gpu = as_tests(CASES, flags=["--target=cuda-sim"])


@pytest.mark.usefixtures("no_grad")
@pytest.mark.parametrize("shape", [(1, 96, 24, 24), (1, 330, 7, 6)], ids=["tile 4", "tile 2"])
def test_a_large_pixel_leaves_its_neighbours_alone(shape):
    layer = nn.Conv2d(shape[1], shape[1], 3, padding=1, bias=False)
    compiled = compile_program(layer, randn(shape), flags=["--trace-rewrites", "--cpu=x86-64-v2"])
    assert "applied winograd" in compiled.log
    for size in (1e2, 1e3, 1e4, 1e6, 1e9, 1e30):
        for row in range(1, 5):
            x = spotted(*shape, value=size, at=(0, 1, row, 3))
            error = (compiled(x) - F.conv2d(x.double(), layer.weight.double(), padding=1)).abs()
            error[..., row - 1 : row + 2, 2:5] = 0
            assert error.max() < 1e-4, (size, row)


def test_winograd_can_be_turned_off():
    layer, x = nn.Conv2d(96, 96, 3, padding=1), randn(1, 96, 24, 24)
    usual = compile_program(layer, x)
    direct = compile_program(layer, x, flags=["--disable-rewrites=winograd", "--trace-rewrites"])
    assert "applied winograd" not in direct.log
    assert direct.path.stat().st_size < usual.path.stat().st_size / 2
    torch.testing.assert_close(direct(x), layer(x))
