"""Makes inputs like the examples, at other values of the named sizes. This module needs torch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from kiln._arguments import Spec, leaves, map_leaves
from kiln._examples import Examples
from kiln._sizes import Point, evaluate

# The largest stride or patch that sizes are expected to be multiples of.
_COARSEST_STEP = 64


def spell(point: Point) -> str:
    return ", ".join(f"{name}={size}" for name, size in point.items())


class NamedSizes:
    """`example` is where the examples are, and `bounds` includes both ends."""

    def __init__(self, method: Spec, examples: Examples, dims: Sequence[str]) -> None:
        self._examples = examples
        self._shapes = {spec["argument"]: spec["shape"] for spec in method["inputs"]}
        # Few models mean to take an empty input, unless a bound says so.
        ranges = dict(dim.replace(" ", "").partition("=")[::2] for dim in dims)
        self.bounds = {
            (name := size["name"]): (
                size["min"] if ranges.get(name, "")[:1].isdigit() else min(1, size["max"]),
                size["max"],
            )
            for size in method["sizes"]
        }
        found = {
            name: size
            for path, tensor in _paths(examples.values)
            for name, size in zip(self._shapes.get(path, ()), _shape_of(tensor), strict=False)
        }
        self.example = {name: found.get(name, 1) for name in self.bounds}

    def clamp(self, point: Point) -> Point:
        return {name: min(max(point[name], low), high) for name, (low, high) in self.bounds.items()}

    def neighbours(self, point: Point) -> Iterator[list[Point]]:
        """For a model that takes only multiples: `point` rounded both ways, ever more coarsely."""
        moved = [name for name in point if point[name] != self.example[name]]
        unit = math.gcd(*(self.example[name] for name in moved))
        for step in sorted({*range(2, _COARSEST_STEP + 1), unit} - {0, 1}):
            if unit % step == 0:
                up = point | {name: -(-point[name] // step) * step for name in moved}
                down = point | {name: point[name] // step * step for name in moved}
                yield [near for near in (up, down) if near == self.clamp(near) != self.example]

    def inputs(self, point: Point) -> Iterator[dict[str, Any]]:
        """Values for the arguments, likeliest first."""
        counted = self._resized(point, counts_on=True)
        yield counted
        repeated = self._resized(point, counts_on=False)
        pairs = zip(_paths(counted), _paths(repeated), strict=True)
        if any(_is_integer(a) and not a.equal(b) for (_, a), (_, b) in pairs):
            yield repeated

    def _resized(self, point: Point, *, counts_on: bool) -> dict[str, Any]:
        paths = (path for path, _ in _paths(self._examples.values))

        def resize(tensor: Any) -> Any:
            shape = self._shapes.get(next(paths))
            if shape is None:
                return tensor
            for dim, size in enumerate(shape[: tensor.dim()]):
                tensor = _with_size(tensor, dim, evaluate(size, point), counts_on)
            if tensor.is_floating_point() and not tensor.any():  # Zeros hide most differences.
                return tensor.normal_(generator=torch.Generator().manual_seed(0))
            return tensor

        resized: dict[str, Any] = map_leaves(resize, self._examples.copies())
        return resized


def _paths(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each leaf, under the name that a trace gives it."""
    for name, value in map_leaves(lambda leaf: leaf, values, keep_fields=False).items():
        yield from leaves(value, name)


def _shape_of(value: Any) -> Sequence[int]:
    return getattr(value, "shape", ())


def _is_integer(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in (torch.int32, torch.int64)


def _with_size(tensor: torch.Tensor, dim: int, size: int, counts_on: bool) -> torch.Tensor:
    """Repeats or drops elements, so that indices and masks stay valid. Positions may count on."""
    have = tensor.size(dim)
    if have == 0:
        return tensor.new_zeros([*tensor.shape[:dim], size, *tensor.shape[dim + 1 :]])
    places = torch.arange(size)
    resized = tensor.index_select(dim, places % have)
    if counts_on and _is_integer(tensor) and have > 1 and (tensor.diff(dim=dim) == 1).all():
        resized.movedim(dim, -1).add_(places // have * have)
    return resized
