"""Sizes as a model's description has them, such as `2*batch + div(n + 1, 2)`."""

import ast
import functools
import operator
import re
from collections.abc import Callable

Point = dict[str, int]
"""A value for each named size."""

UNBOUNDED = 2**63 - 1
"""The `max` of a named size that has no bound."""

# `@1` is a part that the text itself defines, and a function is followed by a bracket.
_NAME = re.compile(r"(?:[@$]|\b[^\W\d])[\w.$]*+(?!\()")
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "div": operator.floordiv,
    "mod": operator.mod,
    "min": min,
    "max": max,
    "eq": operator.eq,
    "lt": operator.lt,
}


@functools.cache
def names_in(size: int | str) -> frozenset[str]:
    return frozenset(name for name in _NAME.findall(str(size)) if not name.startswith("@"))


def evaluate(size: int | str, point: Point) -> int:
    known = dict(point)
    for statement in str(size).split(";"):
        name, _, text = statement.rpartition("=")
        arithmetic = _NAME.sub(lambda found: f"({known[found[0]]})", text.strip())
        known[name.strip()] = _value_of(ast.parse(arithmetic, mode="eval").body)
    return known[""]


def _value_of(node: ast.expr) -> int:
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.UnaryOp(ast.USub(), operand):
            return -_value_of(operand)
        case ast.BinOp(left, sign, right):
            return _FUNCTIONS[type(sign).__name__](_value_of(left), _value_of(right))
        case ast.Call(ast.Name(function), [left, right]):
            return int(_FUNCTIONS[function](_value_of(left), _value_of(right)))
    raise ValueError(f"{ast.unparse(node)} is not a size")
