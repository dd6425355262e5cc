"""Programs from torch.export, as exported and as core ATen."""

import collections
import copy
import re

import kiln
import pytest
import torch
import torch.nn.functional as F
from exporting import both_forms, check, compile_file, export, refusal
from oracle import assert_matches, compare, compile_program, run_tool
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch.export import Dim

pytestmark = pytest.mark.usefixtures("no_grad")

ROWS = ({0: Dim("rows")},)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv1d(4, 32, 3, padding=1), nn.BatchNorm1d(32), nn.GELU())
        self.norm, self.qkv, self.out = (
            nn.LayerNorm(32),
            nn.Linear(32, 64),
            nn.Linear(32, 32, False),
        )

    def forward(self, x, mask):
        x = self.stem(x).transpose(1, 2)
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (8, 8)).transpose(1, 2).split([4, 2, 2], 1)
        mixed = F.scaled_dot_product_attention(q, k, v, mask[:, None, None], enable_gqa=True)
        mixed = mixed + F.scaled_dot_product_attention(q, q, q, is_causal=True)
        return x + self.out(mixed.transpose(1, 2).flatten(2))


def block_inputs(batch, steps):
    mask = torch.rand(batch, steps) > 0.3
    mask[0] = False
    return torch.randn(batch, 4, steps), mask


def anchors(path, *flags):
    graph = run_tool("kiln-compile", path, *flags, "--emit=kiln").stdout
    return collections.Counter(
        re.findall(r"kiln\.(attention|matmul|conv|normalize|softmax)", graph)
    )


@both_forms
def test_both_forms_reach_the_kernels_of_a_trace(core, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, inputs = Block().eval(), block_inputs(2, 5)
    sizes = ({0: Dim.DYNAMIC, 2: Dim.DYNAMIC}, {0: Dim.DYNAMIC, 1: Dim.DYNAMIC})
    path = export(model, *inputs, sizes=sizes, core=core)
    compiled = compile_file(path)
    for arguments in (inputs, block_inputs(1, 1), block_inputs(3, 40)):
        compare(compiled, model, *arguments)
    torch.jit.trace(model, inputs).save("traced.pt")
    assert anchors(path) == anchors("traced.pt")
    assert anchors(path)["attention"] == 2


@pytest.mark.parametrize("precision", ["fp16", "bf16", "int8", "int4"])
def test_every_precision(precision):
    model, x = (
        nn.Sequential(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 64)),
        torch.randn(5, 128),
    )
    compiled = compile_file(export(model, x, sizes=ROWS, core=True), f"--precision={precision}")
    assert compiled.model.describe()["precision"] == precision
    compare(compiled, model, x, precision=precision)


def branches(x):
    first = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos() * 2, (x,))
    return first, torch.cond(x.size(0) > 4, lambda: (x + 1, x.sum()), lambda: (x - 1, x.max()))


def loops(x):
    start = torch.tensor(0), x.abs() + 1
    steps, grown = while_loop(lambda i, y: y.sum() < 500, lambda i, y: (i + 1, y * 2), start)
    total, running = scan(lambda c, row: (c + row, c * steps), torch.zeros(4), x)
    return steps, grown, total, running, map_rows(lambda row, y: row @ y.T, x, grown)


def sizes_from_data(x):
    count = (x > 0).sum().item()
    torch._check(count >= 0)
    return x[x > 0], x.nonzero(), torch.ones(count), x.size(0) / 2 + x.max().item()


def without_gradients(x):
    with torch.enable_grad():
        y = x.exp()
        with torch.no_grad():
            return y * x


@both_forms
@pytest.mark.parametrize("program", [branches, loops, sizes_from_data, without_gradients])
def test_control_flow_and_sizes_from_data(program, core):
    x = torch.randn(6, 4)
    check(program, x, sizes=({0: Dim.DYNAMIC},), core=core, also=[(-x,), (torch.randn(3, 4),)])


@both_forms
def test_autocast(core):
    class Mixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.norm, self.last = nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 8)

        def forward(self, x):
            with torch.autocast("cpu", torch.bfloat16):
                y = self.first(x)
                with torch.autocast("cpu", enabled=False):
                    exact = self.last(x)
                # PyTorch cannot decompose these.
                more = () if core else (self.norm(y), torch.einsum("ij,kj->ik", x, y))
                return y, y + x, exact, F.mse_loss(y, y * 2), more

    check(Mixed(), torch.randn(3, 8), core=core, flags=["--verify"])


def test_the_default_dtype_comes_from_the_file():
    torch.set_default_dtype(torch.float64)
    try:
        check(lambda x: (x / 3, torch.ones(2)), torch.arange(3))
    finally:
        torch.set_default_dtype(torch.float32)


@both_forms
def test_writes_to_buffers_and_inputs(core):
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", torch.zeros(4, 3))
            self.register_buffer("count", torch.zeros(1, dtype=torch.long), persistent=False)

        def forward(self, x):
            before = self.rows.sum()
            self.rows.index_copy_(0, self.count % 4, x.mul_(2)[:1])
            self.count += 1
            x[1] = 7
            return before, self.rows + torch.tensor([1.0, 2, 3]).add_(1)

    model = Cache()
    compiled = compile_file(export(copy.deepcopy(model), torch.randn(2, 3), core=core), "--verify")
    for _ in range(6):
        compare(compiled, model, torch.randn(2, 3))
    assert [p["name"] for p in compiled.model.describe()["parameters"]] == ["rows"]


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 8), nn.Linear(8, 50, bias=False)
        self.head.weight = self.embed.weight
        both = torch.randn(8, 6)
        self.left, self.turned = nn.Parameter(both[:, 1:3]), nn.Parameter(both.T)
        self.unread = nn.Parameter(torch.ones(2))
        self.plain = torch.randn(8)

    def forward(self, ids):
        x = self.embed(ids) * self.plain
        return self.head(x), x @ self.left, F.linear(x, self.turned)


@both_forms
def test_weights_keep_their_names_and_ties(core):
    model, ids = Tied(), torch.tensor([3, 49])
    compiled = check(model, ids, core=core)
    described = compiled.model.describe()["parameters"]
    assert {name for p in described for name in [p["name"], *p["aliases"]]} == set(
        model.state_dict()
    )
    assert len(described) == len(model.state_dict()) - 1
    for parameter in model.parameters():
        parameter.normal_()
    compiled.model.load_state_dict(model.state_dict(), strict=True)
    compare(compiled, model, ids)


def test_a_write_to_overlapping_buffers_is_refused():
    class Overlap(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("whole", torch.zeros(4))
            self.register_buffer("part", self.whole[1:3])

        def forward(self, x):
            self.part.add_(x)
            return self.whole * 2

    assert "may share memory with 'whole'" in refusal(export(Overlap(), torch.ones(2)))


@both_forms
def test_as_strided_of_a_transposed_result(core):
    def blocks(x):
        return (x * 2).transpose(0, 1).as_strided((3, 4, 5), (5, 15, 1)).sum(1)

    x = torch.randn(4, 3, 5)
    assert_matches(compile_file(export(blocks, x, core=core))(x), blocks(x))


@both_forms
def test_as_strided_sees_the_recorded_layout(core):
    def blocks(x):
        return (x * 2).as_strided((3, 4), (5, 1)) + 0

    x = torch.randn(5, 4).T
    assert_matches(
        compile_file(export(blocks, x.contiguous(), core=core))(x), blocks(x.contiguous())
    )
    module = nn.Module()
    module.forward = blocks
    assert_matches(kiln.compile(torch.export.export(module, (x,)))(x), blocks(x))


def test_out_arguments():
    check(lambda x, y: torch.add(x, 1, out=y) * 2, torch.randn(3), torch.zeros(3))


class Spectral(nn.Module):
    def forward(self, x):
        return torch.special.airy_ai(x)


def test_errors_and_profiles_say_where():
    message = refusal(export(nn.Sequential(nn.ReLU(), nn.Sequential(Spectral())), torch.ones(2)))
    line = Spectral.forward.__code__.co_firstlineno + 1
    assert f"test_export.py:{line}" in message
    assert "no support for aten::special_airy_ai" in message
    assert "in 1.0" in message
    compiled = compile_file(export(Block().eval(), *block_inputs(2, 5), core=True))
    assert "qkv" in run_tool("kiln-run", compiled.path, "--profile").stdout


def test_verify_names_the_module_that_diverges(tmp_path):
    rules = tmp_path / "wrong.pdll"
    rules.write_text('#include "kiln.pdll"\nPattern => replace Tanh(x: Value) with makeAbs(x);\n')
    path = export(nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)), torch.ones(2, 4))
    assert "verified against LibTorch" in compile_file(path, "--verify").log
    assert "first module that diverges is 1," in refusal(path, "--verify", "--rewrites", rules)


@both_forms
def test_verify_runs_control_flow(core):
    path = export(lambda x: (branches(x), loops(x)), torch.randn(6, 4), core=core)
    assert "verified against LibTorch" in compile_file(path, "--verify").log


def test_a_file_and_its_trace_import_to_the_same_operators():
    model, x = nn.Sequential(nn.Linear(4, 3), nn.Tanh()), torch.randn(2, 4)
    assert_matches(check(model, x)(x), compile_program(model, x)(x), tolerance=0)
