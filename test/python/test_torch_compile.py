"""torch.compile(model, backend="kiln")."""

import copy
import os
import subprocess
import sys
import warnings

import kiln
import numpy as np
import pytest
import torch
from conftest import BUILD
from kiln import _backend, _tools
from oracle import assert_matches
from safetensors.torch import load_file, save_file
from torch import nn


@pytest.fixture(autouse=True)
def compiles(tmp_path, monkeypatch):
    """Starts afresh, and lists the compiles that have run."""
    torch._dynamo.reset()
    _backend._warned.clear()
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "cache"))
    sources, compile_file = [], _tools.compile_file
    monkeypatch.setattr(_tools, "compile_file", lambda *a: (sources.append(a), compile_file(*a)))
    with torch.no_grad():
        yield sources


def strictly(program, dynamic=None, **options):
    return torch.compile(
        program, backend="kiln", dynamic=dynamic, options={"strict": True, **options}
    )


def network():
    return nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 4)).eval()


def test_sizes_may_be_dynamic(compiles):
    model = network()
    fast = strictly(lambda x, n: model(x).view(-1, 2)[:n] * x.size(0), dynamic=True)
    for rows, count in ((5, 3), (7, 4), (40, 9)):
        x = torch.randn(rows, 8)
        assert_matches(fast(x, count), model(x).view(-1, 2)[:count] * rows)
    assert len(compiles) == 1


def set_one_element(model):
    model[0].weight.data[3, 2] = 40


def swap_data(model):
    model[0].bias.data, model[1].bias.data = model[1].bias.data, model[0].bias.data


CHANGES = {
    "in place": lambda model: model[3].weight.mul_(2),
    "through data": set_one_element,
    "swapped data": swap_data,
    "a buffer": lambda model: model[1].running_mean.add_(1),
    "a state dict": lambda model: model.load_state_dict(network().state_dict()),
    "a new parameter": lambda model: setattr(model[3], "bias", nn.Parameter(torch.randn(4))),
}


@pytest.mark.parametrize("source", ["memory", "mapped file", "inference mode"])
def test_changed_weights_are_seen(compiles, source, tmp_path):
    with torch.inference_mode(source == "inference mode"), torch.no_grad():
        model, x = network(), torch.randn(3, 8)
        if source == "mapped file":
            save_file(model.state_dict(), tmp_path / "weights")
            model.load_state_dict(load_file(tmp_path / "weights"), assign=True)
        fast = strictly(model)
        for name, change in CHANGES.items():
            fast(x)
            change(model)
            assert_matches(fast(x), model(x), name=name)
    assert len(compiles) == 1


def test_weights_that_cannot_be_watched_or_keep_changing_are_inputs():
    model, x = network(), torch.randn(3, 8)
    fast = strictly(model)
    fast(x)
    shared = model[0].weight.detach().numpy()
    for _ in range(5):
        np.multiply(shared, 1.5, out=shared)
        model[3].bias.add_(1)
        assert_matches(fast(x), model(x))


def test_one_graph_serves_many_modules(compiles):
    models, x = [network() for _ in range(3)], torch.randn(3, 8)
    expected = [model(x) for model in models]
    for model in models:
        model.compile(backend="kiln")
    for _ in range(2):
        assert_matches([strictly(lambda m, x: m(x))(model, x) for model in models], expected)
    assert len(compiles) == 1


def test_writes_views_and_strides_are_those_of_pytorch():
    class Views(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4))

        def forward(self, x):
            self.total += x.mul_(2).sum(0)
            y = x.T + torch.tensor([1.0, 2, 3])
            return y, y[1], *y.split(2), x[1:], x.exp().T, self.total * 1, None

    model, x = Views(), torch.randn(3, 4)
    fast = strictly(copy.deepcopy(model))
    for _ in range(2):
        ours, theirs = fast(mine := x.clone()), model(own := x.clone())
        assert [t.stride() for t in ours[:-1]] == [t.stride() for t in theirs[:-1]]
        for results in (ours, theirs):
            results[1].zero_()
            results[4].fill_(9)
        assert_matches((ours, mine), (theirs, own))


def test_graphs_that_only_write_or_give_a_bool():
    def shrink(model):
        model[0].weight.mul_(0.5)

    model, x = network(), torch.randn(3, 8)
    fast, step = strictly(model), strictly(shrink)
    for _ in range(2):
        step(model)
        assert_matches(fast(x), model(x))
    longer = strictly(lambda x, n: (x + n, x.size(0) > n), dynamic=True)
    assert [longer(x, count)[1] for count in (2, 7)] == [True, False]


def test_other_devices_are_left_to_pytorch():
    with pytest.warns(UserWarning, match="a tensor on meta"):
        assert torch.compile(torch.sin, backend="kiln")(torch.ones(2, device="meta")).is_meta


def test_random_numbers_follow_the_seed_of_torch():
    fast = strictly(lambda x: x + torch.randn_like(x) + torch.empty(9).uniform_())
    draws = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        draws += [tuple(fast(torch.ones(9)).tolist()) for _ in range(2)]
    assert draws[:2] == draws[2:4]
    assert len(set(draws)) == 4


def test_graph_breaks_control_flow_and_autocast():
    layer = nn.Linear(4, 4)

    def program(x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        if y.max() > 0:
            with torch.autocast("cpu"):
                return layer(y), layer.weight * 2
        return torch.ones(2)

    for x in (torch.rand(2, 4), -torch.rand(2, 4), torch.full((2, 4), -3.0)):
        assert_matches(strictly(program)(x), program(x))


def test_what_is_refused_runs_in_pytorch_with_one_warning():
    def program(x):
        return torch.special.airy_ai(x) + 1

    fast, x = torch.compile(program, backend="kiln"), torch.randn(3)
    with warnings.catch_warnings(record=True, action="always") as given:
        for _ in range(3):
            assert_matches(fast(x), program(x))
    assert ["no support for aten::special_airy_ai" in str(w.message) for w in given] == [True]
    with pytest.raises(kiln.Error, match="no support for aten::special_airy_ai"):
        strictly(program)(x)


def test_gradients_are_left_to_pytorch():
    model, x = network(), torch.randn(3, 8)
    fast = torch.compile(model, backend="kiln")
    with torch.enable_grad():
        with pytest.warns(UserWarning, match="needs gradients"):
            fast(x).sum().backward()
        assert model[0].weight.grad is not None
        with pytest.raises(Exception, match="needs gradients"):
            strictly(model)(x)


def test_options(compiles):
    model, x = network(), torch.randn(3, 8)
    assert_matches(strictly(model, precision="fp16", threads=1)(x), model(x), precision="fp16")
    assert "--precision=fp16" in compiles[0][1]
    with pytest.raises(Exception, match="--precision"):
        torch.compile(model, backend="kiln", options={"precison": "fp16"})(x)


def test_a_damaged_cache_is_made_again(compiles, tmp_path):
    model, x = network(), torch.randn(3, 8)
    for expected, damages in ((1, False), (1, True), (2, False)):
        torch._dynamo.reset()
        assert_matches(strictly(model)(x), model(x))
        assert len(compiles) == expected
        for entry in (tmp_path / "cache/graphs").iterdir() if damages else ():
            entry.write_bytes(entry.read_bytes()[:-9])


SCRIPT = """
import sys, torch
model, x = torch.nn.Linear(8, 4), torch.randn(3, 8)
with torch.no_grad():
    torch.testing.assert_close(torch.compile(model, backend="kiln")(x), model(x))
assert "kiln._backend" in sys.modules
"""


def test_a_second_process_compiles_nothing(tmp_path):
    entries = []
    for _ in range(2):
        environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
        subprocess.run(
            [sys.executable, "-W", "error::UserWarning", "-c", SCRIPT], env=environment, check=True
        )
        entries.append({(p.name, p.stat().st_mtime_ns) for p in (tmp_path / "cache").rglob("*")})
    assert len(entries[0]) == 2
    assert entries[0] == entries[1]


def test_generate_works_unchanged(compiles):
    import transformers as hf

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "vocab_size": 99}
    model = hf.LlamaForCausalLM(
        hf.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes)
    )
    prompt, options = torch.randint(99, (1, 5)), {"max_new_tokens": 8, "min_new_tokens": 8}
    expected = model.eval().generate(prompt, **options)
    model.compile(backend="kiln", options={"strict": True})
    assert model.generate(prompt, **options).equal(expected)
    assert 0 < len(compiles) <= 3
