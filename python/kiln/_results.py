"""Nests a method's flat outputs as the model does."""

import functools
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

from kiln._arguments import Spec


def result_builder(result: Spec) -> Callable[[Iterator[Any]], Any]:
    """A function that takes the outputs in order and nests them as `result` says."""
    kind = result["kind"]
    if kind == "tensor":
        return next
    if kind == "none":
        return lambda outputs: None
    if kind in ("int", "float", "bool"):
        return lambda outputs: next(outputs).item()
    if kind == "padded_list":
        return (
            _padded_tensors if len(result["items"]) > 1 else lambda outputs: next(outputs).tolist()
        )
    builders = [result_builder(item) for item in result["items"]]
    collect = _collector(kind, result.get("keys"))
    return lambda outputs: collect([build(outputs) for build in builders])


def _padded_tensors(outputs: Iterator[Any]) -> list[Any]:
    rows, sizes = next(outputs), next(outputs).tolist()
    return [rows[(index, *map(slice, own), ...)] for index, own in enumerate(sizes)]


def _collector(kind: str, keys: Any) -> Callable[[list[Any]], Any]:
    if kind == "dict":
        return lambda items: dict(zip(keys, items, strict=True))
    if kind == "list":
        return list
    return functools.partial(_named_tuple, tuple(keys)) if keys else tuple


def _named_tuple(fields: tuple[str, ...], items: Iterable[Any]) -> Any:
    return _named_tuple_type(fields)._make(items)


@functools.cache
def _named_tuple_type(fields: tuple[str, ...]) -> Any:
    made = cast(Any, namedtuple)("Result", fields, rename=True)
    # Another process cannot import the type by its name.
    made.__reduce__ = lambda self: (_named_tuple, (fields, tuple(self)))
    return made
