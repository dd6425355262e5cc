"""Runs a rewrite's two traces on random data, at other shapes. This module needs torch.

`x.sum(1)` and `x.sum(-1)` are traced alike at each rank, but agree at only one. The examples' own
values could hide that, as zeros do.
"""

import copy
import enum
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from kiln._arguments import leaves

Shapes = Sequence[Sequence[int]]

# Small tensors are drawn again, until the mean error is steady.
_ENOUGH_ELEMENTS, _MOST_DRAWS = 1024, 128
_MOST_GROWTH = 2
"""Of an approximation's error, over that at the examples' shapes."""


class Verdict(enum.Enum):
    AGREE = enum.auto()
    DIFFER = enum.auto()
    INVALID = enum.auto()
    """One does not take the shapes, or their results have two. The matcher sees that itself."""


@dataclass
class _Difference:
    """Means over the elements of one result that are finite in both, or NaN if none is."""

    error: float
    magnitude: float
    is_finite: bool

    def is_like(self, usual: "_Difference", rounding: float) -> bool:
        growth = max(1, self.magnitude / usual.magnitude) if usual.magnitude else 1
        return self.error <= _MOST_GROWTH * growth * usual.error + rounding * self.magnitude


class Trials:
    def __init__(self, script: Any, examples: Sequence[torch.Tensor]) -> None:
        """`script` has the methods `pattern` and `replacement`."""
        self._script = copy.deepcopy(script)  # It may write to the user's buffers.
        self._examples = examples
        floats = [each.dtype for each in examples if each.is_floating_point()]
        self._rounding = max([1e-4, *(2 * torch.finfo(dtype).eps for dtype in floats)])
        shapes = [each.shape for each in examples]
        self._is_signed = True
        self._usual = self._compare(shapes)
        if self._usual is None or not all(each.is_finite for each in self._usual):
            self._is_signed = False  # For a logarithm, a root or a variance.
            self._usual = self._compare(shapes)

    def at(self, shapes: Shapes) -> Verdict:
        """Whether the two are about as close there as at the examples. In doubt, they differ."""
        if self._usual is None:
            return Verdict.DIFFER
        found = self._compare(shapes)
        if found is None:
            return Verdict.INVALID
        pairs = zip(found, self._usual, strict=True)
        alike = all(each.is_like(usual, self._rounding) for each, usual in pairs)
        return Verdict.AGREE if alike else Verdict.DIFFER

    def _compare(self, shapes: Shapes) -> list[_Difference] | None:
        with (
            torch.no_grad(),
            torch.random.fork_rng(devices=[]),
            torch.jit.optimized_execution(False),  # type: ignore[attr-defined]
            warnings.catch_warnings(action="ignore"),
        ):
            torch.default_generator.manual_seed(0)
            try:
                draws = [self._run(shapes)]
                fewest = min(ours.numel() for ours, _ in draws[0])
                count = min(math.ceil(_ENOUGH_ELEMENTS / max(fewest, 1)), _MOST_DRAWS)
                count = min(count, math.ceil(_ENOUGH_ELEMENTS**2 / max(1, *map(math.prod, shapes))))
                draws += [self._run(shapes) for _ in range(count - 1)]
            except Exception:
                return None
        if any(ours.shape != theirs.shape for ours, theirs in draws[0]):
            return None
        return [_difference(pairs) for pairs in zip(*draws, strict=True)]

    def _run(self, shapes: Shapes) -> list[tuple[torch.Tensor, torch.Tensor]]:
        inputs = list(map(self._draw, self._examples, shapes))
        ours, theirs = (
            [leaf for _, leaf in leaves(method(*map(torch.clone, inputs)), "")]
            for method in (self._script.pattern, self._script.replacement)
        )
        return list(zip(ours, theirs, strict=True))

    def _draw(self, example: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
        if example.is_floating_point():
            drawn = torch.randn(shape) if self._is_signed else 0.1 + 0.8 * torch.rand(shape)
            return drawn.to(example.dtype)
        # Indices and divisors are valid among the example's values, if those vary at all.
        choices: torch.Tensor = example.unique()
        if len(choices) < 2:
            choices = torch.tensor([0, 1] if self._is_signed else [1, 2]).to(example.dtype)
        return choices[torch.randint(len(choices), shape)]


def _difference(pairs: Sequence[tuple[torch.Tensor, torch.Tensor]]) -> _Difference:
    ours, theirs = (torch.stack(each).double() for each in zip(*pairs, strict=True))
    finite = ours.isfinite() & theirs.isfinite()
    error, magnitude = (float(each[finite].abs().mean()) for each in (ours - theirs, ours))
    return _Difference(error, magnitude, bool(finite.all()))
