"""A user's own rewrites: the manual's example, and files that are wrong."""

import re
from pathlib import Path

import pytest
import torch
from oracle import compare, compile_program, run_tool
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


BAD = {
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
    "Pattern { let r = Neg(x: Value); let user = op<>(r); replace r with user.0; }": "neither",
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
