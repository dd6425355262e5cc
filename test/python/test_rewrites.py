"""A user's own rewrites: the manual's example, and files that are wrong."""

import re
from pathlib import Path

import kiln
import pytest
import torch
import torch.nn.functional as F
from oracle import assert_matches, compare, compile_program, run_tool
from torch import nn

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/rewriting/hard_swish.pdll"


def test_the_manuals_example_replaces_a_subgraph():
    assert EXAMPLE.read_text() in (ROOT / "docs/rewriting.md").read_text()
    first, second = nn.Linear(8, 8), nn.Linear(8, 4)
    x = torch.randn(3, 8) * 4
    compiled = compile_program(
        nn.Sequential(first, nn.SiLU(), second, nn.SiLU()),
        x,
        shapes=["batch,8"],
        flags=["--rewrites", EXAMPLE, "--trace-rewrites"],
    )
    assert compiled.log.count("applied HardSwish") == 2
    compare(compiled, nn.Sequential(first, nn.Hardswish(), second, nn.Hardswish()), x)


def pdll(folder, text):
    """`<1>` stands for `attr<"1">`, and `'sum'` for the attribute of that string."""
    text = re.sub(r"<([-\d\[][^>]*)>", r'attr<"\1">', text)
    text = re.sub(r"'(\w+)'", r'attr<"\\"\1\\"">', text)
    (path := folder / "rules.pdll").write_text(f'#include "kiln.pdll"\n{text}')
    return path


def test_the_manuals_pattern_with_two_results(tmp_path):
    text = re.search(r"Pattern SinCos .*?\n}", (ROOT / "docs/rewriting.md").read_text(), re.DOTALL)
    rules = pdll(tmp_path, text[0])
    graph = kiln.graph(lambda x: x.cos() / x.sin(), torch.randn(3), rewrites=rules)
    assert [op.name for op in graph.ops] == ["kiln.extern", "kiln.map"]


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.rms, self.linear = nn.LayerNorm(4), nn.RMSNorm(4), nn.Linear(4, 4)
        self.folded = nn.Sequential(nn.Conv2d(2, 3, 3, stride=2), nn.BatchNorm2d(3))
        self.plain = nn.Conv2d(2, 3, 1)
        for parameter in self.parameters():
            nn.init.normal_(parameter)

    def forward(self, x):
        by_hand = (1 + torch.erf(x / 2**0.5)) * x / 2
        named = [F.gelu(x, approximate="tanh"), F.silu(x), F.mish(x), F.hardswish(x)]
        return by_hand, *named, *(layer(x) for layer in self.children())


COMPOSITES = """
Rewrite mark(x: Value, by: Attr) -> Value => makeAdd(x, makeConstant(x, by));
Pattern => replace Gelu(x: Value) with mark(makeGelu(x), <1>);
Pattern => replace GeluTanh(x: Value) with mark(makeGeluTanh(x), <2>);
Pattern => replace Silu(x: Value) with mark(makeSilu(x), <3>);
Pattern => replace Mish(x: Value) with mark(makeMish(x), <4>);
Pattern => replace HardSwish(x: Value) with mark(makeHardSwish(x), <5>);
Pattern => replace LayerNorm(x: Value, w: Value, b: Value, eps: Attr) with makeSub(
  makeMul(makeLayerNorm(x, eps), makeAlong(x, w, <-1>)), makeAlong(x, makeNeg(mark(b, <6>)), <-1>));
Pattern => replace RmsNorm(x: Value, w: Value, eps: Attr)
  with mark(makeMul(makeAlong(x, w, <-1>), makeRmsNorm(x, eps)), <7>);
Pattern => replace Linear(x: Value, w: Value, b: Value)
  with makeSub(makeMatmul(x, makeTranspose(w)), makeBroadcast(makeNeg(mark(b, <8>)), x));
Pattern {
  let conv = Conv(x: Value, w: Value);
  replace ConvBatchNorm(conv, b: Value)
    with makeSub(makeConv(x, w, conv), makeAlong(conv, makeNeg(mark(b, <9>)), <1>));
}
Pattern {
  let conv = Conv(_: Value, _: Value);
  replace ConvBias(conv, b: Value) with makeSub(conv, makeAlong(conv, makeNeg(mark(b, <10>)), <1>));
}
"""


def test_named_composites(tmp_path):
    model, x = Layers().eval(), torch.randn(2, 2, 5, 4)
    compiled = compile_program(model, x, flags=["--rewrites", pdll(tmp_path, COMPOSITES)])
    compare(compiled, lambda x: tuple(y + i for i, y in enumerate(model(x), 1)), x)


def test_a_norm_that_is_written_as_a_formula(tmp_path):
    def rms(x, w, eps):
        return w * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps))

    def model(x, w):
        centered = (x - x.mean(-1, keepdim=True)) / (x.var(-1, False, True) + 1e-5).sqrt()
        crosswise = w * (x * torch.rsqrt(x.pow(2).mean(1, keepdim=True) + 1e-6))
        return (
            rms(x, w, 1e-6),
            centered * w + w,
            rms(-x, w, 1e-3),
            crosswise,
            F.layer_norm(x, [4], w),
        )

    rules = """
    Pattern => replace RmsNorm(x: Value, w: Value, <1.0e-6>) with makeNeg(x);
    Pattern => replace LayerNorm(x: Value, w: Value, b: Value, e: Attr) with makeLayerNorm(x, e);
    """
    x, w = torch.randn(2, 4, 4), torch.randn(4)
    flags = ["--trace-rewrites", "--rewrites", pdll(tmp_path, rules)]
    compiled = compile_program(model, x, w, flags=flags)
    compare(compiled, lambda x, w: (-x, F.layer_norm(x, [4]), *model(x, w)[2:]), x, w)
    assert "but for a RmsNorm, it subtracts the mean" in compiled.log
    assert "is 0.001, and the pattern's is 1e-06" in compiled.log


def test_a_linear_is_no_batched_matmul(tmp_path):
    def model(q, k, b):
        return q @ k.transpose(-1, -2) + b

    inputs = torch.randn(2, 3, 4), torch.randn(2, 5, 4), torch.randn(5)
    rules = """Pattern { let root = Linear(x: Value, w: Value, b: Value);
                         replace root with makeConstant(root, <7>); }"""
    flags = ["--trace-rewrites", "--rewrites", pdll(tmp_path, rules)]
    compiled = compile_program(model, *inputs, flags=flags)
    compare(compiled, model, *inputs)
    assert "but its matmul has a batch" in compiled.log


def test_the_manuals_patterns_for_a_transformer(tmp_path):
    def model(x, w, b, gate, up):
        return F.gelu(F.linear(x, w, b)), F.silu(F.linear(x, gate)) * F.linear(x, up)

    manual = (ROOT / "docs/rewriting.md").read_text()
    rules = re.search(r"Pattern LinearGelu .*?\n```", manual, re.DOTALL)[0].rstrip("`")
    inputs = tuple(map(torch.randn, [(2, 3, 8), (6, 8), (6,), (6, 8), (6, 8)]))
    graph = kiln.graph(model, inputs, rewrites=pdll(tmp_path, rules))
    calls = [op for op in graph.ops if op.name == "kiln.extern"]
    assert [op.operands[0].shape for op in calls] == [(6, 8), (6, 8)]
    assert "kiln.matmul" not in [op.name for op in graph.ops]

    without = pdll(tmp_path, re.sub(r"Reshape\((.*?\))\)", r"\1", rules))
    log = compile_program(model, *inputs, flags=["--trace-rewrites", "--rewrites", without]).log
    for name in "LinearGelu", "SwiGlu":
        assert f"'{name}' nearly matched this kiln.map, but it has a kiln.reshape between" in log


ORDER = "makeArgsort(x)"
# Each gives the type of `x`, which is 4 by 4.
BUILT = {
    "makeSize(x, <0>)": lambda x: torch.full_like(x, 4),
    "makeCast(makeIota(x, <-1>), 'f32')": lambda x: torch.arange(4.0).expand_as(x),
    "makeReshapeLike(makePermute(makeReshape(x, <[2, -1, 2]>), <[2, 0, 1]>), x)": lambda x: (
        x.view(2, 4, 2).permute(2, 0, 1).reshape(4, 4)
    ),
    "makeConcat((makeSlice(x, <1>, <-1>, <1>), makeSlice(x, <1>, <0>, <3>)), <1>)": lambda x: (
        x.roll(1, 1)
    ),
    "makeReshapeLike(makeWindow(x, <0>, <2>, <2>), x)": lambda x: x.unfold(0, 2, 2).reshape(4, 4),
    "makeInsert(x, makeSlice(x, <0>, <0>, <1>), <0>, <3>)": lambda x: x[[0, 1, 2, 0]],
    f"makeGather(x, <1>, {ORDER})": lambda x: x.sort().values,
    f"makeScatter(x, <1>, {ORDER}, x)": lambda x: x.scatter(1, x.argsort(), x),
    "makeBroadcast(makeReduce(x, 'max', <[0]>), x)": lambda x: x.amax(0).expand_as(x),
    "makeScan(x, 'sum', <-2>)": lambda x: x.cumsum(0),
    "makeSoftmax(x)": lambda x: x.softmax(-1),
    "makeAttention(x, x, x, <0.5>)": lambda x: (x @ x.t() / 2).softmax(-1) @ x,
    "makeDequantize(makeQuantize(x, half(x), zero(x)), half(x), zero(x))": lambda x: (
        (2 * x).round() / 2
    ),
}


def test_builders_work_out_their_types(tmp_path):
    rules = [
        "Rewrite half(x: Value) -> Value => makeConstant(x, <0.5>);",
        "Rewrite zero(x: Value) -> Value => makeCast(makeConstant(x, <0>), 'i8');",
        *(
            f"Pattern => replace Hypot(x: Value, Constant(<{i}>)) with {built};"
            for i, built in enumerate(BUILT)
        ),
    ]
    x = torch.randn(4, 4)
    fast = kiln.compile(
        lambda x: tuple(x.hypot(torch.full_like(x, i)) for i in range(len(BUILT))),
        x,
        rewrites=pdll(tmp_path, "\n".join(rules)),
    )
    assert_matches(fast(x), tuple(expected(x) for expected in BUILT.values()))


GRAPH = """
!v = tensor<4xf32>
func.func @forward(%x: !v, %i: tensor<4xi64>) -> !v {
  %0 = kiln.map neg %x : (!v) -> !v
  %1 = kiln.cast %i : (tensor<4xi64>) -> !v
  %2 = kiln.map add %0, %1 : (!v, !v) -> !v
  return %2 : !v
}
"""


def optimize(folder, contents, status):
    (folder / "graph.mlir").write_text(GRAPH)
    rules = folder / "my règles, {1}.pdll"
    rules.write_bytes(contents)
    return run_tool("kiln-opt", folder / "graph.mlir", "--rewrites", rules, status=status)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(encoding, tmp_path):
    text = '#include "kiln.pdll"\r\nPattern => replace Neg(x: Value) with makeAbs(x);\r\n'
    assert "kiln.map abs" in optimize(tmp_path, text.encode(encoding), 0).stdout


def replacing(replacement):
    return f"Pattern P {{ let root = Neg(x: Value); replace root with {replacement}; }}"


def requiring(constraint):
    return f"Pattern P {{ let root = Neg(x: Value); {constraint}; replace root with x; }}"


BAD = {
    requiring('not HasDType(x, attr<"\\"float32x\\"">)'): "HasDType needs the name of a dtype",
    requiring('not IsConstant(x, attr<"\\"1\\"">)'): "IsConstant needs a number",
    requiring('not HasRank(x, attr<"-1">)'): "HasRank needs a number that is not negative",
    requiring('not HasSize(x, attr<"0">, attr<"-1">)'): "HasSize needs a number that is not",
    requiring('SizeIsAtMost(x, attr<"5">, attr<"1.5">)'): "SizeIsAtMost needs an integer",
    'Pattern => replace Along(x: Value, attr<"1.0">) with x;': "Along needs an integer",
    'Pattern => replace RmsNorm(x: Value, w: Value, attr<"1">) with x;': "a float as its eps",
    "Pattern {": r"not valid PDLL\n.*\.pdll:3:1: error",
    "// nothing": "has no Pattern",
    replacing('makeConstant(x, attr<"what">)'): "not valid PDLL",
    replacing("op<kiln.sofmax>(x)"): r"pdll:2:\d+: .*did you mean 'kiln.softmax'",
    replacing("op<kiln.map>(x)"): "'P' is not valid: .*requires attribute 'function'",
    replacing('op<kiln.map>(x) {function = attr<"\\"asb\\"">}'): "no function is named 'asb'",
    replacing("op<kiln.softmax>(x) {saef}"): "no attribute 'saef'; did you mean 'safe'",
    replacing("makeSigmod(x)"): "did you mean 'makeSigmoid'",
    replacing('op<kiln.permute>(x) {order = attr<"array<i64: 7>">}'): "'P' is not valid",
    replacing("makeAbs(op<kiln.reshape>(x))"): "result type",
    replacing('makeCast(x, attr<"\\"f16\\"">)'): "replaces a .*f32.* with a .*f16",
    replacing('makeCast(x, attr<"1">)'): "makeCast needs the name of a dtype",
    replacing('makeConstant(x, attr<"unit">)'): "makeConstant needs a number",
    replacing("makeMatmul(x, x)"): "makeMatmul needs matrices",
    replacing("makeTranspose(x)"): "makeTranspose needs a matrix",
    replacing("makeShl(x, x)"): "'P' is not valid: 'kiln.map' op",
    replacing("makeAbs(root)"): "uses the value that it replaces",
    replacing("root"): "uses the value that it replaces",
    replacing("root.1"): "has only result 0",
    replacing("(x, x)"): "with one value",
    replacing("makeNeg(makeNeg(x))"): "never stops",
    replacing("makeNeg(x)"): "never stops",
    replacing('makeAbs(op<kiln.softmax>(x) -> (type<"i32">))'): "makeAbs needs tensors",
    replacing('op<kiln.launch>(x) {kernel = attr<"@forward">}'): "not one of the kiln dialect's",
    "Pattern { let y: Value; HasOneUse(y); replace Neg(x: Value) with x; }": "neither the root",
    "Pattern { let t: Type; replace Neg(x: Value) with op<kiln.cast>(x) -> (t); }": "neither",
    "Pattern { let r = Neg(x: Value); let u = Add(r, _: Value); replace r with u; }": "uses the",
    replacing('makeReshape(x, attr<"[3, -1]">)'): "makeReshape needs as many elements",
    replacing('makeSlice(x, attr<"0">, attr<"2">, attr<"3">)'): "3 elements from 2 to fit in 4",
    replacing('makeReduce(x, attr<"\\"sum\\"">, attr<"1">)'): "makeReduce has no dimension 1",
    replacing('makePermute(x, attr<"[0, 0]">)'): "makePermute needs each dimension once",
    replacing('makeExtern(attr<"\\"a b\\"">, x, x)'): "the name of a C function",
    replacing('makeExtern(attr<"\\"f\\"">, x, x).1'): "takes result 1 of an op with fewer",
    replacing('makeGelu(makeCast(x, attr<"\\"i64\\"">))'): "makeGelu cannot be built",
    replacing("op<kiln.composite.Gelu>(x)"): "is built by a function such as makeGelu",
    "Pattern => replace op<kiln.composite.Jelly>(x: Value) with x;": "not written as in kiln.pdll",
    "Pattern => replace op<>(a: ValueRange, b: ValueRange) with a;": "at most one range",
    'Pattern { let r = Neg(x: Value); HasRank(x, attr<"1.5">); replace r with x; }': "an integer",
    "Pattern => erase Neg(_: Value);": "cannot erase",
    "Pattern { let r = Neg(x: Value); rewrite r with { makeAbs(x); }; }": "must replace",
    "Rewrite mine(x: Value) -> Value;" + replacing("mine(x)"): "'mine' is not in kiln.pdll",
    'Pattern => replace op<kiln.cast>(i: Value) with op<kiln.size> {value = attr<"1">};': "valid",
}


@pytest.mark.parametrize("text", BAD)
def test_a_bad_rewrite_is_an_error(text, tmp_path):
    done = optimize(tmp_path, f'#include "kiln.pdll"\n{text}\n'.encode(), 1)
    assert re.search(BAD[text], done.stderr), done.stderr
    assert not done.stdout


def test_a_missing_include_is_pointed_out(tmp_path):
    assert 'start it with #include "kiln' in optimize(tmp_path, replacing("x").encode(), 1).stderr


def test_an_enum_is_given_by_name(tmp_path):
    text = r"""Pattern => replace op<kiln.map>(x: Value) {function = attr<"\"neg\"">}
               with op<kiln.scan>(x) {combiner = attr<"\"max\"">, dim = attr<"0 : i64">};"""
    assert "kiln.scan max" in optimize(tmp_path, text.encode(), 0).stdout


def test_a_library_function_cannot_be_declared_otherwise(tmp_path):
    text = "Rewrite makeAdd(x: Value) -> Value; Pattern => replace op<>(x: Value) with makeAdd(x);"
    assert "is not declared as in kiln.pdll" in optimize(tmp_path, text.encode(), 1).stderr
