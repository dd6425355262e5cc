"""Matches Python arguments to a method's flat inputs."""

import ast
import difflib
import enum
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kiln._arrays import is_array
from kiln._numbers import list_depth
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


def is_container(value: Any) -> bool:
    return _items(value) is not None


def map_leaves(function: Callable[[Any], Any], value: Any, *, keep_fields: bool = True) -> Any:
    """Goes in the order of `leaves`. Any kind of mapping becomes a dict."""
    if (items := _items(value)) is None:
        return function(value)
    mapped = {key: map_leaves(function, item, keep_fields=keep_fields) for key, item in items}
    if isinstance(value, Mapping):
        return mapped
    if keep_fields and hasattr(value, "_fields"):
        return value._make(mapped.values())
    return list(mapped.values()) if isinstance(value, list) else tuple(mapped.values())


def without_objects(value: Any) -> Any:
    """With a dict of its attributes in place of each instance of a scripted class."""

    def convert(leaf: Any) -> Any:
        jit = sys.modules.get("torch.jit._state")
        is_scripted = jit is not None and jit._get_script_class(type(leaf)) is not None
        return (
            without_objects(vars(leaf)) if is_scripted and not isinstance(leaf, enum.Enum) else leaf
        )

    return map_leaves(convert, value)


def _fills(value: Any, spec: Spec) -> bool:
    """Whether `value` is nested lists of one input's elements, and not a list of several inputs."""
    depth, rank = list_depth(value), len(spec["shape"])
    # Too deep a list for a plain argument is best reported as a tensor of the wrong shape.
    is_plain = isinstance(value, list) and "." not in spec["argument"]
    return depth > 0 and rank > 0 and (depth <= rank or is_plain)


def _is_at(path: str, argument: str) -> bool:
    """Whether a leaf at `path`, such as `.0.1`, can be the item `argument`, such as `xs.0.left`."""
    given, wanted = path.split(".")[1:], argument.split(".")[1:]
    return not wanted or (
        len(given) == len(wanted)
        and all(a == b or not b.isdigit() for a, b in zip(given, wanted, strict=True))
    )


def holds_arrays(value: Any) -> bool:
    return any(is_array(leaf) for _, leaf in leaves(value, ""))


def _holds_dict(value: Any) -> bool:
    return isinstance(value, Mapping) or any(_holds_dict(item) for _, item in _items(value) or ())


class Signature:
    """A method's inputs, which can be given in order, by name, or by the argument they bind."""

    def __init__(self, method: Spec) -> None:
        self._method = method["name"]
        self._inputs: Sequence[Spec] = method["inputs"]
        self._names = [spec["name"] for spec in self._inputs]
        self._has_items = any("." in spec["argument"] for spec in self._inputs)
        by_argument = {spec["argument"]: i for i, spec in enumerate(self._inputs)}
        self._indices = by_argument | {name: i for i, name in enumerate(self._names)}

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """One value per input. None stands for no input at all."""
        values: list[Any] = []
        if self._has_items:
            args, kwargs = without_objects(args), without_objects(kwargs)
        for argument in args:
            if is_container(argument) and not self._is_tensor(argument, len(values)):
                values += self._unpack(argument, start=len(values))
            elif argument is not None:
                values.append(argument)
        if len(values) > len(self._inputs):
            raise Error(f"{self._method!r} takes the inputs {self._names}, but got {len(values)}")
        if not kwargs and len(values) == len(self._inputs):
            return values

        given = dict(enumerate(values))
        for keyword, argument in kwargs.items():
            for paths, value in self._places(argument, [keyword, keyword]):
                self._place(given, self._indices, paths, value)
        if missing := [name for i, name in enumerate(self._names) if i not in given]:
            raise Error(f"{self._method!r} is missing the inputs {missing}")
        return [given[i] for i in range(len(self._inputs))]

    def _is_tensor(self, value: Any, index: int | None) -> bool:
        if index is None or index >= len(self._inputs):
            return False
        return _fills(value, self._inputs[index])

    def _places(
        self, value: Any, paths: list[str], root: str = ""
    ) -> Iterator[tuple[list[str], Any]]:
        """Each leaf but None, with its path and that in a trace, which numbers a tuple's fields.

        `root` is the argument's name, where the paths leave it out.
        """
        names = (name for path in paths for name in (root + path, path.removeprefix(".")))
        items = _items(value)
        if items is None or any(self._is_tensor(value, self._indices.get(name)) for name in names):
            if value is not None:
                yield paths, value
            return
        for position, (key, item) in enumerate(items):
            traced = position if isinstance(value, tuple) else key
            yield from self._places(item, [f"{paths[0]}.{key}", f"{paths[1]}.{traced}"], root)

    def _unpack(self, argument: Any, start: int) -> list[Any]:
        first = self._inputs[start]["argument"] if start < len(self._inputs) else ""
        found = list(self._places(argument, ["", ""], first.partition(".")[0]))
        specs = self._inputs[start : start + len(found)]
        if not _holds_dict(argument):
            for ((_, path), _), spec in zip(found, specs, strict=False):
                if not _is_at(path, spec["argument"]):
                    raise Error(
                        f"{self._method!r} was compiled for other nesting: item {path[1:]} of an "
                        f"argument stands where {spec['argument']!r} belongs"
                    )
            return [value for _, value in found]
        # A dict may be in any order, so its keys decide among the inputs that it covers.
        keys = [spec["argument"].partition(".")[2] or spec["name"] for spec in specs]
        indices = {key: i for i, key in enumerate(keys)}
        given: dict[int, Any] = {}
        for paths, value in found:
            self._place(given, indices, [path[1:] for path in paths], value)
        return [given[i] for i in range(len(found))]

    def _place(
        self, given: dict[int, Any], indices: Mapping[str, int], paths: list[str], value: Any
    ) -> None:
        path = next((path for path in paths if path in indices), paths[0])
        if path not in indices:
            close = difflib.get_close_matches(path, indices, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"it takes {self._names}"
            raise Error(f"{self._method!r} has no input {path!r}; {hint}")
        if indices[path] in given:
            raise Error(f"input {path!r} was given twice")
        given[indices[path]] = value


@dataclass(frozen=True)
class FixedArguments:
    """Lets a method be called as its original is, though some arguments are no longer inputs."""

    positional: list[str]
    """The original's arguments that can be given by position."""
    values: dict[str, str]
    """The `repr` of each that was fixed, or of such an item of one, by its path."""
    nested: set[str]
    """Those whose example was a container."""

    @staticmethod
    def of_export(method: Spec) -> "FixedArguments":
        def read(text: str) -> Any:
            return float(text) if text.lstrip("-") in ("inf", "nan") else ast.literal_eval(text)

        values = {path: repr(read(text)) for path, text in method["fixed"].items()}
        paths = [*values, *(spec["argument"] for spec in method["inputs"])]
        nested = {path.partition(".")[0] for path in paths if "." in path}
        return FixedArguments(method["arguments"], values, nested)

    def joined(self, other: "FixedArguments | None") -> "FixedArguments":
        if other is None:
            return self
        return FixedArguments(
            self.positional, self.values | other.values, self.nested | other.nested
        )

    def drop(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """Checks the fixed arguments that are given, and returns the others."""
        if self.nested:
            args, kwargs = without_objects(args), without_objects(kwargs)
        kept, rest = [], list(args)
        for name in self.positional:
            if not rest:
                break
            if name in self.values:
                # A tensor cannot be meant for a number or a string, which was then left out.
                if self.values[name] == "None" or not holds_arrays(rest[0]):
                    self._check(name, rest.pop(0))
            elif rest[0] is None:
                raise Error(f"argument {name!r} was compiled as an input, so it cannot be None")
            elif name in self.nested and not is_container(rest[0]):
                break  # The inputs come flattened.
            else:
                kept.append(self._without_fixed(name, rest.pop(0)))
        for name in kwargs.keys() & self.values.keys():
            self._check(name, kwargs[name])
        others = (name for name in kwargs if name not in self.values)
        return kept + rest, {name: self._without_fixed(name, kwargs[name]) for name in others}

    def _without_fixed(self, name: str, argument: Any) -> Any:
        """With None, which stands for no input, in place of each item that was fixed."""
        if name not in self.nested or not any("." in path for path in self.values):
            return argument
        paths = (path for path, _ in leaves(argument, name))

        def keep(leaf: Any) -> Any:
            if (path := next(paths)) not in self.values:
                return leaf
            self._check(path, leaf)
            return None

        return map_leaves(keep, argument)

    def _check(self, name: str, value: Any) -> None:
        given = "a tensor" if holds_arrays(value) else repr(value)
        if given != self.values[name]:
            raise Error(
                f"argument {name!r} was fixed as {self.values[name]} when the model was compiled, "
                f"so it cannot be {given}"
            )
