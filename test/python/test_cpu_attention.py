"""Attention that leaves out hidden keys, takes long sequences in blocks, and decodes."""

import time

import kiln
import pytest
import torch
from oracle import Case, as_tests, compile_program
from torch.nn.functional import scaled_dot_product_attention as attend

torch.manual_seed(0)


def operands(queries, keys, heads=2, shared=2, depth=16, dtype=torch.float32):
    key, value = (torch.randn(2, shared, keys, depth).to(dtype) for _ in range(2))
    return torch.randn(2, heads, queries, depth), key, value


def masks(queries, keys):
    ahead = torch.arange(keys) - torch.arange(keys - queries, keys)[:, None]
    lengths = torch.tensor([keys // 3, keys]).view(2, 1, 1, 1)
    blind = ahead <= 0
    blind[queries // 2] = False
    return {
        "causal": ahead <= 0,
        "sliding": (ahead <= 0) & (ahead > -70),
        "padded": torch.arange(keys) < lengths,
        "padded in front": torch.arange(keys).flip(0) < lengths,
        "a query that sees nothing": blind,
        "by head": torch.arange(keys) < torch.tensor([keys // 4, keys // 2]).view(2, 1, 1),
    }


def by_hand(q, k, v, mask):
    """As `transformers` has it: a query that sees nothing weighs all keys alike."""
    bias = torch.where(mask, 0.0, torch.finfo(torch.float32).min)
    return (q @ k.transpose(-1, -2) * 0.25 + bias).softmax(-1) @ v


def grouped(q, k, v, mask):
    return attend(q, k.float(), v.float(), mask, enable_gqa=True)


def causal(q, k, v):
    return attend(q, k, v, is_causal=True)


MASKED = {
    f"{program.__name__}, {queries}, {name}": Case(program, *operands(queries, 301), mask)
    for program in (attend, by_hand)
    for queries in (1, 3, 290)
    for name, mask in masks(queries, 301).items()
}
LONG = {
    "plain": Case(attend, *operands(20, 2100, depth=128)),
    "causal": Case(causal, *operands(1500, 1500, 1, 1, depth=128)),
    **{name: Case(by_hand, *operands(9, 2100, depth=128), m) for name, m in masks(9, 2100).items()},
}
GROUPED = {
    f"{heads} heads of {depth}, {dtype}": Case(
        grouped, *operands(2, 333, heads, 2, depth, dtype), masks(2, 333)["padded"]
    )
    for heads, depth, dtype in [
        (6, 64, torch.float16),
        (16, 80, torch.bfloat16),
        (40, 12, torch.float32),
        (4, 7, torch.float32),
    ]
}
NAMED = {
    "either way": Case(
        grouped,
        *operands(5, 9, 6),
        masks(5, 9)["causal"],
        shapes=["2,6,n,16", "2,2,m,16", "2,2,m,16", "n,m"],
        also=[
            (*operands(n, m, 6), masks(n, m)["sliding"])
            for n, m in [(1, 1), (1, 700), (200, 700), (2, 6000), (1, 6000)]
        ],
    )
}
test_masked = as_tests(MASKED)
test_long = as_tests(LONG | GROUPED)
test_named = as_tests(NAMED)
test_narrow_vectors = as_tests(LONG | GROUPED | NAMED, flags=["--cpu=x86-64-v2"])


@pytest.mark.parametrize("queries", [1, 64])
def test_hidden_keys_cost_little(queries):
    tensors = operands(queries, 8192, depth=64)
    everything, start = torch.ones(1, 8192, dtype=torch.bool), (torch.arange(8192) < 256)[None]
    fast = kiln.load(compile_program(attend, *tensors, start).path, threads=1)

    def seconds(mask):
        began = time.thread_time()
        fast(*tensors, mask)
        return time.thread_time() - began

    assert min(seconds(start) for _ in range(9)) < min(seconds(everything) for _ in range(9)) / 3
