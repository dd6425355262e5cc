"""Random operators: their distributions, and what a seed promises."""

import functools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import kiln
import numpy as np
import pytest
import torch
from exporting import both_forms, compile_file, export
from oracle import compile_program, refuses, run_tool
from safetensors.torch import load_file, save_file
from torch import nn
from torch.export import Dim
from torch.nn.functional import gumbel_softmax

pytestmark = pytest.mark.usefixtures("no_grad")

COUNT = 40_000
WEIGHTS = torch.tensor([0, 3, 0.01, 1, 0, 6, 0])

# Each takes a vector of ones.
DRAWS = {
    "rand": lambda x: torch.rand(x.shape),
    "rand f64": lambda x: torch.rand_like(x, dtype=torch.float64),
    "rand bf16": lambda x: torch.rand_like(x, dtype=torch.bfloat16),
    "randn": lambda x: torch.randn(x.shape),
    "randn f64": lambda x: torch.randn_like(x.double()),
    "two draws": lambda x: torch.rand_like(x) - torch.rand_like(x),
    "neighbours": lambda x: torch.randn(x.size(0), 2).prod(1),
    "uniform": lambda x: x.half().uniform_(-2, 5),
    "normal": lambda x: x.clone().normal_(3, 0.5) + torch.normal(1.0, 2.0, x.shape),
    "normal of tensors": lambda x: torch.normal(x, x * 2) + torch.normal(x, 3) * torch.normal(0, x),
    "log normal": lambda x: x.clone().log_normal_(0.5, 0.7),
    "exponential": lambda x: x.clone().exponential_(2.5),
    "cauchy": lambda x: x.clone().cauchy_(1, 3),
    "geometric": lambda x: x.long().geometric_(0.2),
    "bernoulli": lambda x: (x * 0.3).bernoulli() + 2 * x.bernoulli(0.9),
    "bernoulli in place": lambda x: x.bool().bernoulli_(x / 8) | x.bool().bernoulli_(0.0),
    "randint": lambda x: torch.randint(-3, 4, x.shape) * torch.randint_like(x.int(), 3),
    "randint wide": lambda x: torch.randint(-(2**63), 2**63 - 1, x.shape),
    "random": lambda x: x.char().random_() + x.char().random_(-99, -90) + x.char().random_(5),
    "random i64": lambda x: x.long().random_(),
    "randperm": lambda x: (torch.randperm(x.size(0)) - x.cumsum(0)).abs(),
    "multinomial": lambda x: torch.multinomial(x[:, None] * WEIGHTS, 1),
    "replacing": lambda x: torch.multinomial(x[:, None] * WEIGHTS, 2, True).diff(),
    "not replacing": lambda x: torch.multinomial(x[:, None] * WEIGHTS, 3)[:, 1:].diff(),
    "gumbel": lambda x: gumbel_softmax(x[:, None] * WEIGHTS / 4, hard=True).argmax(1),
    "poisson small": lambda x: torch.poisson(x * 9.5),
    "poisson large": lambda x: torch.poisson(x * 10) + torch.poisson(x * 0),
    "gamma": lambda x: torch._standard_gamma(x * 0.3),
    "beta": lambda x: torch._sample_dirichlet(torch.stack([x * 2, x * 5], 1))[:, 0],
    "into a view": lambda x: (y := torch.stack([x, x]), y[1].normal_())[0].sum(0),
}


def draw_all(x):
    return [draw(x) for draw in DRAWS.values()]


def seeded(compiled, *inputs, seed=0):
    compiled.model.manual_seed(seed)
    return compiled(*inputs)


def assert_same_distribution(ours, theirs):
    """Kolmogorov and Smirnov's test, which by chance fails once in a million."""
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    samples = [x.flatten().double().sort().values for x in (ours, theirs)]
    below = [torch.searchsorted(x, torch.cat(samples), right=True) for x in samples]
    assert (below[0] - below[1]).abs().max() < 3.8 * math.sqrt(ours.numel())


@functools.cache
def all_drawn():
    compiled, x = compile_program(draw_all, torch.ones(3), shapes=["n"]), torch.ones(COUNT)
    assert all(each.numel() == 0 for each in compiled(x[:0]))
    return dict(zip(DRAWS, seeded(compiled, x), strict=True))


@pytest.mark.parametrize("name", DRAWS)
def test_distribution(name):
    assert_same_distribution(all_drawn()[name], DRAWS[name](torch.ones(COUNT)))


def test_what_cannot_be_drawn_is_not():
    drawn = all_drawn()
    assert drawn["multinomial"].unique().tolist() == [1, 2, 3, 5]
    assert drawn["not replacing"].all()
    assert drawn["rand bf16"].max() < 1 and drawn["uniform"].max() < 5


@both_forms
def test_exports(core):
    names = ["two draws", "normal", "exponential", "bernoulli", "randint", "gumbel", "replacing"]

    def program(x):
        return [DRAWS[name](x) for name in names]

    x = torch.ones(COUNT)
    compiled = compile_file(export(program, x[:3], sizes=({0: Dim.DYNAMIC},), core=core))
    for ours, theirs in zip(seeded(compiled, x), program(x), strict=True):
        assert_same_distribution(ours, theirs)


def threefry(key, counter):
    keys = np.uint32([*key, key[0] ^ key[1] ^ 0x1BD11BDA])
    x0, x1 = (np.uint32(x) + k for x, k in zip(counter, keys, strict=False))
    for step in range(1, 21):
        turn = (13, 15, 26, 6, 17, 29, 16, 24)[(step - 1) % 8]
        x0 = x0 + x1
        x1 = (x1 << turn | x1 >> 32 - turn) ^ x0
        if step % 4 == 0:
            x0, x1 = x0 + keys[step // 4 % 3], x1 + keys[(step // 4 + 1) % 3] + step // 4
    return x0, x1


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_the_bits_are_those_of_threefry(target):
    # Published values, of the cipher and of SplitMix64 with a seed of 0.
    known = threefry([0x13198A2E, 0x03707344], [[0x243F6A88], [0x85A308D3]])
    assert np.concatenate(known).tolist() == [0xC4923A9C, 0x483DF7A0]
    keys = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
    x = torch.ones(1001)
    compiled = compile_program(lambda x: torch.rand_like(x), x, flags=[f"--target={target}"])
    compiled.model.manual_seed(0)
    for key in keys:
        words, _ = threefry([key % 2**32, key >> 32], [np.arange(1001), [0]])
        assert (compiled(x) * 2**24).tolist() == (words >> 8).tolist()


def noise(x):
    return torch.randn(x.size(0), 300) + torch.randperm(300)


def test_a_seed_gives_the_same_numbers_everywhere(tmp_path):
    x = torch.ones(500)
    compiled = compile_program(noise, x)
    first, second = seeded(compiled, x, seed=-1), compiled(x)
    assert not first.equal(second) and not first.equal(seeded(compiled, x, seed=2))
    save_file({"in0": x}, tmp_path / "in")
    for threads in (1, 3):
        fast = kiln.load(compiled.path, threads)
        fast.manual_seed(2**64 - 1)
        assert fast(x).equal(first)
        fast.reset_state()
        assert fast(x).equal(second)
        files = f"--inputs={tmp_path}/in", f"--outputs={tmp_path}/out"
        run_tool("kiln-run", compiled.path, *files, f"--threads={threads}", f"--seed={2**64 - 1}")
        assert load_file(tmp_path / "out")["output0"].equal(first)

    unseeded = [pickle.loads(pickle.dumps(fast))(x) for _ in range(2)]
    for _ in range(2):
        run_tool("kiln-run", compiled.path, *files)
        unseeded.append(load_file(tmp_path / "out")["output0"].clone())
    with ThreadPoolExecutor(4) as pool:
        assert len({float(y.sum()) for y in [*unseeded, *pool.map(fast, [x] * 8)]}) == 12
    assert (fast.describe()["random"], fast.describe()["state"]) == (True, [])
    assert "--seed takes a number" in run_tool("kiln-run", "a", "--seed=-1", status=2).stderr
    with pytest.raises(kiln.Error, match="64 bits"):
        fast.manual_seed(2**64)


def wander(x, steps: int):
    rows = [torch.rand(4)]
    for step in range(steps):
        rows.append(torch.rand(4))
        if x[step % 2] > 0:
            rows.append(torch.rand(4))
    for _ in range(300):
        rows.append(torch.rand(4))
    return torch.stack(rows)


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_each_iteration_draws_anew(target):
    x = torch.tensor([1, 0])
    fast = kiln.compile(torch.jit.script(wander), (x, 1), target=target)
    assert len(torch.cat([fast(x, 6), fast(x, 6)]).unique(dim=0)) == 2 * 310


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(64, 64)
        self.register_buffer("total", torch.zeros(64))

    def forward(self, x):
        y = self.linear(x)
        return y + torch.randn_like(y) if self.training else y


def test_a_draw_that_cannot_be_reached_costs_nothing():
    assert not compile_program(Noisy(), torch.ones(2, 64), script=True).model.describe()["random"]


def test_verify_compares_what_is_not_random():
    class Mixed(Noisy):
        def forward(self, x):
            earlier = self.total * 1
            self.total += torch.rand(64)
            y = self.linear(x)
            return y, y + torch.randn_like(y), y[torch.rand(y.shape) < 0.5], earlier

    for route in ("trace", "export"):
        x = torch.ones(2, 64)
        if route == "trace":
            log = compile_program(Mixed(), x, shapes=["n,64"], flags=["--verify"]).log
        else:
            log = compile_file(export(Mixed(), x), "--verify").log
        (warning,) = (line for line in log.splitlines() if "warning" in line)
        assert "cannot equal PyTorch's" in warning
        assert [f"output{i}" in warning for i in range(4)] == [False, True, True, True]


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_precision_leaves_the_numbers_alone(precision):
    model = Noisy().eval()

    def program(x):
        return model.linear(x), torch.rand_like(x), torch.randn_like(x), x.clone().exponential_()

    x, drawn = torch.ones(64, 64), []
    for options in ({}, {"precision": precision}):
        fast = kiln.compile(program, x, input=["x:n,64"], **options)
        fast.manual_seed(3)
        drawn.append(fast(x)[1:])
    torch.testing.assert_close(*drawn)


def test_bad_parameters_fail_the_call():
    def program(weights, chance, scale: float, end: int):
        drawn = weights.multinomial(2), chance.bernoulli(), torch.randint(end, [2])
        return drawn, torch.normal(chance, scale)

    good = {"weights": torch.ones(2), "chance": torch.ones(1), "scale": 1.0, "end": 3}
    fast = kiln.compile(torch.jit.script(program), good, input=["weights:n"])
    for bad, message in [
        ({"weights": torch.zeros(2)}, "not all 0"),
        ({"weights": torch.tensor([2, -1.0])}, "not negative"),
        ({"weights": torch.tensor([1, torch.nan])}, "finite"),
        ({"weights": torch.ones(1)}, "2 samples from 1 categories"),
        ({"chance": torch.tensor([1.5])}, "from 0 to 1"),
        ({"scale": -1.0}, "standard deviation"),
        ({"end": 0}, "lower bound 0 must be below"),
    ]:
        with pytest.raises(kiln.Error, match=message):
            fast(**good | bad)


def own_generator(x):
    return torch.rand(2, generator=torch.Generator(seed=1))


def test_refusals():
    x = torch.ones(2)
    refuses(r"dropout in training mode; call \.eval", lambda x: torch.dropout(x, 0.5, True), x)
    refuses("no support for .*Generator", own_generator, x, script=True)
    refuses("cannot hold exactly", lambda x: torch.randint_like(x, 2**30), x)
    refuses(r"more than 2\^32", lambda x: torch.rand_like(x), x, shapes=[str(2**33)])
