"""Checkpoints as people have them: sharded, in other dtypes, under a prefix, with more or less."""

import copy
import pickle

import kiln
import numpy as np
import pytest
import torch
from oracle import assert_matches, run_tool
from safetensors.torch import save_file
from torch import nn
from toy import raises

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

IDS = torch.tensor([[1, 69, 7], [0, 7, 20]])


class Net(nn.Module):
    """Its table is too large for the artifact to keep beside the packed copy."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(70, 64)
        self.mix = nn.Linear(64, 64)
        self.norm = nn.BatchNorm1d(3)
        self.head = nn.Linear(64, 70, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("offset", torch.linspace(0, 1, 64), persistent=False)
        self.register_buffer("gain", torch.rand(70))
        self.norm.running_var.uniform_(0.5, 2)
        self.eval()

    def forward(self, ids):
        return self.head(self.norm(self.mix(self.embed(ids) + self.offset)) / 8) * self.gain


@pytest.fixture(scope="module")
def compiled():
    return kiln.compile(Net(), IDS)


@pytest.fixture
def fast(compiled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    compiled.save("old.kiln")
    return kiln.load("old.kiln")


def bind(*shards, flags=(), status=0):
    """What kiln-run says. It writes new.kiln."""
    for i, shard in enumerate(shards):
        save_file({name: value.clone() for name, value in shard.items()}, f"{i}.st")
    weights = [f"--weights={i}.st" for i in range(len(shards))]
    return run_tool(
        "kiln-run", "old.kiln", *weights, *flags, "--save=new.kiln", status=status
    ).stderr


def without(state, start):
    return {name: value for name, value in state.items() if not name.startswith(start)}


def test_shards(fast):
    other = Net()
    state = other.state_dict()
    first, second = without(state, ("mix", "head")), without(state, ("embed", "head", "norm"))
    said = bind(first, second, flags=["--strict"])
    assert "warning" not in said and "not persistent: 'offset'" in said
    assert_matches(kiln.load("new.kiln")(IDS), other(IDS))

    missing = "no value is given for 'mix.weight', 'mix.bias'"
    assert f"warning: {missing}; the old values stay" in bind(first)
    assert f"error: cannot bind '0.st': {missing}" in bind(first, flags=["--strict"], status=1)
    twice = bind(first, second | {"gain": -state["gain"]}, status=1)
    assert "'gain' is given twice, with different values" in twice


def test_strictness(fast):
    other, before = Net(), fast(IDS)
    state = other.state_dict()
    shard = without(state, "mix")
    with raises("no value is given for 'mix.weight', 'mix.bias'$"):
        fast.load_state_dict(shard, strict=True)
    assert_matches(fast(IDS), before)
    with pytest.warns(UserWarning, match="'mix.weight', 'mix.bias'; the old") as caught:
        fast.load_state_dict(shard)
    assert caught[0].filename == __file__
    assert fast.load_state_dict(shard, strict=False).missing_keys == ["mix.weight", "mix.bias"]
    # Neither a tied weight's other name nor a counter that only training reads is needed.
    lean = without(state, ("embed", "norm.num_batches"))
    assert fast.load_state_dict(lean, strict=True) == ([], [])
    assert_matches(fast(IDS), other(IDS))


def test_buffers_that_a_checkpoint_must_have(fast, compiled):
    with raises("given for 'norm.running_mean', 'norm.running_var'$"):
        fast.load_state_dict(dict(Net().named_parameters()), strict=True)
    # Only the original module tells `gain` from `offset`.
    with raises("given for 'gain'$"):
        pickle.loads(pickle.dumps(compiled)).load_state_dict(
            without(Net().state_dict(), "gain"), strict=True
        )


def test_a_buffer_is_expected_where_another_layer_has_saved_its_own():
    class Scale(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("factor", torch.rand(2))

        def forward(self, x):
            return x * self.factor

    fast = kiln.compile(torch.jit.script(nn.Sequential(Scale(), Scale())), torch.ones(2))
    with raises("given for '1.factor'$"):
        fast.load_state_dict({"0.factor": torch.ones(2)}, strict=True)


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float64, torch.float8_e4m3fn, torch.float8_e5m2]
)
def test_any_floating_dtype(fast, dtype):
    other = Net()
    state = {name: value.to(dtype) for name, value in other.state_dict().items()}
    state["head.weight"] = state["head.weight"].double()
    other.load_state_dict(state)
    assert "warning" not in bind(state)
    fast.load_state_dict(state, strict=True)
    for model in [fast, kiln.load("new.kiln")]:
        assert_matches(model(IDS), other(IDS))


def test_conversions_round_as_pytorch_does(tmp_path, monkeypatch):
    dtypes = [torch.float16, torch.bfloat16, torch.float32, torch.float64]

    class Holder(nn.Module):
        def __init__(self):
            super().__init__()
            self.held = nn.ParameterList(torch.zeros(1 << 16, dtype=dtype) for dtype in dtypes)

        def forward(self, index):
            return [values[index] for values in self.held]

    monkeypatch.chdir(tmp_path)
    index = torch.arange(1 << 16)
    kiln.compile(Holder(), index).save("old.kiln")
    sources = [index.short().view(dtype) for dtype in dtypes[:2]]
    sources += [index.byte().view(dtype) for dtype in (torch.float8_e4m3fn, torch.float8_e5m2)]
    # Every f16, and the ties and near ties between it and the next.
    sources += [sources[0].to(dtype) * (1 + 2**-11) for dtype in dtypes[2:]]
    for source in sources:
        overflows = source.double().isfinite() & source.half().isinf()
        source = source.double().masked_fill(overflows, 0).to(source.dtype)
        bind({f"held.{i}": source for i in range(4)})
        for got, dtype in zip(kiln.load("new.kiln")(index), dtypes, strict=True):
            torch.testing.assert_close(got, source.to(dtype), rtol=0, atol=0, equal_nan=True)
    assert "'held.0': element 65520 overflows f16" in bind({"held.0": index.float()}, status=1)
    assert "wrong dtype: expected f16" in bind({"held.0": index}, status=1)


@pytest.mark.parametrize("prefix", ["module.", "module"])
def test_a_prefix_is_stripped(fast, prefix):
    other = Net()
    state = {f"module.{name}": value for name, value in other.state_dict().items()}
    assert "try the prefix 'module.' as --strip-prefix" in bind(state, status=1)
    assert "as --strip-prefix" in bind(state, flags=["--ignore-unknown"], status=1)
    with raises("try the prefix 'module.' as strip_prefix="):
        fast.load_state_dict(state)
    with pytest.warns(UserWarning, match="nothing was bound.*as strip_prefix="):
        fast.load_state_dict(state, strict=False)

    state["gain"] = state.pop("module.gain")
    bind(state, flags=["--strip-prefix", prefix, "--strict"])
    fast.load_state_dict(state, strip_prefix=prefix, strict=True)
    for model in [fast, kiln.load("new.kiln")]:
        assert_matches(model(IDS), other(IDS))


def test_advice_on_prefixes(fast):
    state = Net().state_dict()
    wrong_way = bind(
        {f"net.{k}": v for k, v in state.items()}, flags=["--weights-prefix=net"], status=1
    )
    assert "the prefix 'net.' as --strip-prefix, and nothing as --weights-prefix" in wrong_way
    assert "the names need no prefix" in bind(state, flags=["--weights-prefix=net"], status=1)
    assert "'mix.' as --weights-prefix" in bind(Net().mix.state_dict(), status=1)


def test_an_extra_head(fast):
    other = Net()
    state = copy.copy(other.state_dict())
    state |= {"classifier.weight": torch.ones(2, 64), "phase": torch.ones(2, dtype=torch.cfloat)}
    refusal = bind(state, status=1)
    assert "'classifier.weight'" in refusal and "--ignore-unknown skips such names" in refusal
    assert "note: skipped 'classifier.weight', 'phase'" in bind(
        state, flags=["--ignore-unknown", "--strict"]
    )
    for strict in [None, True]:
        with raises("strict=False skips such names"):
            fast.load_state_dict(state, strict)
    keys = fast.load_state_dict(state | {"epoch": 3}, strict=False)
    assert keys.unexpected_keys == ["classifier.weight", "phase", "epoch"]
    for model in [fast, kiln.load("new.kiln")]:
        assert_matches(model(IDS), other(IDS))


def test_a_parameter_of_strings_is_refused(fast):
    np.savez("w.npz", **{"gain": np.array(["a"] * 70), "mix.bias": np.zeros(64)})
    done = run_tool("kiln-run", "old.kiln", "--weights=w.npz", "--describe", status=1)
    assert "tensor 'gain' has the unsupported dtype '<U1'" in done.stderr
