"""Turns a module or a function into TorchScript, by tracing it. This module needs torch."""

import contextlib
import enum
import functools
import inspect
import numbers
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_flatten

from kiln._arguments import holds_arrays, is_container, leaves, map_leaves
from kiln._arrays import torch_copy
from kiln._decisions import Recorder
from kiln._examples import Examples, Parameters
from kiln._runtime import Error
from kiln._side_effects import Snapshot

Values = Mapping[str, Any]
Tensors = dict[str, torch.Tensor]

_FIXABLE = (numbers.Number, np.bool_, str, enum.Enum, torch.dtype, torch.device)


class Traced(nn.Module):
    """Stands in for a program, and has its parameters under their own names."""


@dataclass
class Trace:
    script: Any = None
    effects: Tensors = field(default_factory=dict)
    """Those of the call that was recorded."""
    assigned: list[str] = field(default_factory=list)
    """The attributes that got another tensor, which a trace does not record."""
    result: Any = None
    """The pytree structure of the result, if pytree knows all its containers."""


class Program:
    """A module, a method of one, or any function, with examples for its arguments.

    `values` are like `examples.values`. A trace takes those that hold tensors, and fixes the rest.
    """

    def __init__(self, given: Any, method: str, example_inputs: Any) -> None:
        if not callable(given):
            raise Error(f"expected a module, a function or a path, not {type(given).__name__}")
        given = getattr(given, "_orig_mod", given)  # What torch.compile has wrapped.
        self._owner = given if isinstance(given, nn.Module) else getattr(given, "__self__", None)
        self.method = method
        self._function = declared = given
        if given is self._owner:
            if not callable(declared := getattr(given, self.method, None)):
                raise Error(f"the model has no method {self.method!r}")
            # Calling the module itself also runs its hooks.
            self._function = given if self.method == "forward" else declared
        if example_inputs is None:
            raise Error("tracing needs example_inputs")
        self.parameters = Parameters.of_function(declared)
        self.examples = Examples(example_inputs, self.parameters)
        _check_fixed(self.examples.values)

    def trace(self) -> Trace:
        """Records the program on the examples."""
        trace = Trace()

        def record(values: Values) -> Any:
            trace.script, result = self._trace_and_result(values)
            trace.assigned = self._snapshot.assigned()
            found, structure = tree_flatten(result)
            trace.result = structure if all(map(torch.is_tensor, found)) else None
            return result

        try:
            with self._changes_undone():
                trace.effects = self.effects(record, self.examples.values)
            return trace
        except Error:
            raise
        except Exception as error:
            raise Error(f"tracing failed: {type(error).__name__}: {error}") from error

    @contextlib.contextmanager
    def _changes_undone(self) -> Iterator[None]:
        """A snapshot copies every weight, so it is kept no longer than this."""
        root = self._owner if isinstance(self._owner, nn.Module) else self._stand_in()
        self._snapshot = Snapshot(root)
        try:
            yield
        finally:
            self._snapshot.restore(thoroughly=True)
            del self._snapshot

    @contextlib.contextmanager
    def rerunning(self) -> Iterator[None]:
        """For further calls. Autograd is left as it is, since layers may choose a path by it."""
        keeps_nothing = torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda it: it)
        with (
            self._changes_undone(),
            warnings.catch_warnings(action="ignore"),
            torch.jit.optimized_execution(False),  # type: ignore[attr-defined]
            torch.random.fork_rng(devices=[]),
            keeps_nothing,
        ):
            yield

    def call(self, values: Values) -> Any:
        return self.examples.call(self._function, values)

    def replay(self, script: Any, values: Values) -> Any:
        return getattr(script, self.method)(*inputs_of(values).values())

    def call_traced(self, values: Values) -> Any:
        """Calls the program as the tracer does."""
        return self._trace_and_result(values)[1]

    def effects(self, run: Callable[[Any], Any], values: Values) -> Tensors:
        """The outputs of a call, and what it leaves in its inputs and in the module's tensors.

        It leaves torch's generator alone, so that the next call draws the same numbers.
        """
        inputs = map_leaves(torch_copy, values)
        try:
            with torch.random.fork_rng(devices=[]):
                result = run(inputs)
            # A size that is returned is a number, but a tensor in a trace.
            outputs = (torch.as_tensor(leaf) for _, leaf in leaves(result, "") if leaf is not None)
            found = {f"output{i}": output.detach().clone() for i, output in enumerate(outputs)}
        finally:
            written = self._snapshot.restore()
        found |= {f"the state {path!r}": tensor for path, tensor in written.items()}
        for name, value in inputs.items():
            for path, leaf in leaves(value, name):
                if torch.is_tensor(leaf):
                    found[f"input {path!r}"] = leaf.detach()
        return found

    def trace_sources(
        self, recorder: Recorder, candidates: Iterable[Values]
    ) -> Callable[[Iterable[Values]], Any] | None:
        """Has `recorder` watch a trace, and returns what computes its sources from other values.

        Both take the first of their candidates that works, and give None if none does.
        """

        def run(values: Values) -> Any:
            with recorder.afresh():
                self.call(values)
            return (*recorder.sources, torch.zeros(()))  # A trace must return something.

        script = self._first_result(lambda values: self._trace(run, values), candidates)
        if script is None:
            return None
        return functools.partial(self._first_result, functools.partial(self.replay, script))

    def _first_result(self, run: Callable[[Values], Any], candidates: Iterable[Values]) -> Any:
        for values in candidates:
            try:
                return run(values)
            except Exception:
                continue  # The program takes only some sizes.
            finally:
                self._snapshot.restore()
        return None

    def _trace_and_result(self, values: Values) -> tuple[Any, Any]:
        results = []

        def run(traced: Values) -> Any:
            results.append(self.call(traced))
            _check_result(results[0])
            return results[0]

        return self._trace(run, values), results[0]

    def _trace(self, function: Callable[[Values], Any], values: Values) -> Any:
        inputs = {name: value for name, value in values.items() if holds_arrays(value)}

        def run(*arguments: Any) -> Any:
            traced = (leaf for _, leaf in leaves(arguments, ""))
            return function({**values, **map_leaves(lambda _: next(traced), inputs)})

        stand_in = self._stand_in()
        setattr(stand_in, self.method, _with_names(run, list(inputs)))
        arguments = {self.method: tuple(inputs_of(values).values())}
        return torch.jit.trace_module(stand_in, arguments, strict=False, check_trace=False)

    def _stand_in(self) -> Traced:
        stand_in = Traced()
        if isinstance(self._owner, nn.Module):
            for name, value in vars(self._owner).items():
                is_table = name in ("_parameters", "_buffers", "_modules")
                if is_table or isinstance(value, torch.ScriptObject):
                    vars(stand_in)[name] = value
        elif inspect.isfunction(self._function):
            # A trace cannot hold the parameters of a module that it does not own.
            scope = inspect.getclosurevars(self._function)
            for name, value in {**scope.globals, **scope.nonlocals}.items():
                if isinstance(value, nn.Module):
                    stand_in._modules[name] = value
        return stand_in


def inputs_of(values: Values) -> dict[str, Any]:
    """Those that a trace takes. It knows no named tuples."""
    inputs = {name: value for name, value in values.items() if holds_arrays(value)}
    plain: dict[str, Any] = map_leaves(lambda leaf: leaf, inputs, keep_fields=False)
    return plain


def _with_names(function: Any, names: list[str]) -> Callable[..., Any]:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    function.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in names])
    named: Callable[..., Any] = function
    return named


def _check_fixed(values: Mapping[str, Any]) -> None:
    """Any other object could hide tensors, which the trace would take for constants."""
    for name, value in values.items():
        for path, leaf in () if holds_arrays(value) else leaves(value, name):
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
