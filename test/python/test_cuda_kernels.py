"""Each GPU schedule against PyTorch, in the simulator."""

import re

import kiln
import pytest
import torch
import torch.nn.functional as F
from oracle import Case, as_tests, check, compile_program
from torch import nn

SIMULATED = ["--target=cuda-sim"]
HOPPER = [*SIMULATED, "--gpu-arch=sm_90a"]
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
        "patches": Case(
            lambda x, y: x.permute(0, 3, 2, 1) + y, randn(2, 24, 3, 70).half(), randn(24).half()
        ),
        "patches of odd rows": Case(lambda x: x.T.contiguous(), randn(37, 41).double()),
        "named patches": Case(
            lambda x: x.T * 2, randn(3, 50), shapes=["a,b"], also=[(randn(70, 1),), (randn(0, 2),)]
        ),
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


def sizes(*shapes, dtype=torch.float):
    return [(small(*shape, dtype=dtype),) for shape in shapes]


# These are cut into segments, or sorted in several launches.
test_long_lines = as_tests(
    {
        "sum of all": Case(torch.sum, small(301, 401, dtype=torch.float), tolerance=0),
        "few rows": Case(lambda x: x.amax(1) * 2, with_nans(randn(3, 70_000) / 2.9).half()),
        "few columns": Case(lambda x: x.sum(0), small(20_001, 6, dtype=torch.int32)),
        "many columns": Case(lambda x: (x > 3.9).any(0), randn(17_000, 40)),
        "scan of a row": Case(lambda x: x.cumsum(1), small(2, 20_011, dtype=torch.int64)),
        "scan of columns": Case(lambda x: x.cumsum(0) + 1, small(300, 50, dtype=torch.half)),
        "sort": Case(lambda x: x.argsort(stable=True), small(2, 4100, dtype=torch.int8)),
        "sort with NaN": Case(
            lambda x: x.argsort(stable=True, descending=True), with_nans(randn(1025))
        ),
        "named": Case(
            lambda x: (x.sum(1), x.cumsum(1), x.argsort(stable=True)),
            *sizes((2, 5))[0],
            shapes=["rows,length"],
            also=sizes((1, 17_000), (3, 1024), (2, 1), (2, 0), (0, 3000)),
        ),
    },
    flags=SIMULATED,
)


def product(rows, depth, columns, dtype, batch=()):
    lhs, rhs = small(*batch, rows, depth, dtype=dtype), small(*batch, columns, depth, dtype=dtype)
    return Case(lambda a, b: a @ b.mT, lhs, rhs, tolerance=0)


def convolution(shape, dtype, *arguments, **options):
    layer = getattr(nn, f"Conv{len(shape) - 2}d")(shape[1], *arguments, **options)
    return Case(nn.Sequential(layer, nn.ReLU()).to(dtype), randn(shape).to(dtype))


PRODUCTS = {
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
    "deep": product(20, 3000, 24, torch.half),
    "one row": product(1, 4104, 70, torch.half),
    "few odd rows": product(3, 77, 9, torch.bfloat16, (2,)),
    "more columns than blocks": product(2, 4, 35_000, torch.float),
}
test_products = as_tests(PRODUCTS, flags=SIMULATED)
test_products_on_hopper = as_tests(PRODUCTS, flags=HOPPER)


class Gated(nn.Module):
    """A decoder's feed-forward layer."""

    def __init__(self, norm, width):
        super().__init__()
        self.norm, self.down = norm, nn.Linear(50, width)
        self.gate, self.up = (nn.Linear(width, 50) for _ in range(2))
        nn.init.normal_(norm.weight)

    def forward(self, x):
        normed = self.norm(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


def normed_by(program, *shape):
    weights = randn(shape[-1], 5) / 9
    return Case(lambda x: program(x) @ weights, randn(shape) + 3)


def norm(x):
    return F.layer_norm(x, [x.size(-1)])


test_norms_before_few_rows = as_tests(
    {
        "rms": Case(Gated(nn.RMSNorm(72), 72), randn(1, 1, 72)),
        "centred halves": Case(Gated(nn.LayerNorm(33), 33).half(), randn(3, 33).half()),
        "beyond registers": normed_by(norm, 2, 9000),
        "of each head": normed_by(lambda x: norm(x.view(2, 4, 6)).view(2, 24), 2, 24),
        "two of them": normed_by(lambda x: norm(x) * norm(x.exp()), 1, 40),
        "one after another": normed_by(lambda x: norm(norm(x).exp()), 1, 40),
        "reordered": normed_by(lambda x: norm(x).T, 4, 4),
        "for each matrix": Case(lambda x, w: norm(x) @ w, randn(3, 2, 20), randn(3, 20, 7)),
    },
    flags=HOPPER,
)


def after_matmul(program, *shape, columns=40, **options):
    weights = randn(shape[-1], columns) / shape[-1] ** 0.5
    return Case(lambda x: program(x @ weights), randn(shape), **options)


# Each joins the matmul's launch, or must not.
ROWS_AFTER_PRODUCTS = {
    "norm": after_matmul(lambda y: norm(y + 1) * 2, 37, 900, columns=200),
    "softmax": after_matmul(lambda y: y.softmax(-1).transpose(0, 1), 3, 7, 64, columns=33),
    "both kept": after_matmul(lambda y: (y.tanh(), norm(y.tanh())), 20, 30),
    "the longest rows": after_matmul(norm, 5, 8, columns=2048),
    "a matrix each": Case(lambda a, b: norm(a @ b), randn(3, 19, 70), randn(3, 70, 50)),
    "with its operand": Case(lambda a: norm(a @ a.T + a), randn(48, 48) / 3),
    "with other rows": after_matmul(lambda y: norm(y + y[:1]), 60, 30),
    "of columns": after_matmul(lambda y: norm(y.T), 40, 30),
    "of each head": after_matmul(lambda y: norm(y.view(9, 5, 8)), 9, 30),
    "named rows": after_matmul(
        norm, 9, 16, shapes=["n,16"], also=[(randn(n, 16),) for n in (0, 1, 700, 9001)]
    ),
}
test_rows_after_products = as_tests(ROWS_AFTER_PRODUCTS, flags=SIMULATED)
test_rows_after_products_on_hopper = as_tests(ROWS_AFTER_PRODUCTS, flags=HOPPER)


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


def behind_mask(dtype, hidden):
    """Whole tiles of keys are hidden: some from each query, and some from all of them."""
    query, key = randn(1, 1, 150, 16).to(dtype), randn(1, 1, 520, 16).to(dtype)
    distance = torch.arange(520) - 2 * torch.arange(150)[:, None]
    bias = torch.zeros(150, 520).masked_fill((distance > 130) | (distance < 100), hidden)
    bias[7] = hidden
    return Case(F.scaled_dot_product_attention, query, key, key.flip(2), bias.to(dtype))


ATTENTION = {
    "f16": attention(2, 21, 136, 64, torch.half, masked=True),
    "bf16 with narrow heads": attention(1, 3, 9, 20, torch.bfloat16),
    "f32": attention(1, 18, 71, 24, torch.float, masked=True),
    "wide heads": attention(1, 5, 40, 160, torch.float),
    "too wide for a block": attention(1, 5, 7, 520, torch.float, masked=True),
    "named keys": attention(
        1, 2, 5, 8, torch.half, shapes=[None, "1,1,s,8", "1,1,s,8"], also=[1, 65, 1300]
    ),
    "a score that outweighs its bias": Case(
        F.scaled_dot_product_attention,
        torch.full((1, 1, 1, 1), 1e15),
        *(F.one_hot(torch.tensor(300), 400).view(1, 1, 400, 1) * n for n in (3e15, 1.0)),
        torch.where(torch.arange(400) < 64, 0, -2e30)[None],
    ),
    "one query": attention(2, 1, 700, 64, torch.half),
    "few masked queries": attention(1, 3, 1100, 32, torch.bfloat16, masked=True),
    "f16 behind a mask": behind_mask(torch.half, -torch.inf),
    "f32 behind a mask": behind_mask(torch.float, -torch.inf),
    "f32 behind a finite mask": behind_mask(torch.float, torch.finfo().min),
}
test_attention = as_tests(ATTENTION, flags=SIMULATED)
test_attention_on_hopper = as_tests(ATTENTION, flags=HOPPER)


@pytest.mark.parametrize("dtype", [torch.half, torch.float])
def test_hidden_keys_are_not_loaded(dtype, monkeypatch, capfd):
    query, key = randn(1, 1, 16, 64).to(dtype), randn(1, 1, 2048, 64).to(dtype)
    mask = torch.ones(1, 2048, dtype=torch.bool)
    compiled = compile_program(
        F.scaled_dot_product_attention, query, key, key, mask, flags=SIMULATED
    )
    monkeypatch.setenv("KILN_SIM_TRAFFIC", "1")

    def loaded(visible):
        compiled(query, key, key, torch.arange(2048)[None] < visible)
        return int(re.search(r"attention_0: \d+ blocks load (\d+)", capfd.readouterr().err)[1])

    assert loaded(2048) - loaded(128) >= 2 * key[:, :, 128:].nbytes


def test_tf32_rounds_operands_only_on_request():
    a, b = 1 + 2.0**-12 * torch.ones(5, 40), small(40, 9, dtype=torch.float)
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
