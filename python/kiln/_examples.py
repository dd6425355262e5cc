"""Matches example inputs to the arguments of what is being compiled."""

import inspect
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from kiln._arguments import FixedArguments, is_container, leaves, map_leaves, without_objects
from kiln._arrays import torch_copy
from kiln._runtime import Error


@dataclass
class Parameters:
    """What a function takes."""

    positional: list[str] = field(default_factory=list)
    defaults: dict[str, Any] = field(default_factory=dict)
    keyword_only: list[str] = field(default_factory=list)
    takes_more: bool = True

    @staticmethod
    def of_function(function: Any) -> "Parameters":
        try:
            listed = inspect.signature(function).parameters.values()
        except ValueError:  # A builtin may have no signature.
            return Parameters()
        named = [p for p in listed if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        return Parameters(
            [p.name for p in named if p.kind != p.KEYWORD_ONLY],
            {p.name: p.default for p in named if p.default is not p.empty},
            [p.name for p in named if p.kind == p.KEYWORD_ONLY],
            takes_more=len(named) < len(listed),
        )

    @staticmethod
    def of_script(script: Any, method: str) -> "Parameters":
        if hasattr(script, "schema"):  # A function has no `self`.
            listed = script.schema.arguments
        # TorchScript numbers overloads, and the plain name means the first.
        elif names := [name for name in (method, f"{method}__0") if script._c._has_method(name)]:
            listed = script._c._get_method(names[0]).schema.arguments[1:]
        else:
            raise Error(f"the model has no method {method!r}, only {script._c._method_names()}")
        defaults = {p.name: p.default_value for p in listed if p.has_default_value()}
        return Parameters([p.name for p in listed], defaults, takes_more=False)


class Examples:
    """`values` has an example for each argument that is given, in the order of the arguments."""

    def __init__(self, given: Any, parameters: Parameters) -> None:
        self._parameters = parameters
        self._by_name = isinstance(given, Mapping)
        names = parameters.positional
        if self._by_name:
            names = names + parameters.keyword_only
            unknown = [name for name in given if name not in names]
            if unknown and not parameters.takes_more:
                raise Error(
                    f"example_inputs names {unknown}, but the arguments are {names}; "
                    "to pass a dict as one argument, put it in a tuple"
                )
            self.values = {name: given[name] for name in names if name in given} | dict(given)
            return
        values = given if isinstance(given, tuple | list) else (given,)
        if len(values) > len(names) and not parameters.takes_more:
            raise Error(f"got {len(values)} example inputs, but the arguments are {names}")
        names = names + [f"input{i}" for i in range(len(names), len(values))]
        self.values = dict(zip(names, values, strict=False))

    def copies(self) -> dict[str, Any]:
        """With torch tensors, which a program may write to."""
        return {name: map_leaves(torch_copy, value) for name, value in self.values.items()}

    def call(self, function: Any, values: Mapping[str, Any]) -> Any:
        """Passes `values` as the examples were given: by name, or by position."""
        return function(**values) if self._by_name else function(*values.values())

    def fixed(
        self, inputs: set[str], constants: Iterable[str], ignored: Collection[str]
    ) -> FixedArguments:
        """What became of the arguments that are not `inputs`.

        `constants` are those that an option fixed, and `ignored` those whose example was not used.
        """
        used = {name: value for name, value in self.values.items() if name not in ignored}
        known = self._parameters.defaults | used
        skipped = set(constants) - inputs
        names = dict.fromkeys(
            [*self._parameters.positional, *([] if self._by_name else self.values)]
        )
        plain = without_objects(self.values)
        items = (item for name in inputs & used.keys() for item in leaves(plain[name], name))
        strings = {path: item for path, item in items if isinstance(item, str)}
        return FixedArguments(
            [name for name in names if name not in skipped],
            {
                path: repr(value)
                for path, value in (known | strings).items()
                if path not in inputs | skipped
            },
            {name for name, value in plain.items() if is_container(value)},
        )
