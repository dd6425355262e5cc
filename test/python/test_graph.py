"""kiln.graph shows a model at each stage, and kiln.compile resumes from it."""

from collections import namedtuple

import kiln
import numpy as np
import pytest
import torch
from conftest import BUILD
from torch import nn

pytestmark = pytest.mark.usefixtures("no_grad")


@pytest.fixture
def net():
    model = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.GELU()).eval()
    model[1].running_var.uniform_(1, 2)
    model[1].running_mean.normal_()
    return model


@pytest.fixture
def x():
    return torch.randn(2, 3, 6, 6)


def test_ops_have_types_places_and_neighbours(net, x):
    graph = kiln.graph(net, x, input=["input:batch,3,6,6"])
    seen = [(op.name, op.module_path, op.results[0].shape) for op in graph.ops]
    assert ("kiln.conv", "0", ("batch", 4, 4, 4)) in seen
    (conv,) = (op for op in graph.ops if op.name == "kiln.conv")
    assert conv.attributes["strides"] == [1, 1]
    assert conv.operands[0] is graph.inputs[0] and graph.inputs[0].op is None
    assert graph.inputs[0].users == (conv,) and conv.results[0].op is conv
    assert "test_graph.py:" in conv.source
    assert graph.outputs[0].dtype == "f32" and graph.outputs[0].op.module_path == "2"
    assert "erf" in {op.attributes.get("function") for op in graph.ops}
    assert "kiln.conv" in str(graph)


def test_weights_are_folded(net, x):
    graph = kiln.graph(net, x)
    scale = (net[1].running_var + net[1].eps).rsqrt()
    filters, shift = graph.fold().values()
    np.testing.assert_allclose(filters, net[0].weight * scale.view(4, 1, 1, 1), atol=1e-6)
    np.testing.assert_allclose(shift.squeeze(), -net[1].running_mean * scale, atol=1e-6)
    with pytest.raises(kiln.Error, match="depends on an input"):
        graph.fold(graph.outputs)


def test_narrow_weights_are_folded():
    layer = nn.Linear(256, 256, bias=False)
    graph = kiln.graph(layer, torch.randn(4, 256), precision="bf16")
    ((value, array),) = graph.fold().items()
    assert value.dtype == "bf16"
    np.testing.assert_array_equal(array, layer.weight.T.bfloat16().float())


def test_it_stops_and_resumes_at_each_stage(net, x):
    first = kiln.graph(net, x, stage="ts", cpu="x86-64-v2", precision="fp16")
    second = kiln.graph(first)
    third = kiln.graph(second, stage="exec")
    assert [graph.stage for graph in (first, second, third)] == ["ts", "kiln", "exec"]
    assert "aten::gelu" in {op.attributes.get("callee") for op in first.ops}
    assert "exec.dispatch" in {op.name for op in third.ops}
    for graph in (first, second, third):
        fast = kiln.compile(graph)
        assert fast.describe()["target"]["cpu"] == "x86-64-v2"
        assert fast.describe()["precision"] == "fp16"
        torch.testing.assert_close(fast(x), net(x), atol=5e-3, rtol=0)
    with pytest.raises(kiln.Error, match="cannot go back"):
        kiln.graph(second, stage="ts")
    with pytest.raises(kiln.Error, match="folded at the stage 'kiln'"):
        third.fold()


def test_passes_run_one_at_a_time(net, x):
    plain = kiln.graph(net, x, stage="ts").run("kiln-frontend")
    simplified = plain.run("--kiln-simplify")
    assert plain.stage == "kiln" and str(simplified) != str(plain)
    del plain
    torch.testing.assert_close(kiln.compile(simplified)(x), net(x))
    with pytest.raises(kiln.Error, match="no-such-pass"):
        simplified.run("no-such-pass")


@pytest.mark.parametrize("name", ["saved.mlir", "saved.mlirbc"])
def test_a_saved_graph_outlives_its_object(net, x, name, tmp_path):
    kiln.graph(net, x).save(tmp_path / name)
    graph = kiln.graph(tmp_path / name)
    assert "2" in {op.module_path for op in graph.ops}
    torch.testing.assert_close(kiln.compile(graph)(x), net(x))


def test_edited_text_compiles(x, tmp_path):
    graph = kiln.graph(torch.sin, x)
    (tmp_path / "edited.mlir").write_text(str(graph).replace("map sin", "map cos"))
    torch.testing.assert_close(kiln.compile(tmp_path / "edited.mlir")(x), x.cos())


def test_the_result_is_called_as_the_original_is(x):
    Pair = namedtuple("Pair", "low high")

    def split(x, gap):
        return Pair(x - gap, x + gap)

    fast = kiln.compile(kiln.graph(split, (x, 2)))
    assert type(fast(x, 2)) is Pair
    with pytest.raises(kiln.Error, match="gap"):
        fast(x, 3)


def test_a_trace_is_checked():
    def branches(x):
        return x * 2 if x.size(0) > 4 else x

    with pytest.raises(kiln.Error, match="n=5"):
        kiln.graph(branches, torch.randn(3), input=["x:n"], stage="ts")


def test_an_export_with_a_branch(x):
    class Either(nn.Module):
        def forward(self, x):
            return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    graph = kiln.graph(torch.export.export(Either(), (x,)))
    (branch,) = (op for op in graph.ops if op.name == "kiln.if")
    assert [op.attributes["function"] for op in branch.walk() if op.results] == ["sin", "cos"]
    torch.testing.assert_close(kiln.compile(graph)(x), Either()(x))


def test_options_of_the_result_wait_for_it(net, x):
    graph = kiln.graph(kiln.graph(net, x, stage="ts", threads=1, timeout=9, verify=True))
    limits = kiln.compile(graph, timeout=5)._limits
    assert (limits.threads, limits.timeout) == (1, 5)


def test_a_graph_is_verified_against_its_original(x, tmp_path):
    to_cosine = kiln.Rewrite(torch.sin, torch.cos, x)
    with pytest.raises(kiln.Error, match="LibTorch"):
        kiln.compile(kiln.graph(torch.sin, x, rewrites=[to_cosine]), verify=True)


def test_rewrites_add_up_and_their_names_are_not_kept(x):
    first, second, third = (
        kiln.Rewrite(function, torch.neg, x) for function in (torch.sin, torch.exp, torch.tanh)
    )
    graph = kiln.graph(lambda x: x.sin() * x.exp() + x.tanh(), x, stage="ts", rewrites=[first])
    graph = kiln.graph(graph, rewrites=[second, third], disable_rewrites="tanh,winograd")
    assert graph._pending == {"disable_rewrites": ["winograd"]}
    torch.testing.assert_close(kiln.compile(graph)(x), x * x + x.tanh())


def test_a_plugins_ops_can_be_seen_and_saved(x, tmp_path):
    plugin = BUILD / "lib/libKilnChipPlugin.so"
    graph = kiln.graph(torch.sin, x).run("chip-fuse=function=sin", plugin=plugin)
    assert [op.name.partition(".")[0] for op in graph.run("cse").ops] == ["chip"]
    graph.save(tmp_path / "chip.mlir")
    assert "chip." in (tmp_path / "chip.mlir").read_text()
