"""Lists whose length is known only at run time, objects, and the layout of tensors."""

import random
from typing import List, Optional

import kiln
import pytest
import torch
from oracle import Case, as_tests, assert_matches, check, leaves, refuses, run_tool
from safetensors.torch import load_file, save_file
from torch.nn.utils.rnn import pad_sequence


def pieces(x, counts):
    lengths: List[int] = counts.tolist()
    return x.split(lengths), lengths, x.T.split(lengths, 1)


def padded(x, counts):
    lengths: List[int] = counts.tolist()
    parts = x.split(lengths)
    return pad_sequence(parts, True, -2.0), pad_sequence(parts, padding_side="left")


def sections(x, counts):
    cuts: List[int] = (counts - 2).tolist()
    return x.tensor_split(counts.size(0)), x.tensor_split(counts), x.tensor_split(cuts)


def collected(x, counts):
    corners, sums, flags = [x[:0, :1]], [0.5], [True]
    for i in range(counts.size(0)):
        corners.append(x[: int(counts[i]), i:] * 2)
        sums.append(float(corners[-1].double().sum()))
        flags.append(bool(counts[i] > 1))
    return {"corners": corners[1:], "rows": x.unbind(0), "cells": x[:, 0].unbind(0)}, sums, flags


def ragged(*counts):
    return torch.randn(sum(counts), 3), torch.tensor(counts)


test_lists = as_tests(
    {
        program.__name__: Case(
            program,
            *ragged(2, 4, 1),
            script=True,
            shapes=["rows,3", "parts"],
            also=[ragged(0, 5), ragged(0)],
        )
        for program in (pieces, padded, sections, collected)
    }
)


def test_kiln_run_and_verify_see_a_lists_items(tmp_path):
    inputs = ragged(2, 0, 3)
    save_file({"in0": inputs[0], "in1": inputs[1]}, given := tmp_path / "in.safetensors")
    flags = ["--input=in0:n,3", "--input=in1:k:i64", "--verify", "--example-inputs", given]
    compiled = check(collected, *inputs, script=True, flags=flags)
    assert "verified" in compiled.log
    run_tool("kiln-run", compiled.path, "--inputs", given, "--outputs", tmp_path / "out")
    expected = {f"output{i}": x for i, x in enumerate(leaves(collected(*inputs)).values())}
    assert_matches(
        dict(sorted(load_file(tmp_path / "out").items())), dict(sorted(expected.items()))
    )


def test_wrong_lengths_fail_the_call():
    compiled = check(pieces, *ragged(1, 2), script=True, shapes=["rows,3", "parts"])
    with pytest.raises(kiln.Error, match="add up to 4, not 3"):
        compiled(torch.ones(3, 3), torch.tensor([1, 3]))
    with pytest.raises(kiln.Error, match="negative"):
        compiled(torch.ones(3, 3), torch.tensor([4, -1]))


def test_a_write_to_a_piece_is_refused():
    def program(x, counts):
        lengths: List[int] = counts.tolist()
        y = x * 2
        y.split(lengths)[0].zero_()
        return y

    refuses("write|clone", program, *ragged(1, 2), script=True, shapes=["rows,3", "parts"])


@torch.jit.script
class Graph:
    def __init__(self, nodes: torch.Tensor, scale: float, edges: Optional[torch.Tensor]):
        self.nodes = nodes
        self.scale = scale
        self.edges = edges


def propagate(data: Graph, shift: torch.Tensor):
    edges = data.edges
    nodes = data.nodes if edges is None else data.nodes[edges]
    return Graph(nodes * data.scale + shift, data.scale * 2, edges)


def test_objects_as_arguments_and_results(tmp_path):
    script, shift = torch.jit.script(propagate), torch.ones(())
    data = Graph(torch.randn(3), 1.5, torch.tensor([2, 0]))
    result, expected = (
        kiln.compile(script, (data, shift), verify=True)(data, shift),
        propagate(data, shift),
    )
    assert_matches(result._asdict(), vars(expected))

    script.save(path := str(tmp_path / "model.pt"))
    assert "--input data.nodes:SHAPE:DTYPE" in run_tool("kiln-import", path, "--describe").stdout
    inputs = ["data.nodes:n", "data.scale::f64", "shift:"]
    fast = kiln.compile(path, input=inputs, const={"data.edges": None})
    assert_matches(fast(Graph(data.nodes, 2.0, None), shift).nodes, data.nodes * 2 + 1)


STEPS = [
    "x.transpose(0, -1)",
    "x[1:]",
    "x[..., ::2]",
    "x[0]",
    "x.unsqueeze(1)",
    "x.contiguous()",
    "x.clone()",
    "(x * 2)",
    "x.sin()",
    "torch.where(x > 0, x, 0.5)",
    "x.flatten()",
]


def test_layouts_are_those_of_pytorch():
    choices, chains = random.Random(0), []
    while len(chains) < 60:
        steps = choices.sample(STEPS, 3)
        # In a copy, a dimension of size 1 may have any stride.
        is_open = "x.unsqueeze(1)" in steps[:2]
        # What arithmetic makes of a tensor with gaps is not followed.
        has_gaps = any("x[" in step for step in steps[:2]) and "x.transpose(0, -1)" in steps[:2]
        if not is_open and not has_gaps and steps[:2] != ["x.flatten()", "x[0]"]:
            chains.append("    x = start\n" + "".join(f"    x = {step}\n" for step in steps))
    asks = "x.stride(), x.storage_offset(), x.is_contiguous(), x.as_strided([1, 1], [1, 1]) + 0"
    body = "".join(f"{chain}    r{i} = {asks}\n" for i, chain in enumerate(chains))
    results = ", ".join(f"r{i}" for i in range(len(chains)))
    program = torch.jit.CompilationUnit(f"def f(start):\n{body}    return {results}\n").f
    with torch.jit.optimized_execution(False):
        check(program, torch.randn(4, 5, 6), script=True)


def test_a_layout_that_cannot_be_told_is_refused():
    def program(x):
        return (x.T + x).stride(0)

    refuses("layout Kiln cannot tell", program, torch.ones(3, 3), script=True)


def test_contiguity_at_named_sizes():
    def program(x):
        y = x.permute(0, 3, 1, 2)
        asks = y.is_contiguous(), y.is_contiguous(memory_format=torch.channels_last)
        return asks, y.stride(), y[:, 1:].as_strided([x.size(0), 2], [y.stride(0), 1]) * 1

    also = [(torch.randn(3, 1, 1, 4),)]
    check(program, torch.randn(2, 3, 2, 4), script=True, shapes=["n,h,w,4"], also=also)


def test_as_strided_after_a_change_of_shape_in_place():
    def program(x):
        y, z = x.clone(), x.clone()
        y.t_()
        z.unsqueeze_(0).transpose_(1, 2)
        return y.as_strided([3], [2]) * 1, z.as_strided([2, 2], [1, 3], 1) * 1

    check(program, torch.randn(2, 3), script=True)


@pytest.mark.parametrize(
    "expression",
    [
        "torch._C._nn.log_sigmoid(x.t())",
        "torch.pow(2, x.t())",
        "torch.rrelu(x.t())",
        "x.quantile(torch.tensor([0.2, 0.5]), 0)",
        "torch.select_scatter(x[1], x[0, 0], 0, 0)",
        "torch.conv2d(x.view(1, 2, 3, 1).permute(0, 3, 1, 2), torch.ones(2, 1, 1, 1))",
        "torch.conv2d(x.view(1, 2, 3, 1).permute(0, 3, 1, 2) * 2, torch.ones(2, 1, 1, 1))",
    ],
)
def test_an_unexpected_layout_is_not_guessed(expression):
    program = torch.jit.CompilationUnit(f"def f(x):\n    return {expression}.stride()\n").f
    refuses("layout Kiln cannot tell", program, torch.rand(2, 3), script=True)


def test_a_write_to_an_item_that_a_list_may_hold_twice_is_refused():
    def program(x, count):
        items = [x * 1]
        for _ in range(int(count)):
            last = items[-1]
            last += 1
            items.append(last)
        return items

    refuses("also changes another tensor", program, torch.ones(2), torch.tensor(3), script=True)


def test_items_are_updated_in_place():
    def program(x, count):
        items: List[torch.Tensor] = []
        for i in range(int(count)):
            items.append(x * i)
        for i in range(int(count)):
            items[i] += 1
        return items

    check(program, torch.ones(2), torch.tensor(3), script=True)


def test_verify_tells_a_lists_items_from_random_results(tmp_path):
    def program(x):
        return x.unbind(0), torch.rand(3), (x + torch.randn_like(x)).unbind(0), x + 1

    torch.jit.script(program).save(path := str(tmp_path / "model.pt"))
    flags = ["--input=x:n,3", "--verify", "-o", tmp_path / "model.kiln"]
    assert "verified against LibTorch" in run_tool("kiln-compile", path, *flags).stderr


@torch.jit.script
class Signed:
    def __init__(self, value: torch.Tensor, sign: str):
        self.value = value
        self.sign = sign


def test_an_objects_string_is_fixed():
    def program(given: Signed):
        return -given.value if given.sign == "minus" else given.value + 1

    x = torch.randn(3)
    model = kiln.compile(torch.jit.script(program), (Signed(x, "minus"),))
    assert_matches(model(Signed(x, "minus")), -x)
    with pytest.raises(kiln.Error, match="was fixed as 'minus'"):
        model(Signed(x, "plus"))
