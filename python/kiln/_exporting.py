"""Turns a module or a function into an ExportedProgram. This module needs torch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only

from kiln._arguments import is_container, leaves, map_leaves
from kiln._arrays import is_array, torch_copy
from kiln._examples import Examples, Parameters
from kiln._runtime import Error


@dataclass(frozen=True)
class Export:
    """A program, and what its file forgets."""

    program: Any
    inputs: list[str]
    """`input` options that give the sizes the names of their `Dim`s."""
    examples: Examples | None
    """None unless the program calls its arguments what the examples do."""


def export(given: Any, method: str, example_inputs: Any, sizes: Any) -> Export:
    if example_inputs is None:
        raise Error("exporting needs example_inputs")
    module = _as_module(given, method)
    parameters = Parameters.of_function(module.forward)
    examples = Examples(example_inputs, parameters)
    values = _apart({name: _with_tensors(value) for name, value in examples.values.items()})
    by_name = isinstance(example_inputs, Mapping)
    # What comes first in the signature is later taken by position too.
    leading = [
        name
        for i, name in enumerate(values)
        if not by_name or parameters.positional[i : i + 1] == [name]
    ]
    args = tuple(values[name] for name in leading)
    kwargs = {name: value for name, value in values.items() if name not in leading}
    try:
        exported = torch.export.export(module, args, kwargs, dynamic_shapes=sizes)
    except Exception as error:
        raise Error(f"exporting failed: {type(error).__name__}: {error}") from error
    if exported.module_call_graph[0].signature.forward_arg_names != list(values):
        return Export(exported, [], None)
    return Export(exported, _named_inputs(exported, values, sizes), examples)


def _apart(values: dict[str, Any]) -> dict[str, Any]:
    """An export reads just one of the arguments for which one tensor is given."""
    tensors = list(filter(torch.is_tensor, tree_leaves(values)))
    if len(set(map(id, tensors))) == len(tensors):
        return values
    apart: dict[str, Any] = tree_map_only(torch.Tensor, lambda x: x.detach().clone(), values)
    return apart


def _with_tensors(value: Any) -> Any:
    has_arrays = any(is_array(leaf) and not torch.is_tensor(leaf) for _, leaf in leaves(value, ""))
    return map_leaves(torch_copy, value) if has_arrays else value


def _as_module(given: Any, method: str) -> nn.Module:
    if isinstance(given, nn.Module) and method == "forward":
        return given
    function = getattr(given, method, None) if isinstance(given, nn.Module) else given
    if not callable(function):
        raise Error(f"expected a function, or a module with the method {method!r}")
    owner = getattr(function, "__self__", None)
    if isinstance(owner, nn.Module):
        # A shallow copy keeps the weights under their own names.
        module = object.__new__(type(owner))
        vars(module).update(vars(owner))
        module.forward = getattr(module, function.__name__)
        return module
    module = nn.Module()
    module.forward = function
    return module


def _named_dims(sizes: Any, value: Any) -> Iterator[dict[int, str]]:
    """For each leaf of `value`."""
    if not is_container(value):
        items = (
            sizes.items()
            if isinstance(sizes, Mapping)
            else enumerate(sizes if is_container(sizes) else ())
        )
        yield {dim: size.__name__ for dim, size in items if type(size) is torch.export.Dim}
        return
    entries = value.items() if isinstance(value, Mapping) else enumerate(value)
    for position, (key, item) in enumerate(entries):
        own = (
            sizes.get(key)
            if isinstance(sizes, Mapping)
            else sizes[position]
            if is_container(sizes) and len(sizes) == len(value)
            else None
        )
        yield from _named_dims(own, item)


def _named_inputs(exported: Any, values: dict[str, Any], sizes: Any) -> list[str]:
    paths = [path for name, value in values.items() for path, _ in leaves(value, name)]
    placeholders = exported.graph.find_nodes(op="placeholder")
    examples = [
        node.meta["val"]
        for node, spec in zip(placeholders, exported.graph_signature.input_specs, strict=True)
        if spec.kind.name == "USER_INPUT"
    ]
    if len(examples) != len(paths):
        return []
    names = {
        str(example.shape[dim]): name
        for example, dims in zip(examples, _named_dims(sizes, values), strict=True)
        for dim, name in dims.items()
    }
    shapes = {
        path: [str(size) for size in example.shape]
        for path, example in zip(paths, examples, strict=True)
        if torch.is_tensor(example) and not {":", "="} & set(path)
    }
    return [
        f"{path}={path}:{','.join(names.get(size, size) for size in shape)}"
        for path, shape in shapes.items()
        if all(size.isalnum() for size in shape)
    ]
