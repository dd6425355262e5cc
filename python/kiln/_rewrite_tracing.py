"""Traces a rewrite's two functions, and finds what the traces hold for. This module needs torch.

A trace follows its arguments' sizes, but fixes whatever Python made of them, as in
`math.sqrt(x.size(-1))`, `x.dim()` or `x.dtype`. Tracing again on other examples shows what that is.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from kiln import _flags
from kiln._arguments import is_container
from kiln._arrays import is_array, torch_copy
from kiln._runtime import Error
from kiln._tracing import Program, Traced

_ROLES = ("pattern", "replacement")
_GIVE_SIZES = ("shape", "size", "numel", "nelement")
_GIVE_NUMBERS = ("__int__", "__index__", "__float__", "item", "tolist", "numpy", "__array__")
_GIVE_BOOLS = ("__bool__", "is_nonzero", "__contains__", "equal", "allclose")


class _Watcher(TorchFunctionMode):
    """Notes what leaves a trace for Python."""

    def __init__(self, role: str) -> None:
        super().__init__()
        self.numbers: list[Any] = []
        self.asked: set[str] = set()
        self._role = role
        # What comes of sizes and constants alone. Holding each keeps its id from being reused.
        self._known: dict[int, Any] = {}

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            return result
        name = getattr(function, "__name__", "")
        name = getattr(function.__self__, "__name__", "") if name == "__get__" else name
        tensors = filter(torch.is_tensor, tree_leaves((args, kwargs)))
        is_known = all(id(tensor) in self._known for tensor in tensors)
        if name in _GIVE_NUMBERS + _GIVE_BOOLS and not is_known:
            raise Error(f"the {self._role} takes a tensor's value into Python, which a trace fixes")
        if name in (*_GIVE_NUMBERS, "__len__"):
            self.numbers.append(repr(result))
        self.asked.add(name)
        if is_known or name in _GIVE_SIZES:
            items = result if isinstance(result, tuple) else (result,)
            self._known |= {id(item): item for item in items}
        return result


@dataclass
class _Trace:
    script: Any
    outputs: list[torch.Tensor]
    course: list[Any]
    """Equal for two traces that do the same."""
    asked: set[str]
    """The functions and properties of tensors that it used."""
    fixes_numbers: bool


def _trace(role: str, function: Callable[..., Any], examples: Any) -> _Trace:
    with warnings.catch_warnings(record=True, action="always") as caught, _Watcher(role) as watcher:
        try:
            trace = Program(function, "forward", examples).trace()
        except Error as error:
            raise Error(f"in the rewrite's {role}: {error}") from error.__cause__
    outputs = [tensor for key, tensor in trace.effects.items() if key.startswith("output")]
    warned = any(warning.category is torch.jit.TracerWarning for warning in caught)  # type: ignore[attr-defined]
    course = [*_steps(trace.script.inlined_graph), *watcher.numbers]
    return _Trace(trace.script, outputs, course, watcher.asked, warned or bool(watcher.numbers))


def _steps(graph: Any) -> Iterator[Any]:
    """A graph without its types and names."""
    numbers = {value.unique(): i for i, value in enumerate(graph.inputs())}
    for node in [*graph.nodes(), graph.return_node()]:
        constant = node.output().toIValue() if node.kind() == "prim::Constant" else None
        shown = constant.tolist() if torch.is_tensor(constant) else constant
        yield node.kind(), [numbers[value.unique()] for value in node.inputs()], repr(shown)
        numbers |= {value.unique(): len(numbers) + i for i, value in enumerate(node.outputs())}


def _agree(traces: list[_Trace]) -> bool:
    """Roughly, since a replacement may approximate."""
    ours, theirs = (trace.outputs for trace in traces)
    return len(ours) == len(theirs) and all(
        a.shape == b.shape and torch.allclose(a.double(), b.double(), 0.01, 0.01, equal_nan=True)
        for a, b in zip(ours, theirs, strict=True)
    )


class TracedPair:
    def __init__(self, pattern: Any, replacement: Any, example_inputs: Any) -> None:
        self._functions = pattern, replacement
        self._by_name = isinstance(example_inputs, Mapping)
        if not self._by_name:
            is_list = isinstance(example_inputs, tuple | list)
            example_inputs = dict(enumerate(example_inputs if is_list else [example_inputs]))
        self._examples = dict(example_inputs)
        self._tensors = {
            key: torch_copy(value) for key, value in self._examples.items() if is_array(value)
        }
        if not self._tensors or any(map(is_container, self._examples.values())):
            raise Error("a rewrite's example_inputs are tensors, each an argument of its own")
        self._traces = self._trace_both(self._tensors)
        if held := list(self._traces[0].script.state_dict()):
            raise Error(
                f"the pattern has the parameters {held}; take them as arguments instead, as in "
                "`lambda x, weight, bias: F.linear(x, weight, bias)`"
            )

    def script(self) -> Any:
        """A module with a method for each of the two."""
        holder = Traced()
        holder.traced_pattern, holder.traced_replacement = (trace.script for trace in self._traces)
        both = torch.jit.script(holder)
        for role, trace in zip(_ROLES, self._traces, strict=True):
            # Given by name, the arguments are in the order of each function's own signature.
            own = [argument.name for argument in trace.script.forward.schema.arguments[1:]]
            order = [
                list(self._tensors).index(key) for key in (own if self._by_name else self._tensors)
            ]
            both.define(
                f"def {role}(self, {', '.join(f'x{i}' for i in range(len(order)))}):\n"
                f"    return self.traced_{role}({', '.join(f'x{i}' for i in order)})\n"
            )
        return both

    def flags(self) -> list[str]:
        """With which kiln-import reads `script`."""
        flags = [f"--default-dtype={torch.get_default_dtype()}"]
        for role in _ROLES:
            options = {"method": [role]}
            named = {f"x{i}": tensor for i, tensor in enumerate(self._tensors.values())}
            _flags.add_examples(options, named, by_name=True)
            flags += _flags.spell(options)
        return flags

    def latitudes(self) -> list[dict[str, Any]]:
        """For each tensor, how a match may differ from its example."""
        fixed, any_float = self._fixed_sizes(), self._takes_any_float()
        return [
            {
                "any_rank": self._takes_any_rank(key),
                "any_float": any_float,
                "fixed_dims": [
                    dim for dim in range(-tensor.dim(), 0) if tensor.shape[dim] in fixed
                ],
            }
            for key, tensor in self._tensors.items()
        ]

    def _trace_both(self, tensors: dict[Any, torch.Tensor]) -> list[_Trace]:
        values = self._examples | tensors
        examples = values if self._by_name else tuple(values.values())
        return [_trace(*each, examples) for each in zip(_ROLES, self._functions, strict=True)]

    def _alike(self, changed: dict[Any, torch.Tensor]) -> list[_Trace] | None:
        """The traces on other examples, if they do the same."""
        try:
            traces = self._trace_both(self._tensors | changed)
        except Error:
            return None
        same = all(a.course == b.course for a, b in zip(traces, self._traces, strict=True))
        return traces if same else None

    def _asks(self, *names: str) -> bool:
        return any(trace.asked.intersection(names) for trace in self._traces)

    def _fixed_sizes(self) -> set[int]:
        """Equal sizes may have to be equal, so they change together."""
        sizes = {size for tensor in self._tensors.values() for size in tensor.shape}
        # No few trials show where a branch turns.
        if self._asks(*_GIVE_BOOLS):
            return sizes
        if not any(trace.fixes_numbers for trace in self._traces):
            return set()

        def grown(tensor: torch.Tensor, size: int) -> torch.Tensor:
            return tensor.repeat([2 if own == size else 1 for own in tensor.shape])

        return {
            size
            for size in sizes
            if not self._alike({key: grown(each, size) for key, each in self._tensors.items()})
        }

    def _takes_any_rank(self, key: Any) -> bool:
        """`x.sum(1)` and `x.sum(-1)` are traced alike at each rank, but agree at only one."""
        if self._asks(*_GIVE_BOOLS, "dim", "ndim", "ndimension", "shape"):
            return False
        traces = self._alike({key: self._tensors[key][None]})
        return traces is not None and (_agree(traces) or not _agree(self._traces))

    def _takes_any_float(self) -> bool:
        floats = {key: each for key, each in self._tensors.items() if each.is_floating_point()}
        other = {
            key: each.float() if each.dtype == torch.float64 else each.double()
            for key, each in floats.items()
        }
        return not self._asks("dtype") and self._alike(other) is not None
