"""Added operators that write to their arguments, or return views of them."""

from typing import Optional

import pytest
import torch
from conftest import BUILD
from oracle import Case, as_tests, check, refuses
from torch import nn

PLUGIN = ["--plugin", BUILD / "lib/libKilnWritingPlugin.so"]
LIBRARY = torch.library.Library("edit", "DEF")


def define(schema, function):
    LIBRARY.define(schema)
    LIBRARY.impl(schema.partition("(")[0], function, "CPU")


def swap(x, y):
    old = x.clone()
    x.copy_(y)
    y.copy_(old)


def add_into(x, total, why=""):
    if total is not None:
        total.add_(x)
    return x * 2


def both(x, *, less, more):
    less.copy_(x - 1)
    return more.copy_(x + 1), less


def quietly(function):
    return lambda *arguments: (function(*arguments), None)[1]


define("scale_(Tensor(a!) x, float s) -> Tensor(a!)", torch.Tensor.mul_)
define("scale_quietly(Tensor(a!) x, float s=2.) -> ()", quietly(lambda x, s=2.0: x.mul_(s)))
define("swap(Tensor(a!) x, Tensor(b!) y) -> ()", swap)
define('add_into(Tensor x, Tensor(a!)? total, str why="a, (b!)") -> Tensor', add_into)
define("both.out(Tensor x, *, Tensor(a!) less, Tensor(b!) more) -> (Tensor(b!), Tensor(a!))", both)
define("negate_all(Tensor(a!)[] xs) -> ()", quietly(lambda xs: [x.neg_() for x in xs]))
define("head(Tensor(a) x) -> Tensor(a)", lambda x: x[:1])
define("maybe_head(Tensor(a) x) -> Tensor(a)", lambda x: x[:1])
define("forgetful(Tensor(a!) x) -> Tensor", torch.Tensor.clone)
define("idle(Tensor(a!) x) -> ()", lambda x: None)
define("grow(int[](a!) sizes) -> ()", lambda sizes: None)


def unused_result(x):
    y = x + 1
    torch.ops.edit.scale_(y, 3.0)
    return y


def the_result_is_the_argument(x):
    y = x + 1
    torch.ops.edit.scale_(y, 3.0).add_(1)
    return y


def no_result(x):
    y = x + 1
    torch.ops.edit.scale_quietly(y)
    return y


def through_a_view_of_an_input(x):
    row = x[0]
    torch.ops.edit.scale_quietly(x[:, 1:].t(), 3.0)
    return row + 1


def two_arguments(x):
    torch.ops.edit.swap(x[0], x[1])
    return x + 1


def a_later_argument(x):
    total: Optional[torch.Tensor] = None
    if bool(x.sum() > 0):
        total = x[1]
    return torch.ops.edit.add_into(x[0], total), torch.ops.edit.add_into(x, None)


def out_arguments(x):
    less, more = torch.zeros_like(x), torch.zeros_like(x)
    first, second = torch.ops.edit.both(x, less=less, more=more)
    first.mul_(2)
    return less, more, second


def a_list(x):
    y = x + 1
    tensors = [x[0], y]
    torch.ops.edit.negate_all(tensors)
    return y, tensors  # TorchScript drops the call unless the list is read.


def in_branches_and_loops(x):
    y = x + 1
    for i in range(x.size(0)):
        if bool(y[i, 0] > 1):
            torch.ops.edit.scale_(y[i], 3.0)
        else:
            torch.ops.edit.swap(y[0], y[-1])
    return y


def views(x):
    y = x + 1
    torch.ops.edit.head(y).mul_(5)
    return y, torch.ops.edit.maybe_head(x)


X = torch.randn(4, 3, generator=torch.Generator().manual_seed(0))
STRAIGHT = [unused_result, the_result_is_the_argument, no_result, through_a_view_of_an_input]
STRAIGHT += [two_arguments, views]
SCRIPTED = [*STRAIGHT, a_list, a_later_argument, out_arguments, in_branches_and_loops]
test_writes = as_tests(
    {f"traced {f.__name__}": Case(f, X) for f in STRAIGHT}
    | {f.__name__: Case(f, X, script=True, shapes=["n,3"], also=[(-X[:3],)]) for f in SCRIPTED}
    | {"f16": Case(no_result, X.half())},
    flags=PLUGIN,
)


def test_a_written_buffer_is_state():
    class Growing(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("gain", torch.ones(3))

        def forward(self, x):
            torch.ops.edit.scale_quietly(self.gain)
            return x * self.gain

    check(Growing(), X, also=[(X,)], script=True, flags=PLUGIN)


def through_a_possible_view(x):
    y = x + 1
    torch.ops.edit.maybe_head(y).mul_(5)
    return y


def forgetful(x):
    return torch.ops.edit.forgetful(x)


def idle(x):
    torch.ops.edit.idle(x)
    return x


def grow(x):
    sizes = [12]
    torch.ops.edit.grow(sizes)
    return x.view(sizes)


def rows(x):
    tensors = x.unbind(0)
    torch.ops.edit.negate_all(tensors)
    return torch.stack(tensors)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (through_a_possible_view, "cannot tell whether this write also changes another tensor"),
        (forgetful, "a definition that does not return 2 values"),
        (idle, "a definition that returns no new value"),
        (grow, "an added operator that changes a list or a dict"),
        (rows, "known only at run time"),
    ],
)
def test_what_cannot_be_followed_is_refused(program, message):
    refuses(message, program, X, script=True, shapes=["n,3"], flags=PLUGIN)


def test_an_unknown_operator_is_not_dropped():
    refuses("edit::scale_quietly", no_result, X, script=True)


def test_a_schema_must_write_what_libtorchs_does(monkeypatch):
    monkeypatch.setenv("PASS_FLAG", "")
    monkeypatch.setenv("ADDED_SCHEMA", "aten::neg_(Tensor self) -> Tensor")
    flags = ["--plugin", BUILD / "lib/libKilnFaultyPlugin.so"]
    refuses("differs in what it writes or returns from LibTorch's", torch.neg_, X, flags=flags)
