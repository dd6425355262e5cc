"""Forming regions reorders a graph, which must still compute what PyTorch does."""

import random

import pytest
from conftest import BUILD
from oracle import check_all
from random_programs import generate

PLUGIN = ["--plugin", BUILD / "lib/libKilnChipPlugin.so"]
OPS = """
    add sub mul div max min neg abs tanh exp select lt eq constant iota size cast reshape permute
    broadcast slice window concat insert gather scatter reduce scan argsort softmax matmul conv
""".split()


@pytest.mark.parametrize("seed", range(2))
def test_regions_that_are_declined_leave_the_results_as_they_were(seed, monkeypatch):
    choice = random.Random(seed)
    monkeypatch.setenv("CHIP_TAKES", ",".join(choice.sample(OPS, 18)))
    monkeypatch.setenv("SPARE_TAKES", ",".join(choice.sample(OPS, 12)))
    monkeypatch.setenv("CHIP_DOES", "decline")
    sizes = [{"n": 5, "m": 18}, {"n": 1, "m": 3}]
    seeds = range(10 * seed, 10 * seed + 10)
    check_all({each: generate(each, sizes).case() for each in seeds}, flags=PLUGIN)
