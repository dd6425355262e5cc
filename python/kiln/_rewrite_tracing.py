"""Traces a rewrite's two functions, and finds what the traces hold for. This module needs torch.

A trace follows its arguments' sizes, but fixes whatever Python made of them, as in
`math.sqrt(x.size(-1))`, `x.dim()` or `x.dtype`. Watching it, and tracing again on other examples,
shows what that is. The two functions may also agree only at some shapes, which trials show.
"""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from kiln import _flags
from kiln._arguments import is_container, leaves
from kiln._arrays import is_array, torch_copy
from kiln._rewrite_trials import Trials, Verdict
from kiln._rewrite_watching import TELL_DTYPE, TELL_RANK, TELL_SHAPE, Watcher
from kiln._runtime import Error
from kiln._tracing import Program, Traced, Values

_ROLES = ("pattern", "replacement")


class _Function(Program):
    """Gives results that have names in the order of the pattern's."""

    def __init__(self, given: Any, examples: Any, pattern: "_Function | None") -> None:
        super().__init__(given, "forward", examples)
        self._pattern = pattern
        self.paths: list[str] = []
        self.gives_dict = False

    def call(self, values: Values) -> Any:
        result = super().call(values)
        found = dict(leaves(result, "result"))
        self.paths = list(found)
        self.gives_dict = any(map(_is_dict, tree_leaves(result, is_leaf=_is_dict)))
        if self._pattern is None or (wanted := self._pattern.paths) == self.paths:
            return result
        if set(wanted) == set(found):
            return tuple(found[path] for path in wanted)
        if self.gives_dict and self._pattern.gives_dict:
            raise Error(f"it returns {self.paths}, and the pattern {wanted}")
        return result


def _is_dict(value: Any) -> bool:
    return isinstance(value, Mapping)


@dataclass
class _Trace:
    function: _Function
    script: Any
    course: list[Any]
    """Equal for two traces that do the same."""
    watcher: Watcher


def _trace(
    role: str, given: Callable[..., Any], examples: Any, pattern: _Function | None = None
) -> _Trace:
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        Watcher(role, caught) as watcher,
    ):
        try:
            function = _Function(given, examples, pattern)
            script = function.trace().script
        except Error as error:
            raise Error(f"in the rewrite's {role}: {error}") from error.__cause__
    return _Trace(function, script, [*_steps(script.inlined_graph), *watcher.taken], watcher)


def _steps(graph: Any) -> Iterator[Any]:
    """A graph without its types and names."""
    numbers = {value.unique(): i for i, value in enumerate(graph.inputs())}
    for node in [*graph.nodes(), graph.return_node()]:
        constant = node.output().toIValue() if node.kind() == "prim::Constant" else None
        shown = constant.tolist() if torch.is_tensor(constant) else constant
        yield node.kind(), [numbers[value.unique()] for value in node.inputs()], repr(shown)
        numbers |= {value.unique(): len(numbers) + i for i, value in enumerate(node.outputs())}


def _filled(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Its elements over and over, in a shape that is no smaller."""
    return tensor.flatten().repeat(torch.Size(shape).numel() // max(tensor.numel(), 1)).view(shape)


class TracedPair:
    def __init__(self, pattern: Any, replacement: Any, example_inputs: Any) -> None:
        self._functions = pattern, replacement
        self._by_name = isinstance(example_inputs, Mapping)
        if not self._by_name:
            is_list = isinstance(example_inputs, tuple | list)
            example_inputs = dict(enumerate(example_inputs if is_list else [example_inputs]))
        self._examples = dict(example_inputs)
        self._tensors = {
            key: torch_copy(value).contiguous()  # As Kiln's arguments are, if strides are asked.
            for key, value in self._examples.items()
            if is_array(value)
        }
        if not self._tensors or any(map(is_container, self._examples.values())):
            raise Error("a rewrite's example_inputs are tensors, each an argument of its own")
        self._traces = self._trace_both(self._tensors)
        if held := list(self._traces[0].script.state_dict()):
            raise Error(
                f"the pattern has the parameters {held}; take them as arguments instead, as in "
                "`lambda x, weight, bias: F.linear(x, weight, bias)`"
            )

    @functools.cached_property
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
        pattern = _trace("pattern", self._functions[0], examples)
        return [pattern, _trace("replacement", self._functions[1], examples, pattern.function)]

    def _traces_alike(self, changed: dict[Any, torch.Tensor]) -> bool:
        try:
            traces = self._trace_both(self._tensors | changed)
        except Error:
            return False
        return all(a.course == b.course for a, b in zip(traces, self._traces, strict=True))

    def _asks(self, *names: str) -> bool:
        return any(trace.watcher.asked.intersection(names) for trace in self._traces)

    @functools.cached_property
    def _sizes(self) -> set[int]:
        return {size for tensor in self._tensors.values() for size in tensor.shape}

    @functools.cached_property
    def _trials(self) -> Trials | None:
        """None if there is nothing to compare, as where a kernel is known only by its name."""
        pattern, replacement = self._traces
        is_same = pattern.course == replacement.course and not self._by_name
        if is_same or self._asks("extern"):
            return None
        return Trials(self.script, list(self._tensors.values()))

    def _verdict(self, changed: Mapping[Any, Sequence[int]]) -> Verdict:
        shapes = [changed.get(key, tensor.shape) for key, tensor in self._tensors.items()]
        return self._trials.at(shapes) if self._trials else Verdict.AGREE

    def _resized(self, size: int, other: int) -> dict[Any, list[int]]:
        """Equal sizes may have to be equal, so they change together."""
        return {
            key: [other if own == size else own for own in tensor.shape]
            for key, tensor in self._tensors.items()
        }

    def _fixed_sizes(self) -> set[int]:
        """No few trials show where a branch turns, or `n // 64` steps, so those sizes are fixed."""
        taken = [sizes for trace in self._traces for sizes in trace.watcher.taken]
        fixed = set(itertools.chain(*taken))
        # A size that no example has may come of any of theirs.
        if self._asks(*TELL_SHAPE) or not fixed <= self._sizes:
            return self._sizes

        def changes_trace(size: int) -> bool:
            shapes = self._resized(size, 2 * size)
            grown = {key: _filled(each, shapes[key]) for key, each in self._tensors.items()}
            return not self._traces_alike(grown)

        return fixed | {
            size
            for size in self._sizes - fixed
            if (taken and changes_trace(size))
            or Verdict.DIFFER in map(self._verdict, self._shapes_without(size))
        }

    def _shapes_without(self, size: int) -> Iterator[dict[Any, list[int]]]:
        for other in {size + 1, 2 * size}:
            yield self._resized(size, other)
        places = [
            (key, dim)
            for key, tensor in self._tensors.items()
            for dim in range(tensor.dim())
            if tensor.shape[dim] == size
        ]
        # They may be equal by chance, or one may be broadcast.
        for key, dim in places if len(places) > 1 else ():
            shape, is_shared = self._tensors[key].shape, any(key != each for each, _ in places)
            for other in (size + 1, 1) if is_shared else (size + 1,):
                yield {key: [*shape[:dim], other, *shape[dim + 1 :]]}

    def _takes_any_rank(self, key: Any) -> bool:
        if self._asks(*TELL_RANK, "extern"):
            return False
        tensor = self._tensors[key]
        # New sizes are unlike the others, so that no dimension passes for another.
        inner, outer = itertools.islice((n for n in itertools.count(2) if n not in self._sizes), 2)
        shape = [outer, inner, *tensor.shape]
        if any(self._verdict({key: shape[i:]}) is Verdict.DIFFER for i in range(len(shape) + 1)):
            return False
        # A bias can only gain the size that its neighbour has in that place.
        beside = {
            each.shape[-tensor.dim() - 1]
            for each in self._tensors.values()
            if each.dim() > tensor.dim()
        }
        return any(
            self._traces_alike({key: _filled(tensor, higher)})
            and self._verdict({key: higher}) is Verdict.AGREE
            for higher in ([size, *tensor.shape] for size in (inner, *beside - {1, *tensor.shape}))
        )

    def _takes_any_float(self) -> bool:
        floats = {key: each for key, each in self._tensors.items() if each.is_floating_point()}
        other = {
            key: each.float() if each.dtype == torch.float64 else each.double()
            for key, each in floats.items()
        }
        return not self._asks(*TELL_DTYPE) and self._traces_alike(other)
