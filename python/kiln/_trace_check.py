"""Checks that a trace did not bake in what its examples happened to be. This module needs torch."""

from collections.abc import Sequence
from typing import Any

from kiln._arguments import Spec, leaves
from kiln._arrays import is_array
from kiln._examples import Examples
from kiln._named_sizes import NamedSizes
from kiln._runtime import Error
from kiln._size_search import SizeSearch
from kiln._trace_comparison import Comparison, Rejected
from kiln._tracing import Program, Tensors

_WHY = (
    "A trace bakes in Python code that depends on a size or a value; script that code, fix or "
    "bound the size, or say with check_inputs where to check"
)


def read_check_inputs(given: Any, program: Program) -> list[dict[str, Any]]:
    """Values for the arguments, from each item of `check_inputs`."""
    if not isinstance(given, list | tuple):
        raise Error("check_inputs must be a list, with items like example_inputs: [(x, y)]")
    cases = [Examples(item, program.parameters).copies() for item in given]
    for i, values in enumerate(cases):
        if _outline(values) != _outline(program.examples.values):
            raise Error(
                f"check_inputs[{i}] has {_outline(values)}, "
                f"but example_inputs has {_outline(program.examples.values)}"
            )
    return [{name: values[name] for name in program.examples.values} for values in cases]


def _outline(values: dict[str, Any]) -> list[str]:
    """Where the tensors are, and the values of what a trace fixes."""
    return sorted(
        path if is_array(leaf) else f"{path}={leaf!r}"
        for name, value in values.items()
        for path, leaf in leaves(value, name)
    )


class TraceCheck:
    """Each check raises where the trace is wrong, and returns what calls for a warning."""

    def __init__(self, program: Program, script: Any) -> None:
        self._program = program
        self._comparison = Comparison(program, script)
        self._doubts: list[str] = []

    def on_examples(self, recorded: Tensors) -> list[str]:
        with self._program.rerunning():
            difference = self._comparison.with_recording(recorded)
        if difference is None or not difference.is_certain:
            return []
        return [
            f"the trace does not repeat the call that it recorded: {difference.what}. "
            "A trace loses writes through .data or NumPy, and those to the tensors of a list"
        ]

    def on_inputs(self, cases: Sequence[dict[str, Any]]) -> list[str]:
        with self._program.rerunning():
            for i, values in enumerate(cases):
                try:
                    self._check(values, f"check_inputs[{i}]")
                except Rejected as error:
                    raise Error(f"the module itself fails on check_inputs[{i}]: {error}") from error
        return self._doubts[:1]

    def over_sizes(self, method: Spec, dims: Sequence[str]) -> list[str]:
        """`dims` are the bounds as they were given."""
        sizes = NamedSizes(method, self._program.examples, dims)
        with self._program.rerunning():
            unchecked = SizeSearch(self._program, sizes, self._check_unless_rejected).run()
        return self._doubts[:1] + [f"{gap}; check_inputs says where to check" for gap in unchecked]

    def _check_unless_rejected(self, values: dict[str, Any], where: str, place: str) -> bool:
        try:
            self._check(values, where, place)
        except Rejected:
            return False
        return True

    def _check(self, values: dict[str, Any], where: str, place: str = "") -> None:
        if (difference := self._comparison.at(values)) is None:
            return
        see = f" (see {place})" if place else ""
        if difference.is_certain:
            raise Error(
                f"the compiled model differs from the module at {where}: {difference.what}{see}. "
                + _WHY
            )
        self._doubts.append(
            f"{difference.what} differs from the module's at {where}{see}, by what may be "
            f"rounding. {_WHY}"
        )
