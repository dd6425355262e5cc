"""Runs a model on separate rows, as few calls of whole batches."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kiln import _numbers
from kiln._arguments import Spec, leaves
from kiln._arrays import NUMPY_NAMES
from kiln._model import Model
from kiln._runtime import Error, Timeout
from kiln._sizes import Point, evaluate, names_in

Arrays = dict[str, Any]

# One more call is taken to cost as much as so many rows, so a batch holds no more padding.
_ROWS_IN_A_CALL = 2
# How far a row's results may move with its batch, over their largest magnitude.
_ROUNDING = {"original": 1e-3, "fp16": 2e-2}
_COARSE_ROUNDING = 0.1


@dataclass(frozen=True)
class Row:
    """One example's inputs, without the dimension of the batch."""

    arrays: list[Any]
    sizes: Point


class Layout:
    """How a method's inputs and outputs hold rows. Refuses a method that has none."""

    def __init__(self, description: Spec, method: str | None, pad: Mapping[str, float]) -> None:
        methods = {each["name"]: each for each in description["methods"]}
        self.method = method or ("forward" if "forward" in methods else next(iter(methods)))
        if self.method not in methods:
            raise Error(f"the model has no method {method!r}, only {list(methods)}")
        spec = methods[self.method]
        self.inputs: list[Spec] = spec["inputs"]
        self.outputs = {_name_of(output): output for output in spec["outputs"]}
        if description["state"] or any(each["written"] for each in self.inputs):
            raise Error("rows cannot share a model that has state, or that writes to an input")
        self.bounds = {size["name"]: (size["min"], size["max"]) for size in spec["sizes"]}
        self.fewest_rows, self.most_rows = self.bounds.pop(self._find_batch())
        self.fills = self._read_fills(pad)
        self.padded = self._find_padded(pad)

    def _find_batch(self) -> str:
        batch = next((spec["shape"][0] for spec in self.inputs if spec["shape"]), None)
        for spec in [*self.inputs, *self.outputs.values()]:
            first, *rest = spec["shape"] or [None]
            if first != batch or not str(batch).isidentifier() or batch in _names_in_shape(rest):
                raise Error(
                    "each input and output must start with one named size, and have it nowhere "
                    f"else, as with --input x:batch,8; {spec['name']!r} has {spec['shape']}"
                )
        return str(batch)

    def _read_fills(self, pad: Mapping[str, float]) -> list[Any]:
        names = [spec["name"] for spec in self.inputs]
        if unknown := [name for name in pad if name not in names]:
            raise Error(f"pad names {unknown[0]!r}, but the inputs are {names}")
        for spec in [*self.inputs, *self.outputs.values()]:
            if spec["dtype"] == "bf16":
                raise Error(f"{spec['name']!r} is bf16, which NumPy does not have")
        return [
            _numbers.tensor_input(pad.get(name, 0), spec["dtype"], f"pad[{name!r}]")
            for name, spec in zip(names, self.inputs, strict=True)
        ]

    def _find_padded(self, pad: Mapping[str, float]) -> set[str]:
        padded = {
            name
            for spec in self.inputs
            if spec["name"] in pad
            for name in _names_in_shape(spec["shape"][1:])
        }
        for spec in self.inputs:
            shared = padded & _names_in_shape(spec["shape"])
            if shared and spec["name"] not in pad:
                raise Error(f"pad needs a value for {spec['name']!r}, which has {min(shared)} too")
            if any(padded & names_in(s) and not str(s).isidentifier() for s in spec["shape"]):
                raise Error(f"cannot pad {spec['name']!r}, whose shape is {spec['shape']}")
        known = _names_in_shape([size for spec in self.inputs for size in spec["shape"]])
        for name, spec in self.outputs.items():
            if _names_in_shape(spec["shape"]) - known:
                raise Error(f"cannot cut rows out of {name!r}, whose shape depends on the data")
        return padded

    def read(self, given: Mapping[str, Any]) -> Row:
        """Keys that are no input are ignored."""
        arrays, sizes = [], dict[str, int]()
        for spec in self.inputs:
            label = f"input {spec['name']!r}"
            if spec["name"] not in given:
                raise Error(f"{label} is missing; the row has {list(given)}")
            array = given[spec["name"]]
            if not (isinstance(array, np.ndarray) and array.dtype == NUMPY_NAMES[spec["dtype"]]):
                numbers = array.tolist() if hasattr(array, "tolist") else array
                array = _numbers.tensor_input(numbers, spec["dtype"], label)
            wanted = spec["shape"][1:]
            if array.ndim != len(wanted) or any(
                have != (size if isinstance(size, int) else sizes.setdefault(size, have))
                for size, have in zip(wanted, array.shape, strict=True)
            ):
                where = f", with {sizes}" if sizes else ""
                raise Error(
                    f"a row of {label} has the shape {list(array.shape)}, not {wanted}{where}"
                )
            arrays.append(array)
        for name, (low, high) in self.bounds.items():
            if not low <= sizes[name] <= high:
                raise Error(f"a row has {name}={sizes[name]}, outside its bounds {low}..{high}")
        return Row(arrays, sizes)


class Batcher:
    """Rows share a call if they agree in every size that is not padded."""

    def __init__(self, model: Model, layout: Layout) -> None:
        self._call = model.method(layout.method)
        self._layout = layout
        description = model.describe()
        self._rounding = _ROUNDING.get(description["precision"], _COARSE_ROUNDING)
        self._is_random = description["random"]
        self._most_rows = layout.most_rows
        # How many batches have run, unpadded and padded.
        self._counts = Counter[bool]()
        self._checked_sizes: set[tuple[int, ...]] = set()

    def run(self, rows: Sequence[Row]) -> list[Arrays | Error]:
        """A row that fails gets its error, and spoils no other."""
        results: dict[int, Arrays | Error] = {}
        for batch in self._batches(rows):
            results.update(zip(batch, self._run_or_split([rows[i] for i in batch]), strict=True))
        return [results[index] for index in range(len(rows))]

    def _batches(self, rows: Sequence[Row]) -> Iterator[list[int]]:
        weights = [sum(array.size for array in row.arrays) for row in rows]
        groups = defaultdict(list)
        for index in sorted(range(len(rows)), key=weights.__getitem__):
            unpadded = (
                n for size, n in rows[index].sizes.items() if size not in self._layout.padded
            )
            groups[tuple(unpadded)].append(index)
        for group in groups.values():
            batch, total = list[int](), 0
            for index in group:
                padding = len(batch) * weights[index] - total
                is_full = len(batch) >= self._most_rows
                if is_full or padding * len(batch) > _ROWS_IN_A_CALL * total:
                    yield batch
                    batch, total = [], 0
                batch.append(index)
                total += weights[index]
            yield batch

    def _run_or_split(self, rows: list[Row]) -> list[Arrays | Error]:
        try:
            results = self._run_together(rows)
        except Error as error:
            if len(rows) == 1 or isinstance(error, Timeout):
                return [error] * len(rows)
            half = len(rows) // 2
            return self._run_or_split(rows[:half]) + self._run_or_split(rows[half:])
        return self._checked(rows, results) if len(rows) > 1 else [*results]

    def _checked(self, rows: list[Row], results: list[Arrays]) -> list[Arrays | Error]:
        """Runs the smallest row alone too, in batch 1, 2, 4, ... and where its sizes are new."""
        is_padded = any(row.sizes != rows[0].sizes for row in rows)
        sizes, count = tuple(rows[0].sizes.values()), self._counts[is_padded] + 1
        if count.bit_count() == 1 or (is_padded and sizes not in self._checked_sizes):
            (alone,) = self._run_or_split(rows[:1])
            if isinstance(alone, Error):
                return [alone, *self._run_or_split(rows[1:])]
            if not self._is_random and not self._agree(alone, results[0], is_padded):
                self._most_rows = 1
                return [result for row in rows for result in self._run_or_split([row])]
            self._checked_sizes.add(sizes)
        self._counts[is_padded] = count
        return [*results]

    def _run_together(self, rows: list[Row]) -> list[Arrays]:
        filled = rows + rows[:1] * (self._layout.fewest_rows - len(rows))
        inputs = {
            spec["name"]: _stacked([row.arrays[i] for row in filled], self._layout.fills[i])
            for i, spec in enumerate(self._layout.inputs)
        }
        outputs = [leaf for _, leaf in leaves(self._call(**inputs), "") if leaf is not None]
        named = list(zip(self._layout.outputs.items(), outputs, strict=True))
        return [
            {name: self._cut(output[index, ...], spec, row) for (name, spec), output in named}
            for index, row in enumerate(rows)
        ]

    def _cut(self, output: Any, spec: Spec, row: Row) -> Any:
        padded = self._layout.padded
        if not padded:
            return output
        ends = (evaluate(s, row.sizes) if padded & names_in(s) else None for s in spec["shape"][1:])
        return output[(*map(slice, ends), ...)]

    def _agree(self, alone: Arrays, batched: Arrays, is_padded: bool) -> bool:
        """Rounding can change an integer, such as an argmax, so that is only a warning."""
        cause = "padding, or the other rows," if is_padded else "the other rows"
        for name, expected in alone.items():
            if expected.dtype.kind == "f":
                bound = self._rounding * np.abs(expected[np.isfinite(expected)]).max(initial=0)
                if not np.allclose(batched[name], expected, rtol=0, atol=bound, equal_nan=True):
                    self._counts.clear()
                    raise Error(f"{cause} changed a row's {name!r}, so this model cannot batch so")
            elif not np.array_equal(batched[name], expected):
                warnings.warn(f"{cause} changed a row's {name!r}; rows now run alone", stacklevel=1)
                return False
        return True


def _name_of(output: Spec) -> str:
    """A result's own keys, where it has any."""
    has_keys = any(isinstance(step, str) for step in output["place"])
    return ".".join(map(str, output["place"])) if has_keys else str(output["name"])


def _names_in_shape(shape: Sequence[int | str]) -> set[str]:
    return {name for size in shape for name in names_in(size)}


def _stacked(arrays: list[Any], fill: Any) -> Any:
    shape = map(max, zip(*(array.shape for array in arrays), strict=True))
    stacked: Any = np.full((len(arrays), *shape), fill)
    for index, array in enumerate(arrays):
        stacked[(index, *map(slice, array.shape))] = array
    return stacked
