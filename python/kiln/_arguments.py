"""Matches Python arguments to a method's flat inputs, and nests its flat outputs."""

import difflib
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from kiln._runtime import Error

Spec = Mapping[str, Any]
"""An entry of `Model.describe()`."""


def _items(value: Any) -> Iterator[tuple[object, Any]] | None:
    """A container's keys and items, or None for a leaf."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return zip(value._fields, value, strict=True)
    if isinstance(value, tuple | list):
        return enumerate(value)
    return iter(value.items()) if isinstance(value, Mapping) else None


def leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Depth first, each with a path such as `batch.ids`."""
    items = _items(value)
    if items is None:
        yield path, value
        return
    for key, item in items:
        yield from leaves(item, f"{path}.{key}")


def _holds_dict(value: Any) -> bool:
    return isinstance(value, Mapping) or any(_holds_dict(item) for _, item in _items(value) or ())


class Signature:
    """A method's inputs, which can be given in order, by name, or by the argument they bind."""

    def __init__(self, method: Spec) -> None:
        self._method = method["name"]
        self._inputs: Sequence[Spec] = method["inputs"]
        self._names = [spec["name"] for spec in self._inputs]
        by_argument = {spec["argument"]: i for i, spec in enumerate(self._inputs)}
        self._indices = by_argument | {name: i for i, name in enumerate(self._names)}

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """One value per input. None stands for no input at all."""
        values: list[Any] = []
        for argument in args:
            if _items(argument) is not None:
                values += self._unpack(argument, start=len(values))
            elif argument is not None:
                values.append(argument)
        if len(values) > len(self._inputs):
            raise Error(f"{self._method!r} takes the inputs {self._names}, but got {len(values)}")
        if not kwargs and len(values) == len(self._inputs):
            return values

        given = dict(enumerate(values))
        for keyword, argument in kwargs.items():
            for path, value in leaves(argument, keyword):
                if value is not None:
                    self._place(given, self._indices, path, value)
        if missing := [name for i, name in enumerate(self._names) if i not in given]:
            raise Error(f"{self._method!r} is missing the inputs {missing}")
        return [given[i] for i in range(len(self._inputs))]

    def _unpack(self, argument: Any, start: int) -> list[Any]:
        found = [(path[1:], value) for path, value in leaves(argument, "") if value is not None]
        if not _holds_dict(argument):
            return [value for _, value in found]
        # A dict may be in any order, so its keys decide among the inputs that it covers.
        specs = list(enumerate(self._inputs[start : start + len(found)]))
        indices = {spec["argument"].partition(".")[2] or spec["name"]: i for i, spec in specs}
        given: dict[int, Any] = {}
        for path, value in found:
            self._place(given, indices, path, value)
        return [given[i] for i in range(len(found))]

    def _place(
        self, given: dict[int, Any], indices: Mapping[str, int], path: str, value: Any
    ) -> None:
        if path not in indices:
            close = difflib.get_close_matches(path, indices, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"it takes {self._names}"
            raise Error(f"{self._method!r} has no input {path!r}; {hint}")
        if indices[path] in given:
            raise Error(f"input {path!r} was given twice")
        given[indices[path]] = value


def result_builder(result: Spec) -> Callable[[Iterator[Any]], Any]:
    """A function that takes the outputs in order and nests them as `result` says."""
    kind = result["kind"]
    if kind == "tensor":
        return next
    if kind == "none":
        return lambda outputs: None
    if kind in ("int", "float", "bool"):
        return lambda outputs: next(outputs).item()
    builders = [result_builder(item) for item in result["items"]]
    collect = _collector(kind, result.get("keys"))
    return lambda outputs: collect([build(outputs) for build in builders])


def _collector(kind: str, keys: Any) -> Callable[[list[Any]], Any]:
    if kind == "dict":
        return lambda items: dict(zip(keys, items, strict=True))
    if kind == "list":
        return list
    if keys:
        return namedtuple("Result", keys, rename=True)._make  # type: ignore[attr-defined,no-any-return]
    return tuple
