"""Spells options and example inputs as kiln-compile's flags."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kiln import _arrays
from kiln._arguments import holds_arrays, leaves, without_objects
from kiln._runtime import Error

# With these, kiln-compile leaves no artifact to load.
_TOOL_ONLY = ("emit", "o", "output", "help", "version")


def all_values(options: Mapping[str, Any]) -> dict[str, list[str]]:
    spelled = {name: _option_values(name, value) for name, value in options.items()}
    return {name: values for name, values in spelled.items() if values}


def _option_values(name: str, value: Any) -> list[str]:
    """A list repeats the flag, and a dict gives `KEY=VALUE` for each of its items."""
    if name in _TOOL_ONLY:
        raise Error(f"kiln.compile has no option {name!r}; use Model.save, or run kiln-compile")
    if holds_arrays(value):
        raise Error(f"the option {name!r} cannot take tensors; save them, and give the file's name")
    if isinstance(value, Mapping):
        return [f"{key}={_item_text(name, item)}" for key, item in value.items()]
    if isinstance(value, list | tuple) and name == "cpu":
        return [",".join(map(str, value))]
    if isinstance(value, list | tuple):
        return [_text(item) for item in value]
    return (
        [] if value is None else [str(value).lower() if isinstance(value, bool) else _text(value)]
    )


def _text(value: Any) -> str:
    """A `Rewrite` is the path of its file."""
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)


def literal(value: Any) -> str:
    """As `--const` reads it. Without its quotes, the string "none" would be None."""
    return f'"{value}"' if isinstance(value, str) else str(value)


def _item_text(option: str, item: Any) -> str:
    if option == "const":
        return literal(item)
    is_range = option == "dim" and isinstance(item, tuple | list)
    return "..".join(map(str, item)) if is_range else str(item)


def spell(options: Mapping[str, Sequence[str]]) -> list[str]:
    # An --input or --const belongs to the --method before it.
    names = sorted(options, key=lambda name: name != "method")
    return [f"--{name.replace('_', '-')}={value}" for name in names for value in options[name]]


def follow_examples(options: Mapping[str, Sequence[str]], examples: Mapping[str, Any]) -> bool:
    """False where `input` options have names of their own, and so are the whole list of inputs."""
    return _given_types(options).keys() <= dict(_example_leaves(examples)).keys()


def add_examples(
    options: dict[str, list[str]], examples: Mapping[str, Any], *, by_name: bool
) -> None:
    """Makes an input of each tensor and number, named after its argument, and fixes the rest.

    An `input` option under such a name gives its shape.
    """
    if not follow_examples(options, examples):
        return
    given = _given_types(options)
    constants = options.setdefault("const", [])
    fixed = {entry.partition("=")[0] for entry in constants}
    options["input"] = []
    for path, value in _example_leaves(examples):
        if path in fixed or path.partition(".")[0] in fixed:
            continue
        if value is None or isinstance(value, str):
            constants.append(f"{path}={literal(value)}")
        else:
            name = f"{path}={path}" if by_name else path
            options["input"].append(f"{name}:{_type_of(value, path, given.get(path))}")


def _given_types(options: Mapping[str, Sequence[str]]) -> dict[str, str]:
    return dict(entry.partition(":")[::2] for entry in options.get("input", []))


def _example_leaves(examples: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, example in examples.items():
        yield from leaves(without_objects(example), name)


def _type_of(value: Any, path: str, given: str | None) -> str:
    if isinstance(value, int | float):
        return given or ""  # 0-dim, with the dtype that the argument calls for.
    array = _arrays.dense(value, f"example {path!r}")
    shape = ",".join(map(str, array.shape)) if given is None else given
    return shape if ":" in shape else f"{shape}:{_arrays.dtype_name(array.dtype)}"
