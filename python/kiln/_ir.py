"""The ops and values of a graph, as `--kiln-describe-graph` prints them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """An op's result, or a region's argument."""

    type: str
    """As the IR spells it."""
    shape: tuple[int | str, ...] | None
    """A size that is chosen at run time is an expression. None unless it is a typed tensor."""
    dtype: str | None
    is_constant: bool
    """Whether it needs no input and has a fixed shape, so that `Graph.fold` can compute it."""
    _number: int
    _producer: list["Op"] = field(default_factory=list)
    _users: list["Op"] = field(default_factory=list)

    @property
    def op(self) -> "Op | None":
        """None for an argument."""
        return next(iter(self._producer), None)

    @property
    def users(self) -> tuple["Op", ...]:
        return tuple(self._users)

    def __repr__(self) -> str:
        return self.type if self.shape is None else f"{self.dtype}{list(self.shape)}"


@dataclass(frozen=True, eq=False)
class Region:
    arguments: tuple[Value, ...]
    ops: tuple["Op", ...]


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    name: str
    """Such as "kiln.matmul"."""
    attributes: Mapping[str, Any]
    module_path: str
    """The PyTorch module that it came from, such as "encoder.layer.0". Empty for the root."""
    source: str | None
    """The file and line that it came from."""
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    regions: tuple[Region, ...]

    def walk(self) -> Iterator["Op"]:
        """The ops inside this one, at any depth, in order."""
        for region in self.regions:
            for op in region.ops:
                yield op
                yield from op.walk()

    def __repr__(self) -> str:
        kinds = ("function", "combiner", "callee", "kernel", "symbol", "sym_name")
        words = [self.name, *(str(self.attributes[key]) for key in kinds if key in self.attributes)]
        place = f" in {self.module_path}" if self.module_path else ""
        return f"<{' '.join(words)} {list(self.operands)} -> {list(self.results)}{place}>"


def read_module(description: Mapping[str, Any]) -> Op:
    values = [
        Value(
            entry["type"],
            tuple(entry["shape"]) if "shape" in entry else None,
            entry.get("dtype"),
            entry["foldable"],
            number,
        )
        for number, entry in enumerate(description["values"])
    ]

    def named(numbers: Sequence[int]) -> tuple[Value, ...]:
        return tuple(values[number] for number in numbers)

    def read_region(entry: Mapping[str, Any]) -> Region:
        return Region(named(entry["arguments"]), tuple(map(read_op, entry["ops"])))

    def read_op(entry: Mapping[str, Any]) -> Op:
        op = Op(
            entry["name"],
            MappingProxyType(entry["attributes"]),
            entry["module_path"],
            entry.get("source"),
            named(entry["operands"]),
            named(entry["results"]),
            tuple(map(read_region, entry["regions"])),
        )
        for operand in dict.fromkeys(op.operands):
            operand._users.append(op)
        for result in op.results:
            result._producer.append(op)
        return op

    return read_op(description["module"])
