"""What the OpInfo samples leave out: named sizes, special values, layers and refusals."""

import math

import pytest
import torch
import torch.nn.functional as F
from oracle import Case, as_tests, check, compile_program, refuses
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")

torch.manual_seed(0)

SPECIAL = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1e-30, 0.5, 1.0, -1.0, -2.5, 24.0, 26.0, -80.0]
FUNCTIONS = [F.elu, F.selu, F.mish, F.softplus, F.logsigmoid, F.softshrink, F.hardshrink]
FUNCTIONS += [torch.frac, torch.frexp, torch.logit, torch.erfinv, torch.digamma, torch.signbit]
FUNCTIONS += [torch.nan_to_num, torch.special.entr, torch.special.ndtri, torch.special.log_ndtr]
FUNCTIONS += [torch.special.erfcx, torch.special.i0e, torch.special.i1e, torch.special.bessel_j1]
PAIRWISE = [torch.logaddexp, torch.xlogy, torch.fmax, torch.isclose, torch.heaviside]
WITH_NAN = torch.tensor([[1, math.nan, 3, math.nan], [2, 2, -math.inf, 2], [-math.inf] * 4])


def pairwise(function):
    return Case(lambda x: function(x[:, None], x), torch.tensor(SPECIAL))


test_special_values = as_tests(
    {f.__name__: Case(f, torch.tensor(SPECIAL)) for f in FUNCTIONS}
    | {f.__name__: pairwise(f) for f in PAIRWISE}
    | {
        name: Case(lambda x, name=name: getattr(torch, name)(x, 1), WITH_NAN)
        for name in [
            "sort",
            "cummax",
            "median",
            "nanmedian",
            "logsumexp",
            "logcumsumexp",
            "nanmean",
        ]
    }
    | {"max_pool": Case(lambda x: F.max_pool1d(x, 3, 1, 1, return_indices=True), WITH_NAN)}
)


@pytest.mark.parametrize("largest", [True, False])
def test_topk_of_long_lines_is_the_start_of_a_stable_sort(largest):
    # Ties everywhere, and lines with few or no ordinary values.
    x = torch.randint(40, (331, 6)).float()
    x[::50, 1], x[7::90, 1], x[:, 2], x[:, 3] = math.nan, math.inf, math.nan, -math.inf
    x[:, 4], x[329, 4], x[:-2, 5] = math.nan, math.inf, math.nan
    inputs = x, x.nan_to_num(127, 127, -128).to(torch.int8)

    def program(*tensors):
        return tuple(tuple(x.topk(5, 0, largest)) for x in tensors)

    results = compile_program(program, *inputs)(*inputs)
    for given, (values, indices) in zip(inputs, results, strict=True):
        expected = given.sort(dim=0, descending=largest, stable=True)
        torch.testing.assert_close(values, expected.values[:5], equal_nan=True)
        assert torch.equal(indices, expected.indices[:5])


def test_topk_of_narrowed_integers():
    check(lambda x: x.topk(3, largest=False), torch.randperm(201), flags=["--narrow-64bit"])


def test_grouped_products():
    class Experts(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.randn(3, 12, 8))

        def forward(self, x, ends):
            return torch._grouped_mm(x, self.weight.mT, ends)

    def groups(*ends):
        return torch.randn(ends[-1], 8), torch.tensor(ends, dtype=torch.int32)

    others = [groups(0, 0, 4), groups(30, 30, 30)]
    compiled = check(Experts(), *groups(2, 3, 9), shapes=["rows,8", None], also=others)
    with pytest.raises(Exception, match="from row 0 to row 7 does not fit 5 rows"):
        compiled(*groups(7, 2, 5))


def on_images(program):
    others = [(torch.randn(size),) for size in [(1, 4, 5, 16), (3, 4, 13, 6)]]
    return Case(program, torch.randn(2, 4, 8, 9), shapes=["batch,4,height,width"], also=others)


def resized(mode, **options):
    return on_images(lambda x: F.interpolate(x, mode=mode, **options))


test_named_sizes = as_tests(
    {
        "transposed": on_images(
            nn.ConvTranspose2d(4, 6, (3, 4), (2, 3), 1, (1, 0), 2, dilation=(1, 2))
        ),
        "nearest": resized("nearest", scale_factor=1.5),
        "bilinear": resized("bilinear", scale_factor=0.7),
        "aligned": resized("bilinear", size=(8, 11), align_corners=True),
        "bicubic": resized("bicubic", size=(3, 20), antialias=True),
        "lanczos": resized("lanczos", size=(3, 20), antialias=True),
        "adaptive": on_images(lambda x: (F.adaptive_avg_pool2d(x, 3), F.adaptive_max_pool2d(x, 4))),
        "indices": on_images(
            lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True)
        ),
        "fold": on_images(lambda x: F.fold(F.unfold(x, 3, padding=1), x.shape[2:], 3, padding=1)),
        "warp": on_images(
            lambda x: F.grid_sample(
                x, F.affine_grid(x[:, :2, 0, :3], x.shape, False), align_corners=False
            )
        ),
        "einsum": on_images(lambda x: torch.einsum("bchw,bdhv->bwvcd", x, x)),
        "roll": on_images(lambda x: x.roll((-2, 7), (2, 3)).flip(0)),
        "diagonal": on_images(lambda x: x.diagonal(1, 2, 3).diag_embed(-1)),
        "pool of the whole image": on_images(lambda x: F.avg_pool2d(x, x.shape[2:])),
        "pool with a named stride": on_images(
            lambda x: F.max_pool2d(x, (x.size(2) // 2, 3), (x.size(2) // 3, 2), 1, 1, True, True)
        ),
        "topk": on_images(lambda x: x.topk(3)),
        "search": on_images(lambda x: torch.searchsorted(x.sort().values, x + 0.1)),
        "unique": on_images(lambda x: x.round().unique(return_inverse=True, return_counts=True)),
        "pixels": on_images(lambda x: F.pixel_shuffle(F.instance_norm(x), 2)),
        "windows": on_images(
            lambda x: torch.hann_window(x.size(3)) + torch.kaiser_window(x.size(3), False)
        ),
    }
)


class Packed(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        lengths = (x[:, :, 0] > 0).sum(0).clamp(min=1)
        output, state = self.layer(pack_padded_sequence(x, lengths, enforce_sorted=False))
        return pad_packed_sequence(output, padding_value=-1.0), state


class Scripted(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)


def on_sequences(layer, script=False):
    others = [(torch.randn(size),) for size in [(1, 1, 5), (40, 2, 5)]]
    return Case(layer, torch.randn(7, 3, 5), shapes=["time,batch,5"], also=others, script=script)


test_recurrent = as_tests(
    {
        "lstm": on_sequences(nn.LSTM(5, 6, 2, bidirectional=True)),
        "projected": on_sequences(Scripted(nn.LSTM(5, 6, proj_size=3, batch_first=True)), True),
        "gru": on_sequences(Scripted(nn.GRU(5, 6, 2, bias=False)), True),
        "relu": on_sequences(nn.RNN(5, 6, nonlinearity="relu")),
        "packed": on_sequences(Packed(nn.GRU(5, 6, bidirectional=True))),
        "unrolled": Case(nn.RNN(5, 6, bidirectional=True), torch.randn(2, 3, 5)),
        "cell": Case(nn.GRUCell(5, 6), torch.randn(3, 5), torch.randn(3, 6)),
    }
)


class Encoder(nn.Module):
    def __init__(self, **options):
        super().__init__()
        layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True, **options)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=not options)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x, padding):
        attended = self.attention(x, x, x, key_padding_mask=padding)
        return self.encoder(x), self.encoder(x, src_key_padding_mask=padding), attended


def padded(*lengths):
    return torch.randn(len(lengths), 6, 8), torch.arange(6) >= torch.tensor(lengths)[:, None]


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize(
    ("script", "options"),
    [(False, {}), (True, {}), (False, {"norm_first": True, "activation": "gelu"})],
)
def test_transformer_encoder(script, options):
    x, padding = padded(4, 1, 5)
    # A scripted encoder takes another path where the padding does not come last.
    others = [(x, padding), (x, padding.flip(1))] if script else [(x, padding)]
    check(Encoder(**options), *padded(6, 2, 3), script=script, also=others)


@pytest.mark.parametrize(
    ("pattern", "program"),
    [
        ("dropout in training mode", F.dropout),
        ("contiguous", lambda x: (x.t()[::2] * 2).as_strided((2,), (1,))),
    ],
)
def test_refusals(pattern, program):
    refuses(pattern, program, torch.randn(3, 3))


def test_bad_values_are_errors_at_run_time():
    def program(labels, counts):
        return F.one_hot(labels, 3), torch.repeat_interleave(counts)

    good = torch.tensor([0, 2])
    compiled = compile_program(program, good, good)
    with pytest.raises(Exception, match="out of range"):
        compiled(good + 1, good)
    with pytest.raises(Exception, match="must not be negative"):
        compiled(good, good - 1)


@pytest.mark.parametrize(
    ("pattern", "expression"),
    [
        ("does not have 1 operands", "torch.einsum('ij,jk', [x])"),
        ("cannot take 4 of 3 elements", "x.topk(4)"),
        ("cannot reflect 3 elements of 3", "torch.ops.aten.reflection_pad1d(x, [3, 0])"),
        ("indices must be i64 or i32", "x.gather(0, x)"),
    ],
)
def test_what_pytorch_rejects_is_rejected(pattern, expression):
    program = torch.jit.CompilationUnit(f"def program(x):\n  return {expression}\n").program
    with pytest.raises(RuntimeError):
        program(torch.ones(3, 3))
    refuses(pattern, program, torch.ones(3, 3))
