"""Each GPU schedule against PyTorch, in the simulator."""

import kiln
import pytest
import torch
import torch.nn.functional as F
from oracle import Case, as_tests, check, compile_program
from torch import nn

SIMULATED = ["--target=cuda-sim"]
torch.manual_seed(0)
randn = torch.randn


def small(*shape, dtype):
    """Integers whose products add up exactly in every dtype."""
    return torch.randint(-2, 3, shape).to(dtype)


def with_nans(x):
    return x.where(x.abs() < 1.5, torch.nan)


test_elementwise = as_tests(
    {
        "vectors and a tail": Case(lambda x: x.tanh() * 2, randn(3, 343)),
        "broadcast rows": Case(torch.add, randn(5, 24).half(), randn(24).half()),
        "odd rows": Case(torch.mul, randn(5, 7).double(), randn(7).double()),
        "transposed": Case(lambda x: x.T + 1, randn(12, 20).bfloat16()),
        "misaligned slice": Case(lambda x: x[1:] + x[:-1], randn(33)),
        "bytes": Case(lambda x: (x > 0, x // 3), small(70, dtype=torch.int8)),
        "padding": Case(lambda x: F.pad(torch.cat([x, x[:, :3]], 1), (1, 0, 2, 0)), randn(3, 8)),
        "gather": Case(F.embedding, torch.randint(9, (2, 5)), randn(9, 16)),
        "library maths": Case(lambda x: (x.sin(), x.double().lgamma()), torch.rand(9) + 1),
        "named length": Case(
            lambda x: x - 1, randn(9), shapes=["n"], also=[(randn(0),), (randn(1030),)]
        ),
    },
    flags=SIMULATED,
)

# The rounding errors of a sum of equal values do not cancel.
flat_row = torch.cat([0.7 + randn(1, 500) / 10, torch.full((1, 300_001), 0.7)], 1)

test_rows_and_reductions = as_tests(
    {
        "short softmax": Case(lambda x: x.softmax(-1), randn(9, 5)),
        "softmax by several warps": Case(lambda x: x.softmax(-1), randn(3, 1500).half()),
        "softmax beyond registers": Case(lambda x: x.softmax(-1), randn(2, 5001) * 9),
        "masked softmax": Case(lambda x: x.softmax(-1), torch.full((2, 40), -torch.inf).triu(-1)),
        "layer norm": Case(lambda x: F.layer_norm(x, [768]), randn(3, 768) + 50, tolerance=2e-4),
        "long flat row": Case(lambda x: F.layer_norm(x, [x.size(1)]), flat_row, shapes=["1,long"]),
        "named rows": Case(
            lambda x: (F.layer_norm(x, [x.size(1)]), x.sum(1), x.sum(0), x.cumsum(1)),
            randn(3, 70),
            shapes=["rows,columns"],
            also=[(randn(5, 1),), (randn(2, 0),), (randn(0, 4),)],
        ),
        "sum of all": Case(torch.sum, torch.rand(90, 100)),
        "columns": Case(lambda x: x.amax(0), with_nans(randn(300, 8) / 2)),
        "outer and inner": Case(lambda x: x.sum((0, 2)), small(5, 3, 70, dtype=torch.int16)),
        "any": Case(lambda x: (x > 3).any(1), randn(3, 3001)),
        "argmax": Case(lambda x: x.argmax(1), randn(4, 130).double()),
        "pooling": Case(lambda x: F.max_pool2d(x, 3, 2, 1), randn(1, 3, 9, 8)),
    },
    flags=SIMULATED,
)

test_ordered = as_tests(
    {
        "scan of rows": Case(lambda x: x.cumsum(1), small(3, 75, dtype=torch.int64)),
        "scan of columns": Case(lambda x: x.cumprod(0), torch.rand(6, 70) + 0.5),
        "stable sort": Case(lambda x: x.argsort(stable=True), small(3, 700, dtype=torch.int8)),
        "sort with NaN": Case(
            lambda x: x.argsort(stable=True, descending=True), with_nans(randn(2, 37))
        ),
        "scatter that adds": Case(
            lambda x, i, y: x.index_add(0, i, y), randn(4, 9), torch.randint(4, (30,)), randn(30, 9)
        ),
        "last update wins": Case(
            lambda x, i, y: x.scatter(1, i, y),
            randn(2, 60),
            torch.randint(60, (2, 100)),
            randn(2, 100),
        ),
        "nonzero": Case(lambda x: (x > 0).nonzero(), randn(9, 30)),
    },
    flags=SIMULATED,
)


def product(rows, depth, columns, dtype, batch=()):
    lhs, rhs = small(*batch, rows, depth, dtype=dtype), small(*batch, columns, depth, dtype=dtype)
    return Case(lambda a, b: a @ b.mT, lhs, rhs, tolerance=0)


def convolution(shape, dtype, *arguments, **options):
    layer = getattr(nn, f"Conv{len(shape) - 2}d")(shape[1], *arguments, **options)
    return Case(nn.Sequential(layer, nn.ReLU()).to(dtype), randn(shape).to(dtype))


test_products = as_tests(
    {
        "f16 with edges": product(37, 264, 50, torch.half),
        "f16 of odd depth": product(5, 33, 18, torch.half, (2,)),
        "bf16 in 4-byte pieces": product(20, 10, 33, torch.bfloat16),
        "f32 with edges": product(19, 301, 35, torch.float),
        "f64": product(17, 40, 9, torch.double),
        "i8 wraps": product(3, 900, 4, torch.int8),
        "untransposed": Case(torch.matmul, randn(2, 9, 24).half(), randn(2, 24, 16).half()),
        "named sizes": Case(
            torch.matmul,
            randn(3, 70),
            randn(70, 8),
            shapes=["m,k", "k,8"],
            also=[(randn(2, 0), randn(0, 8)), (randn(14000, 2), randn(2, 8))],
        ),
        "image convolution": convolution((2, 3, 11, 9), torch.half, 16, 5, stride=2, padding=2),
        "dilated": convolution((1, 16, 9, 7), torch.half, 24, 3, padding=(2, 0), dilation=2),
        "grouped": convolution((1, 6, 4, 5, 3), torch.float, 4, 2, padding=1, groups=2),
        "depthwise": convolution((2, 8, 13), torch.float, 8, 3, padding=1, groups=8),
    },
    flags=SIMULATED,
)


def attention(heads, queries, keys, depth, dtype, masked=False, **options):
    def inputs(count):
        sizes = [queries, count, count]
        tensors = [randn(1, heads, size, depth).to(dtype) for size in sizes]
        mask = torch.rand(queries, count) < 0.6
        # One query sees no key, and one sees none of the first tile.
        mask[0], mask[-1, :64] = False, False
        return (*tensors, mask) if masked else tuple(tensors)

    also = [inputs(count) for count in options.pop("also", [])]
    return Case(F.scaled_dot_product_attention, *inputs(keys), also=also, **options)


test_attention = as_tests(
    {
        "f16": attention(2, 21, 136, 64, torch.half, masked=True),
        "bf16 with narrow heads": attention(1, 3, 9, 20, torch.bfloat16),
        "f32": attention(1, 18, 71, 24, torch.float, masked=True),
        "wide heads": attention(1, 5, 40, 160, torch.float),
        "too wide for a block": attention(1, 5, 7, 520, torch.float, masked=True),
        "named keys": attention(
            1, 2, 5, 8, torch.half, shapes=[None, "1,1,s,8", "1,1,s,8"], also=[1, 65]
        ),
    },
    flags=SIMULATED,
)


@pytest.mark.parametrize("dtype", [torch.half, torch.float])
def test_every_tiling_is_right_and_free_of_bank_conflicts(dtype, monkeypatch):
    """sm_87 has few multiprocessors, so small sizes reach the large tiles."""
    sizes = [(16, 64), (128, 128), (256, 128), (256, 256), (512, 256), (512, 512)]
    # The third is deep enough to go round its three stages.
    depths = [count // dtype.itemsize for count in (256, 256, 1024, 256, 256, 256)]
    pairs = [small(n, k, dtype=dtype) for pair, k in zip(sizes, depths, strict=True) for n in pair]
    heads = [randn(1, count, 64, 32).to(dtype) for count in (1, 8, 16)]

    def program(*tensors):
        products = [a @ b.T for a, b in zip(tensors[:12:2], tensors[1:12:2], strict=True)]
        return products + [F.scaled_dot_product_attention(x, x, x) for x in tensors[12:]]

    monkeypatch.setenv("KILN_SIM_BANK_CONFLICTS", "1")
    check(program, *pairs, *heads, flags=[*SIMULATED, "--gpu-arch=sm_87"])


def test_tf32_rounds_operands_only_on_request():
    a, b = 1 + 2.0**-12 * torch.ones(3, 40), small(40, 9, dtype=torch.float)
    assert torch.equal(compile_program(torch.matmul, a, b, flags=SIMULATED)(a, b), a @ b)
    rounding = compile_program(torch.matmul, a, b, flags=[*SIMULATED, "--tf32"])
    assert torch.equal(rounding(a, b), a.round() @ b)


class Recurrence(nn.Module):
    """Has state, a loop and a branch on data, a write to its input, and a matmul of weights."""

    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Parameter(randn(6, 2)), nn.Parameter(randn(2, 6))
        self.history = torch.zeros(0, 6)

    def forward(self, x, table, row):
        y = table[row].flatten()
        rows = torch.zeros(3, 6)
        for i in range(3):
            y = (y @ (self.left @ self.right)).tanh()
            rows[i] = y
        while bool(x.sum() < 40):
            x.add_(1)
        if bool(y[0] > 0):
            y = -y
        self.history = torch.cat([self.history, y[None]])
        return self.history, rows


def test_control_flow_state_and_new_weights():
    module, table = Recurrence(), randn(4, 6)
    calls = [(randn(5), table, torch.tensor([row])) for row in (0, 3, 3, 1)]
    compiled = check(module, *calls[0], also=calls[1:], script=True, flags=SIMULATED)

    x = torch.zeros(5)
    with pytest.raises(kiln.Error, match=r"index 4000000000 is out of range .* of size 4"):
        compiled(x, table, torch.tensor([4_000_000_000]))
    assert not x.any()
    with torch.no_grad():
        torch.testing.assert_close(compiled(x, *calls[0][1:]), module(x.clone(), *calls[0][1:]))
        other = Recurrence()
        compiled.model.load_state_dict(other.state_dict())
        compiled.model.reset_state()
        torch.testing.assert_close(compiled(x, *calls[1][1:]), other(x.clone(), *calls[1][1:]))
