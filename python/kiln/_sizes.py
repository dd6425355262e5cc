"""Sizes as a model's description has them."""

import math
import re

Point = dict[str, int]
"""A value for each named size."""

UNBOUNDED = 2**63 - 1
"""The `max` of a named size that has no bound."""


def names_in(size: int | str) -> set[str]:
    """Functions, such as `min`, are no names."""
    return set(re.findall(r"[$@]?\b[^\W\d][\w.]*\b(?![\w.(])|[$@]\d+", str(size)))


def is_polynomial(size: int | str) -> bool:
    return re.fullmatch(r"\w+((\*| \+ )\w+)*", str(size)) is not None


def evaluate(size: int | str, point: Point) -> int:
    """`size` is a number, or a sum of products."""
    terms = (term.split("*") for term in str(size).split(" + "))
    return sum(math.prod(point[f] if f in point else int(f) for f in term) for term in terms)
