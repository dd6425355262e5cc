"""Finds the sizes at which a traced program's Python would go another way. This module needs torch.

In a trace, a size is a 0-dim tensor. A `Recorder` sees the arithmetic on such tensors, and where
Python takes one for a bool or a number. Repeating that arithmetic for all sizes at once shows where
each outcome changes. This only tells where to look, so it may guess.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_TO_BOOL = ("__bool__", "is_nonzero")
_TO_NUMBER = ("__int__", "__index__", "__float__", "__contains__", "item", "tolist")
# Up to here every size is tried, and beyond it ever fewer.
_DENSE_SIZES = 1 << 16
_LARGEST_SIZE = 1 << 31


@dataclass(eq=False)
class _Step:
    """A function of earlier steps; without one, the recorder's source number `source`."""

    function: Callable[..., Any] | None = None
    args: Sequence[Any] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    source: int = 0


@dataclass
class Decision:
    """Where Python took a traced value for a bool, or else for a number."""

    step: _Step
    is_branch: bool
    place: str
    constants: list[int]
    """Those of the function that it is in, with which a number may go on to be compared."""


def _is_scalar(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dim() == 0


def _users_frame() -> FrameType:
    frame = sys._getframe()
    ours = (__file__, str(Path(torch.__file__).parent / "_tensor.py"), torch.overrides.__file__)
    while frame.f_back and frame.f_code.co_filename in ours:
        frame = frame.f_back
    return frame


class Recorder(TorchFunctionMode):
    """Enter it while tracing. `sources` are the scalars from which the arithmetic starts."""

    def __init__(self) -> None:
        super().__init__()
        self.sources: list[torch.Tensor] = []
        self.decisions: list[Decision] = []
        # Holding each tensor keeps its id from being reused.
        self._steps: dict[int, tuple[torch.Tensor, _Step]] = {}

    def afresh(self) -> "Recorder":
        self.sources, self.decisions, self._steps = [], [], {}
        return self

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        tensors = [item for item in (*args, *kwargs.values()) if isinstance(item, torch.Tensor)]
        is_arithmetic = bool(tensors) and all(map(_is_scalar, tensors))
        step = None
        if is_arithmetic and name in _TO_BOOL + _TO_NUMBER:
            is_branch = name in _TO_BOOL or tensors[0].dtype == torch.bool
            self._decide(self._step_of(tensors[0]), is_branch=is_branch)
        elif is_arithmetic:
            keywords = {key: self._step_of(item) for key, item in kwargs.items()}
            step = _Step(function, [self._step_of(item) for item in args], keywords)
        result = function(*args, **kwargs)
        if step and _is_scalar(result):
            self._steps[id(result)] = result, step
        return result

    def _step_of(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self._steps:
            self._steps[id(value)] = value, _Step(source=len(self.sources))
            self.sources.append(value.detach().clone())
        return self._steps[id(value)][1]

    def _decide(self, step: _Step, *, is_branch: bool) -> None:
        frame = _users_frame()
        place = f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        constants = [item for item in frame.f_code.co_consts if type(item) is int]
        self.decisions.append(Decision(step, is_branch, place, constants))


@dataclass
class Line:
    """The sources' values at two values of one named size, between which they may be linear."""

    size: int
    sources: Sequence[torch.Tensor]
    other_size: int
    other_sources: Sequence[torch.Tensor]

    def source_at(self, number: int, sizes: torch.Tensor) -> torch.Tensor:
        first, second = self.sources[number], self.other_sources[number]
        if first.dtype not in (torch.int32, torch.int64) or first == second:
            return first.clone()
        return first + (sizes - self.size) * (second - first) // (self.other_size - self.size)


def turns(
    decisions: Sequence[Decision], line: Line, low: int, high: int
) -> Iterator[tuple[Decision, list[int]]]:
    """Each decision that changes from `low` to `high`, with the sizes at which it first does."""
    above = _sizes_from(line.size, high)
    below = _sizes_from(line.size, low)
    sizes = torch.cat([torch.tensor([line.size]), above, below])
    in_bounds = (low <= sizes) & (sizes <= high)
    for decision in decisions:
        # Arithmetic on one number may fail on many, as in a division by zero.
        with contextlib.suppress(RuntimeError, TypeError, IndexError, RecursionError):
            values = _evaluate(decision.step, line, sizes, {})
            if values.shape != sizes.shape:
                continue
            outcomes = values.bool() if decision.is_branch else values
            changed = sizes[(outcomes != outcomes[0]) & in_bounds]
            sides = [changed[changed > line.size], changed[changed < line.size]]
            if len(changed):
                yield decision, [size for side in sides for size in _first_of(side)]


def _first_of(sizes: torch.Tensor) -> list[int]:
    """The first, and one a little further on in case the line is not exact."""
    if not len(sizes):
        return []
    first = int(sizes[0])
    return [first, int(sizes[min(len(sizes) // 2, first // 8)])]


def _sizes_from(start: int, end: int) -> torch.Tensor:
    """Without `start` itself, nearest first."""
    span = min(abs(end - start), _LARGEST_SIZE)
    offsets = torch.arange(1, min(span, _DENSE_SIZES) + 1)
    if span > _DENSE_SIZES:
        sparse = (span / _DENSE_SIZES) ** torch.linspace(0, 1, 1024, dtype=torch.float64)
        offsets = torch.cat([offsets, (sparse * _DENSE_SIZES).round().long()])
    return start + offsets if end > start else start - offsets


def _evaluate(step: Any, line: Line, sizes: torch.Tensor, known: dict[_Step, Any]) -> Any:
    if not isinstance(step, _Step):
        return step
    if step not in known:
        args = [_evaluate(item, line, sizes, known) for item in step.args]
        kwargs = {key: _evaluate(item, line, sizes, known) for key, item in step.kwargs.items()}
        known[step] = (
            step.function(*args, **kwargs) if step.function else line.source_at(step.source, sizes)
        )
    return known[step].clone()  # The next step may work in place.
