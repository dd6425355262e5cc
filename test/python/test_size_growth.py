"""Deep models with named sizes compile in little time and memory."""

import itertools
import json

import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from limits import check_within
from oracle import Case, check_all, compile_program, run_tool
from torch import nn

SECONDS = 20


class Repeat(nn.Module):
    def __init__(self, step, depth):
        super().__init__()
        self.step = step
        self.convs = nn.ModuleList(nn.Conv1d(4, 4, 3) for _ in range(depth))

    def forward(self, x):
        for conv in self.convs:
            x = self.step(conv, x)
        return x


def crop_to(x, like):
    excess = x.size(2) - like.size(2)
    return x[:, :, excess // 2 : excess // 2 + like.size(2)]


def u_block(conv, x):
    coarse = F.interpolate(conv(F.max_pool1d(x, 2)).tanh(), scale_factor=2.0)
    return coarse + crop_to(x, coarse)


def signals(*lengths):
    return [(torch.randn(1 + i, 4, length),) for i, length in enumerate(lengths)]


def repeated(step, depth, *lengths):
    first, *others = signals(*lengths)
    return Case(Repeat(step, depth), *first, shapes=["batch,4,time"], also=others)


def output_shape(compiled):
    description = json.loads(run_tool("kiln-run", compiled.path, "--describe").stdout)
    return description["methods"][0]["outputs"][0]["shape"]


@pytest.mark.parametrize(
    ("step", "lengths", "length"),
    [
        (lambda conv, x: conv(x).tanh() + x[:, :, 1:-1], (90, 61), "time - 60"),
        (lambda conv, x: x[:, :, 1:-1] + conv(x).tanh(), (90, 61), "time - 60"),
        (lambda _, x: x[:, :, 1:-1], (90, 60, 7, 0), "max(0, time - 60)"),
        (lambda _, x: x[:, :, 1:] + x[:, :, :-1] / 2, (90, 30, 1), "max(0, time - 30)"),
        (lambda _, x: torch.cat([x[:, :, 2:], x[:, :, :2]], 2), (9, 1, 0), "time"),
    ],
    ids=["residual", "residual-cropped-first", "slices", "neighbours", "rotations"],
)
def test_sizes_stay_simple(step, lengths, length):
    compiled = check_within(SECONDS, repeated(step, 30, *lengths))
    assert output_shape(compiled) == ["batch", 4, length]


def test_strides_multiply_past_64_bits():
    check_within(SECONDS, repeated(lambda _, x: x[:, :, ::2] + 1, 100, 90, 1, 0))


def test_pooling_and_upsampling_with_crops():
    check_within(SECONDS, repeated(u_block, 25, 200, 131))


@pytest.mark.parametrize(
    "program",
    [lambda *terms: sum(terms), lambda *terms: torch.stack(torch.broadcast_tensors(*terms))],
    ids=["one-by-one", "all-at-once"],
)
def test_broadcasts_of_many_names(program):
    count = 30
    rows = [[5] * count, [1] * (count - 1) + [7], [3, 1] * (count // 2), [1, 0] * (count // 2)]
    first, *others = ([torch.randn(n, 8) for n in each] for each in rows)
    shapes = [f"rows{i},8" for i in range(count)]
    check_within(SECONDS, Case(program, *first, shapes=shapes, also=others))


def test_a_chain_of_shuffles():
    def shuffle(x):
        for i in range(60):
            x = x.reshape((6, 10, 14)[i % 3], -1).t().reshape(-1)
        return x

    check_within(SECONDS, Case(shuffle, torch.randn(210)))
    check_within(SECONDS, Case(shuffle, torch.randn(210), shapes=["n"], also=[(torch.randn(630),)]))


def test_slices_at_every_length():
    bounds = [None, -3, -1, 0, 2, 4]

    def slices(x):
        return [x[start:end][1::2] for start, end in itertools.product(bounds, bounds)]

    def by_a_size(x):
        n = x.size(0)
        return x[n - 3 :], x[: n - 3], x[n // 2 : 2 * n - 5], x[: 2**63 - 1]

    def after_a_check(x):
        y = F.pad(x, [2, 2]).unfold(0, 4, 1).sum(1)
        return y[1:-1], y[: x.size(0) - 1], y[: y.size(0) - 3], y[-2:]

    def writes(x):
        x[2:-1] = 1
        x[: x.size(0) - 4] += 2
        return x[3:].clone()

    first, *others = [(torch.randn(n),) for n in (6, 0, 1, 2, 3, 4, 5, 9)]
    programs = (slices, by_a_size, after_a_check, writes)
    check_all({f.__name__: Case(f, *first, shapes=["n"], also=others) for f in programs})


def test_either_of_two_related_sizes_may_be_one():
    first, *others = [(torch.randn(n),) for n in (7, 2, 1)]
    check_all({"sum": Case(lambda x: x[-1:] + x[::2], *first, shapes=["n"], also=others)})


def test_declared_bounds_simplify_a_slice():
    x = torch.randn(9)
    compiled = compile_program(lambda x: x[2:-1], x, shapes=["n"], flags=["--dim=n=3..20"])
    assert output_shape(compiled) == ["n - 3"]


@pytest.mark.parametrize(
    ("part", "shape", "lengths"),
    [
        ("encoder", "1,1,time", (4000, 2561, 5119)),
        ("encoder", None, (4000,)),
        ("decoder", "1,16,time", (12, 8, 19)),
    ],
    ids=["encoder", "encoder-fixed", "decoder"],
)
def test_encodec(part, shape, lengths):
    """It keeps its paddings in buffers, so each length depends on data."""
    config = hf.EncodecConfig(num_filters=4, hidden_size=16, codebook_size=16)
    model = getattr(hf.EncodecModel(config), part)
    channels = 1 if part == "encoder" else config.hidden_size
    first, *others = [(torch.randn(1, channels, length),) for length in lengths]
    check_within(30, Case(model, *first, shapes=[shape], also=others))
