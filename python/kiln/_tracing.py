"""Turns a module or a function into TorchScript, by tracing it. This module needs torch."""

import enum
import inspect
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from kiln._arguments import holds_arrays, is_container, leaves, map_leaves
from kiln._arrays import torch_copy
from kiln._examples import Examples, Parameters
from kiln._runtime import Error
from kiln._side_effects import writes_undone

_FIXABLE = (numbers.Number, np.bool_, str, enum.Enum, torch.dtype, torch.device)


class Traced(nn.Module):
    """Stands in for a program, and has its parameters under their own names."""


class Program:
    """A module, a method of one, or any function."""

    def __init__(self, given: Any, method: str) -> None:
        if not callable(given):
            raise Error(f"expected a module, a function or a path, not {type(given).__name__}")
        given = getattr(given, "_orig_mod", given)  # What torch.compile has wrapped.
        self._owner = given if isinstance(given, nn.Module) else getattr(given, "__self__", None)
        self.method = method
        self.function = declared = given
        if given is self._owner:
            if not callable(declared := getattr(given, self.method, None)):
                raise Error(f"the model has no method {self.method!r}")
            # Calling the module itself also runs its hooks.
            self.function = given if self.method == "forward" else declared
        self.parameters = Parameters.of_function(declared)

    def trace(self, examples: Examples) -> tuple[Any, dict[str, Any]]:
        """The trace, and the examples that it takes: those that hold tensors. It fixes the rest."""
        values = examples.values
        inputs = {name: value for name, value in values.items() if holds_arrays(value)}
        _check_fixed({name: value for name, value in values.items() if name not in inputs})
        # A trace knows no named tuples, so `run` makes them again.
        plain = map_leaves(lambda leaf: leaf, inputs, keep_fields=False)
        copies = map_leaves(torch_copy, tuple(plain.values()))

        def run(*arguments: Any) -> Any:
            traced = (leaf for _, leaf in leaves(arguments, ""))
            result = examples.call(
                self.function, values | map_leaves(lambda _: next(traced), inputs)
            )
            _check_result(result)
            return result

        try:
            stand_in = self._stand_in()
            setattr(stand_in, self.method, _with_names(run, list(inputs)))
            with writes_undone(self._owner if isinstance(self._owner, nn.Module) else stand_in):
                script = torch.jit.trace_module(
                    stand_in, {self.method: copies}, strict=False, check_trace=False
                )
        except Error:
            raise
        except Exception as error:
            raise Error(f"tracing failed: {type(error).__name__}: {error}") from error
        return script, plain

    def _stand_in(self) -> Traced:
        stand_in = Traced()
        if isinstance(self._owner, nn.Module):
            for name, value in vars(self._owner).items():
                is_table = name in ("_parameters", "_buffers", "_modules")
                if is_table or isinstance(value, torch.ScriptObject):
                    vars(stand_in)[name] = value
        elif inspect.isfunction(self.function):
            # A trace cannot hold the parameters of a module that it does not own.
            scope = inspect.getclosurevars(self.function)
            for name, value in {**scope.globals, **scope.nonlocals}.items():
                if isinstance(value, nn.Module):
                    stand_in._modules[name] = value
        return stand_in


def _with_names(function: Any, names: list[str]) -> Callable[..., Any]:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    function.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in names])
    named: Callable[..., Any] = function
    return named


def _check_fixed(values: Mapping[str, Any]) -> None:
    """Any other object could hide tensors, which the trace would take for constants."""
    for name, value in values.items():
        for path, leaf in leaves(value, name):
            if leaf is not None and not isinstance(leaf, _FIXABLE):
                raise Error(
                    f"example {path!r} is of type {type(leaf).__name__}, which a trace cannot "
                    "take; compile a function that makes it from tensors"
                )


def _check_result(result: Any) -> None:
    """The tracer's own complaints print every tensor, and name no remedy."""
    for path, leaf in leaves(result, "result"):
        if not isinstance(leaf, torch.Tensor):
            is_cache = path.endswith("past_key_values")
            raise Error(
                f"a trace can only return tensors, but {path} is of type {type(leaf).__name__}; "
                + ("pass use_cache=False" if is_cache else "leave it out, or script the model")
            )
    if isinstance(result, Mapping) and len({is_container(item) for item in result.values()}) > 1:
        raise Error(
            "a trace cannot return a dict that has both tensors and containers as its values; "
            "return a tuple, as return_dict=False makes a Hugging Face model do"
        )
