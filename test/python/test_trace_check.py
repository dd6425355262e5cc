"""kiln.compile checks a trace against the Python that it was recorded from."""

import time
import warnings

import kiln
import pytest
import torch
import transformers
from oracle import assert_matches
from torch import nn
from toy import raises

X = torch.linspace(1, 2, 8)


def compile_quietly(*arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fast = kiln.compile(*arguments, **options)
    assert [str(each.message) for each in caught if each.category is UserWarning] == []
    return fast


def branching(condition, factor=2):
    return lambda x: x * factor if condition(*x.shape) else x * 1


@pytest.mark.parametrize(
    ("condition", "found"),
    [
        (lambda n: n > 4096, 4097),
        (lambda n: n == 1, 1),
        (lambda n: 700 < n < 703, 701),
        (lambda n: (n > 700) & (n < 703), 701),
        (lambda n: n * n == 777**2, 777),
        (lambda n: n % 997 == 500, 500),
        (lambda n: n > 300 and n % 64 == 0, 320),
        (lambda n: int(n) == 31337, 31337),
    ],
)
def test_a_branch_anywhere_in_the_bounds(condition, found):
    with raises(rf"at n={found}: output0 has other values \(see test_trace_check.py:\d+\)"):
        kiln.compile(branching(condition), X, input="x:n", dim={"n": (1, 100_000)})


@pytest.mark.parametrize(
    ("condition", "found"),
    [
        (lambda h, w: h * w > 60_000, "h=250, w=250"),
        (lambda h, w: h == 77 and w == 133, "h=77, w=133"),
        (lambda h, w: h == w + 50, "h=53, w=3"),
    ],
)
def test_a_branch_on_several_sizes(condition, found):
    bounds = {"h": (1, 250), "w": (1, 250)}
    with raises(f"at {found}"):
        kiln.compile(branching(condition), torch.ones(2, 3), input="x:h,w", dim=bounds)


def test_a_branch_on_a_length_after_pooling_with_zeros_for_an_example():
    def program(x):
        y = nn.functional.avg_pool1d(x, 4)
        return y * 2 if len(y[0]) in range(50, 60) else y

    with raises(r"at n=2[0-3]\d"):
        kiln.compile(program, torch.zeros(1, 8), input="x:1,n", dim={"n": (4, 400)})


def test_a_number_of_chunks_with_no_bound():
    with raises("the trace fails with"):
        kiln.compile(lambda x: torch.cat([c - c.mean() for c in x.split(256)]), X, input="x:n")


def test_a_size_that_python_holds_as_a_number():
    def program(x):
        return x * (len(x) > 0)

    compile_quietly(program, X, input="x:n", dim={"n": (1, 50)})
    with pytest.warns(UserWarning, match=r"check.py:\d+ takes a number that depends on n"):
        kiln.compile(program, X, input="x:n")


@pytest.mark.parametrize("precision", ["original", "bf16"])
def test_a_slight_branch(precision):
    def program(x):
        return branching(lambda n: n > 40, 1.0002)(x).masked_fill(x == 1, -1e9)

    with raises("at n=41"):
        kiln.compile(program, X, input="x:n", precision=precision)


def test_a_branch_as_slight_as_rounding_gets_a_warning():
    with pytest.warns(UserWarning, match="output0 differs from the module's at n=41"):
        kiln.compile(branching(lambda n: n > 40, 1.00002), X, input="x:n")


def test_a_branch_that_changes_nothing_or_is_out_of_bounds():
    def program(x):
        total = x.sum() if x.size(0) < 50 else sum(part.sum() for part in x.split(7))
        return total * (0 if x.size(0) > 200 or x.size(0) == 0 else 1)

    compile_quietly(program, X, input="x:n", dim={"n": ("", 200)})
    with raises("at n=0"):
        kiln.compile(lambda x: x.sum() + bool(x.size(0)), X, input="x:n", dim={"n": (0, 9)})


def test_sizes_that_the_module_rejects_are_passed_over():
    def program(x):
        assert x.size(0) <= 500
        rows = x.view(-1, 8)
        return rows * 2 if x.size(0) > 99 else rows

    compile_quietly(program, X, input="x:n", dim={"n": (1, 99)})
    with raises("at n=104"):
        kiln.compile(program, X, input="x:n", dim={"n": (1, 1000)})


@pytest.mark.parametrize("positions", [False, True])
def test_phi3s_long_rope(positions):
    factors = {"short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    config = transformers.Phi3Config(
        vocab_size=50,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        pad_token_id=0,
        max_position_embeddings=1024,
        original_max_position_embeddings=128,
        rope_parameters={"rope_type": "longrope", "rope_theta": 1e4, **factors},
    )
    model = transformers.Phi3Model(config).eval()
    tensors = {"input_ids": torch.randint(50, (1, 8)), "attention_mask": torch.ones(1, 8).long()}
    tensors |= {"position_ids": torch.arange(8)[None]} if positions else {}
    names = [f"{name}:1,seq" for name in tensors]
    frequencies = model.rotary_emb.inv_freq
    with raises("at seq=129"), warnings.catch_warnings(action="ignore"):
        kiln.compile(model, tensors | {"use_cache": False}, input=names, dim={"seq": (1, 1024)})
    assert model.rotary_emb.inv_freq is frequencies


def test_a_step_whose_mask_covers_past_and_seq():
    def step(mask, cache, x):
        keys = torch.cat([cache, x])
        return (x @ keys.T + mask).softmax(-1) @ keys

    names = ["mask:seq,past+seq", "cache:past,4", "x:seq,4"]
    examples = torch.randn(3, 8), torch.randn(5, 4), torch.randn(3, 4)
    fast = compile_quietly(step, examples, input=names, dim={"past": (0, 64), "seq": (1, 16)})
    others = torch.randn(1, 41), torch.randn(40, 4), torch.randn(1, 4)
    assert_matches(fast(*others), step(*others))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_quantization_is_not_blamed_on_a_size():
    layers = nn.Sequential(*(nn.Linear(64, 64) for _ in range(12))).eval()
    with warnings.catch_warnings(action="ignore"):
        model = torch.ao.quantization.quantize_dynamic(layers)
    options = {"input": "input:n,64", "dim": {"n": (1, 2000)}}
    compile_quietly(model, torch.randn(4, 64), **options)
    with raises("at n=31"):
        kiln.compile(
            lambda input: model(input) * (1.001 if input.size(0) > 30 else 1),
            torch.randn(4, 64),
            **options,
        )


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x + self.calls


class Running(nn.Module):
    def __init__(self):
        super().__init__()
        self.counter = torch.jit.script(Counter())
        self.register_buffer("total", torch.ones(()))

    def forward(self, x):
        y = self.counter(x * self.total)
        self.total.add_(x.sum() if x.size(0) < 20 else x.mean())
        return y


def test_a_model_with_state_is_checked_and_left_as_it_was():
    module = Running()
    with raises("at n=20: the state 'total' has other values"):
        kiln.compile(module, X, input="x:n")
    fast = compile_quietly(module, X, input="x:n", dim={"n": (1, 19)})
    assert (module.total, module.counter.calls) == (1, 0)
    for x in (X, X[:3]):
        assert_matches(fast(x), module(x))


def test_a_branch_that_only_writes_to_an_input():
    def program(x, y):
        y.add_(2 if x.size(0) > 30 else 1)
        return x * 2

    with raises("at n=31: input 'y' has other values"):
        kiln.compile(program, (X, X), input="x:n")


def test_what_takes_too_long_is_named(monkeypatch):
    def program(x):
        if not torch.jit.is_tracing():
            time.sleep(len(x) / 1000)
        return x * 2 if x.size(0) > 50_000 else x * 1

    monkeypatch.setattr("kiln._size_search.SECONDS", 1.0)
    message = r"in a few seconds at n=50001, where test_trace_check.py:\d+ .*; n=90000"
    with pytest.warns(UserWarning, match=message):
        kiln.compile(program, X, input="x:n", dim={"n": (1, 90_000)})


@torch.inference_mode()
def test_a_returned_size_in_inference_mode():
    layer = nn.Linear(1, 2)
    compile_quietly(lambda x: (layer(x), x.size(0) / 2), X[:, None], input="x:n,1")


def test_a_write_that_the_trace_lost():
    def program(x):
        y = x + 1
        y.data.mul_(2)
        return y

    with pytest.warns(UserWarning, match="does not repeat the call that it recorded: output0"):
        kiln.compile(program, X)


def test_check_inputs_replace_the_search():
    program, options = branching(lambda n: n > 40), {"input": "x:n"}
    compile_quietly(program, X, check_inputs=[], **options)
    compile_quietly(program, X, check_inputs=[(X[:3],), {"x": X.numpy()}], **options)
    with raises(r"at check_inputs\[1\]: output0 has other values"):
        kiln.compile(program, X, check_inputs=[X, (torch.ones(41),)], **options)
    with raises(r"at check_inputs\[0\]"):
        kiln.compile(lambda x: x * 2 if x.sum() > 0 else x * 1, X, check_inputs=[(-X,)])


@pytest.mark.parametrize(
    ("check_inputs", "message"),
    [
        (X, "check_inputs must be a list"),
        ((X, 2), r"check_inputs\[0\] has \['x'\], but example_inputs has \['times=2', 'x'\]"),
        ([(X, 3)], "times=3"),
        ([(X[:3], 2)], r"the module itself fails on check_inputs\[0\]: RuntimeError"),
    ],
)
def test_bad_check_inputs(check_inputs, message):
    with raises(message):
        kiln.compile(lambda x, times: x.view(2, 4) * times, (X, 2), check_inputs=check_inputs)


def test_torchscript_has_nothing_to_be_checked_against():
    with pytest.warns(UserWarning, match="check_inputs is not used"):
        kiln.compile(torch.jit.script(nn.ReLU()), X, check_inputs=[(X,)])
