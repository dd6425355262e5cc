"""Kernels that share a launch, long lines, packed sequences and transpositions."""

import time

import kiln
import pytest
import torch
from oracle import Case, as_tests, check, compile_program, run_tool
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils import rnn
from toy import raises

torch.manual_seed(0)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(40), nn.Linear(40, 200), nn.Linear(200, 40)

    def forward(self, x):
        return x + self.down(self.up(self.norm(x)).sigmoid())


class Dense(nn.Module):
    def __init__(self):
        super().__init__()
        self.squeeze, self.grow = nn.Conv2d(72, 32, 1), nn.Conv2d(32, 32, 3, padding=1)
        self.first = nn.Conv2d(3, 24, 1)

    def forward(self, x):
        x = self.first(x)
        return self.grow(self.squeeze(torch.cat([x, -x, x * x], 1).relu())).tanh()


class Lookup(nn.Module):
    """Both of its kernels can meet a bad index."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(9, 64), nn.Embedding(5, 16)
        self.linear = nn.Linear(64, 16)

    def forward(self, words, places):
        return self.linear(self.words(words)) + self.places(places)


def launches(compiled, tmp_path, *inputs):
    save_file({f"in{i}": x for i, x in enumerate(inputs)}, tmp_path / "in.safetensors")
    return run_tool(
        "kiln-run", compiled.path, "--inputs", tmp_path / "in.safetensors", "--profile"
    ).stdout


@pytest.mark.parametrize("cpu", ["native", "x86-64-v2"])
@pytest.mark.parametrize("precision", ["original", "bf16"])
def test_bands_of_rows(cpu, precision, tmp_path):
    x = torch.randn(7001, 40)
    compiled = check(Block(), x, flags=[f"--cpu={cpu}"], precision=precision)
    assert "+matmul" in launches(compiled, tmp_path, x)


def test_bands_with_named_sizes(tmp_path):
    x = torch.randn(2, 3, 50, 61)
    others = [(torch.randn(shape),) for shape in [(1, 3, 1, 1), (0, 3, 9, 9), (1, 3, 130, 7)]]
    compiled = check(Dense(), x, shapes=["n,3,h,w"], also=others)
    assert "+from_winograd" in launches(compiled, tmp_path, x)


def test_bands_name_the_kernel_that_met_bad_data(tmp_path):
    words, places = torch.randint(9, (6000,)), torch.randint(5, (6000,))
    compiled = check(Lookup(), words, places)
    assert "+matmul" in launches(compiled, tmp_path, words, places)
    with raises("size 9 .in words"):
        compiled(words + 1, places)
    with raises("size 5 .in places"):
        compiled(words, places + 1)


def test_a_profile_has_rates_with_named_sizes(tmp_path):
    x = torch.randn(300, 40)
    lines = launches(compile_program(Block(), x, shapes=["n,40"]), tmp_path, x).splitlines()
    milliseconds, _, _, rate, *_ = next(line for line in lines if "all matmuls" in line).split()
    assert float(milliseconds) * float(rate) * 1e6 == pytest.approx(4 * 300 * 40 * 200, rel=0.05)


def reductions(x):
    return x.sum(), x.amax(), x.amin(), (x * x).sum(), x.argmax(), (x > 0).all(), (x < 0).any()


def falling(count):
    return -1 - torch.arange(count)


test_long_lines = as_tests(
    {
        **{
            str(dtype): Case(reductions, (torch.rand(100_003) * 2 + 1).to(dtype))
            for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.uint8, torch.int16)
        },
        "negative": Case(reductions, falling(70_001)),
        "named": Case(reductions, -torch.rand(5), shapes=["n"], also=[(-torch.rand(300_007),)]),
        "rows": Case(lambda x: (x.mean(1), x.sum((0, 2))), torch.rand(3, 50_001, 1)),
        "scan": Case(lambda x: (x.cumsum(1), (x > 0).cumsum(1)), torch.randn(1, 100_003)),
        "scan of columns": Case(lambda x: x.cumsum(0), torch.randn(300, 203)),
    }
)


class Packed(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, lengths):
        return self.layer(rnn.pack_padded_sequence(x, lengths))[0].data


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_packed_sequence_costs_its_tokens(kind):
    x, full = torch.randn(100, 64, 32), torch.full((64,), 100)
    ragged = torch.tensor([100] + [2] * 63)
    compiled = check(Packed(kind(32, 64, 2, bidirectional=True)), x, ragged, also=[(x, full)])
    fast = kiln.load(compiled.path, threads=1)

    def seconds(lengths):
        began = time.thread_time()
        fast(x, lengths)
        return time.thread_time() - began

    assert min(seconds(ragged) for _ in range(5)) < min(seconds(full) for _ in range(5)) / 4


TRANSPOSITIONS = {
    **{
        str(dtype): Case(
            lambda x: x.permute(0, 3, 1, 2).contiguous(), (torch.randn(2, 9, 11, 70) * 9).to(dtype)
        )
        for dtype in (torch.float32, torch.float64, torch.float16, torch.bool, torch.int16)
    },
    "with a bias": Case(
        lambda x, b: (x.transpose(1, 2) + b).relu(), torch.randn(3, 5, 131), torch.randn(131, 1)
    ),
    "named": Case(
        lambda x: x.t().contiguous(),
        torch.randn(17, 33),
        shapes=["n,m"],
        also=[(torch.randn(1, 1),), (torch.randn(0, 5),), (torch.randn(130, 64),)],
    ),
    "few planes": Case(nn.Conv2d(3, 3, 5, padding=2, groups=3), torch.randn(2, 3, 19, 37)),
    "one plane": Case(nn.Conv1d(1, 1, 9, 2, 3, 2), torch.randn(2, 1, 99)),
}
test_transpositions = as_tests(TRANSPOSITIONS)
