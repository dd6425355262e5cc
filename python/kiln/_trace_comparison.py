"""Compares a trace with the program that it was recorded from. This module needs torch.

Both run on PyTorch's own kernels, so neither Kiln's rounding nor mixed precision blurs the result.
"""

import functools
from dataclasses import dataclass
from typing import Any

import torch

from kiln._tracing import Program, Tensors, Values

# Relative errors: what two ways to one result often differ by, and what they hardly ever do.
_ROUNDING = {
    torch.float64: (1e-12, 1e-9),
    torch.float32: (5e-6, 5e-5),
    torch.float16: (2e-3, 2e-2),
    torch.bfloat16: (2e-2, 1e-1),
}
# The same for code that takes another way whenever it is traced, and for such code if it quantizes.
_TRACING_ERROR = 1e-3
_QUANTIZED_TRACING_ERROR = 0.5


class Rejected(Exception):
    """The program itself does not take these inputs."""


@dataclass(frozen=True)
class Difference:
    what: str
    is_certain: bool = True
    """False where rounding may be the cause."""


class Comparison:
    def __init__(self, program: Program, script: Any) -> None:
        self._program = program
        self._script = script
        graph = getattr(script, program.method).inlined_graph
        self._quantizes = any("quantize" in node.kind() for node in graph.nodes())

    def at(self, values: Values) -> Difference | None:
        """Raises `Rejected` if the program fails on `values`."""
        torch.rand(())  # A draw that the trace has baked in shows only beside other draws.
        try:
            expected = self._program.effects(self._program.call, values)
        except Exception as error:
            raise Rejected(f"{type(error).__name__}: {error}") from error
        try:
            actual = self._replayed(values)
        except (RuntimeError, IndexError, ValueError) as error:
            return Difference(f"the trace fails with: {str(error).strip().splitlines()[-1]}")
        if not self._compare(actual, expected):
            return None

        # A second trace, made here, tells what was baked in from what any trace would change.
        try:
            retraced = self._program.effects(self._program.call_traced, values)
        except Exception:
            retraced = expected
        allowed = _QUANTIZED_TRACING_ERROR if self._quantizes else _TRACING_ERROR
        return self._compare(actual, retraced) or self._compare(actual, expected, allowed)

    def with_recording(self, recorded: Tensors) -> Difference | None:
        """Needs no further call of the program."""
        return self._compare(self._replayed(self._program.examples.values), recorded)

    def _replayed(self, values: Values) -> Tensors:
        return self._program.effects(functools.partial(self._program.replay, self._script), values)

    def _compare(self, ours: Tensors, theirs: Tensors, allowed: float = 0) -> Difference | None:
        if odd := sorted(ours.keys() ^ theirs.keys()):
            return Difference(f"only one of them sets {odd[0]}")
        found = [_difference(name, ours[name], want, allowed) for name, want in theirs.items()]
        return max(filter(None, found), key=lambda each: each.is_certain, default=None)


def _difference(
    name: str, got: torch.Tensor, want: torch.Tensor, allowed: float
) -> Difference | None:
    if got.shape != want.shape:
        return Difference(f"{name} has the shape {list(got.shape)}, not {list(want.shape)}")
    if got.dtype != want.dtype:
        return Difference(f"{name} has the dtype {got.dtype}, not {want.dtype}")
    if got.equal(want):
        return None
    if want.dtype not in _ROUNDING:
        # Rounding can change an index or a comparison by any amount, so this proves nothing.
        return None if allowed >= _QUANTIZED_TRACING_ERROR else Difference(name, is_certain=False)
    error = _relative_error(got.double(), want.double())
    usual, largest = (max(limit, allowed) for limit in _ROUNDING[want.dtype])
    if error > largest:
        return Difference(f"{name} has other values")
    return Difference(name, is_certain=False) if error > usual else None


def _relative_error(got: torch.Tensor, want: torch.Tensor) -> float:
    """Small elements count as much as a typical one, which a masked -1e9 does not change."""
    magnitudes = want.abs().nan_to_num(0, 0)
    nonzero = magnitudes[magnitudes > 0]
    errors = (got - want).abs() / magnitudes.clamp(min=nonzero.median() if len(nonzero) else 1.0)
    same = (got == want) | (got.isnan() & want.isnan())
    return float(errors.masked_fill(same, 0).nan_to_num(torch.inf).max())
