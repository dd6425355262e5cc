"""Writes to state, inputs and loop-carried tensors happen in place, and can be taken back."""

import re
import time

import kiln
import pytest
import torch
from oracle import Case, as_tests, assert_matches, compile_program
from torch import nn
from toy import raises


def smooth(x):
    out = x.clone()
    for i in range(1, x.size(0)):
        out[i] = out[i - 1] * 0.9 + x[i]
    return out


def write_some(x):
    out = torch.zeros_like(x)
    for i in range(x.size(0)):
        if bool(x[i, 0] > 0):
            out[i] = x[i] + out[0]
    return out


def append_rows(x):
    rows = []
    for i in range(x.size(0)):
        rows.append(x[i].tanh())
    return torch.stack(rows)


def append_some(x):
    kept = x[:1]
    for i in range(x.size(0)):
        if bool(x[i, 0] > 0):
            kept = torch.cat([kept, x[i : i + 1] + kept[-1]])
    return kept


def write_elements(x):
    out = x.clone()
    for i in range(1, x.size(0)):
        for j in range(1, 4):
            out[i][j] = out[i - 1][j] * 0.5 + out[i][j - 1] * 0.25
    return out


def add_at_indices(x):
    out = torch.zeros_like(x)
    for i in range(x.size(0)):
        out.index_add_(0, (x[i, :3] > 0).long() * i, x[:3])
    return out


def swap_rows(x):
    out = x.clone()
    for i in range(1, x.size(0)):
        old = out[i].clone()
        out[i] = out[i - 1]
        out[i - 1] = old
    return out


def shift_overlapping(x):
    out = x.clone()
    for _ in range(x.size(0)):
        out[1:] = out[:-1] + 1
    return out


def keep_earlier(x):
    out, earlier = x.clone(), x
    for i in range(x.size(0)):
        earlier = out.clone()
        out[i] = out[i] * 2 + earlier[0]
    return out, earlier


def swap_tensors(x):
    a, b = x.clone(), x * 2
    for i in range(x.size(0)):
        c = a.clone()
        c[i] = b[i] + 1
        a, b = b, c
    return a, b


def read_after_write(x):
    out, total = x.clone(), x[0]
    for i in range(x.size(0)):
        doubled = out * 2
        out[i] = x[0]
        total = total + (doubled + out).sum(0) * 0.01
    return out, total


def write_input(x):
    for i in range(1, x.size(0)):
        x[i] += x[i - 1] * 0.5
    return x.sum(0)


LINEAR = [smooth, write_some, append_rows, append_some, write_elements, add_at_indices, swap_rows]
LINEAR += [write_input]
LOOPS = {
    program.__name__: Case(
        program, torch.randn(7, 8), script=True, shapes=["n,8"], also=[(torch.randn(90, 8),)]
    )
    for program in [*LINEAR, shift_overlapping, keep_earlier, swap_tensors, read_after_write]
}
test_loops = as_tests(LOOPS)
test_loops_on_cuda = as_tests(LOOPS, flags=["--target=cuda-sim"])


def seconds(call, *inputs):
    times = []
    for _ in range(7):
        start = time.thread_time()
        call(*inputs)
        times.append(time.thread_time() - start)
    return min(times)


def on_one_thread(compiled):
    return kiln.load(compiled.path, threads=1)


@pytest.mark.parametrize("program", LINEAR)
def test_a_loop_costs_what_it_writes(program):
    compiled = compile_program(program, torch.randn(9, 64), script=True, shapes=["n,64"])
    short, long = (seconds(on_one_thread(compiled), torch.randn(n, 64)) for n in (300, 6000))
    assert long < 60 * short


class Cache(nn.Module):
    """Looks something up after it has written, so that a call can fail then."""

    def __init__(self, write, rows):
        super().__init__()
        self.write = write
        self.register_buffer("rows", torch.randn(2, rows, 16))

    def forward(self, x, at, look):
        self.write(self.rows, x, at)
        return self.rows[:, look]


def _put(rows, x, at):
    rows[:, at] = x


def _put_twice(rows, x, at):
    rows[:, at] = x
    rows[:, at - 1] += rows[:, at]


def _put_in_view(rows, x, at):
    rows[1][at] = x[0]


def _put_slice(rows, x, at):
    rows[:, 3:7:2, 4:] = x[..., 4:]


WRITES = {
    "index_put": _put,
    "twice": _put_twice,
    "in a view": _put_in_view,
    "slice": _put_slice,
    "index_copy": lambda rows, x, at: rows.index_copy_(1, at, x),
    "index_add": lambda rows, x, at: rows.index_add_(1, at, x),
    "scatter": lambda rows, x, at: rows.scatter_(1, at[None, :, None].expand_as(x), x),
}


def compiled_cache(write, rows):
    module = Cache(WRITES[write], rows)
    inputs = torch.randn(2, 2, 16), torch.tensor([5, 2]), torch.arange(8)
    return module, on_one_thread(compile_program(module, *inputs)), inputs


@pytest.mark.parametrize("write", WRITES)
def test_a_failed_call_takes_its_writes_back(write):
    module, fast, (x, at, look) = compiled_cache(write, 64)
    for step in range(3):
        with raises("out of range"):
            fast(x * 7, at - 1, look + 60)
        assert_matches(fast(x + step, at + step, look), module(x + step, at + step, look))


@pytest.mark.parametrize("write", WRITES)
def test_a_write_to_state_costs_what_it_writes(write):
    small, large = (seconds(f, *x) for _, f, x in (compiled_cache(write, n) for n in (64, 64000)))
    assert large < 3 * small


def test_a_failed_call_leaves_its_input():
    def program(cache, at, look):
        cache[at] = 1.0
        return cache[look]

    cache, at = torch.zeros(9, 4), torch.tensor([1, -1])
    fast = compile_program(program, cache, at, at)
    with raises("out of range"):
        fast(cache, at, at * 20)
    assert not cache.any()
    assert fast(cache, at, at).all()
    assert cache.sum() == 8


def test_a_cache_that_is_returned_longer_is_copied_once():
    def step(query, cache, new):
        cache = torch.cat([cache, new], 2)
        keys = cache.repeat_interleave(3, 1)
        return nn.functional.scaled_dot_product_attention(query, keys, keys), cache

    inputs = torch.randn(1, 6, 1, 16), torch.randn(1, 2, 999, 16), torch.randn(1, 2, 1, 16)
    text = compile_program(step, *inputs, flags=["--emit=exec"]).path.read_text()
    assert len(re.findall(r"exec.dispatch .*-> .*x1000x", text)) == 1
