"""Notes what Python takes from the trace of a rewrite. This module needs torch."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kiln._runtime import Error

_GIVE_SIZES = ("shape", "size", "numel", "nelement", "__len__")
_GIVE_NUMBERS = ("__int__", "__index__", "__float__", "item", "tolist", "numpy", "__array__")
_GIVE_TEXT = ("__format__", "__repr__")
_GIVE_BOOLS = ("__bool__", "is_nonzero", "__contains__", "equal", "allclose")
_GIVE_LAYOUT = ("stride", "storage_offset", "nbytes", "is_contiguous", "dim_order", "is_set_to")
_GIVE_MEMORY = ("data_ptr", "storage", "untyped_storage")

TELL_SHAPE = (*_GIVE_BOOLS, *_GIVE_LAYOUT, *_GIVE_MEMORY)
"""What Python may have learnt anything about a shape from."""
TELL_RANK = (*TELL_SHAPE, "dim", "ndim", "ndimension", "shape")
TELL_DTYPE = ("dtype", "element_size", "itemsize", "nbytes", *_GIVE_MEMORY)


class Watcher(TorchFunctionMode):
    def __init__(self, role: str, caught: list[warnings.WarningMessage]) -> None:
        """`caught` is where the warnings go meanwhile."""
        super().__init__()
        self.asked: set[str] = set()
        """The functions and properties of tensors that were used."""
        self.taken: list[list[int]] = []
        """For each time that Python took a number, the sizes that it came of."""
        self._role = role
        self._caught = caught
        # What comes of constants and of these sizes alone. Holding it keeps its id from reuse.
        self._known: dict[int, tuple[Any, set[int]]] = {}

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        earlier = len(self._caught)
        result = function(*args, **(kwargs or {}))
        if not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            return result
        # An operator may itself take a number, as for an `eps`.
        warned = any(each.category is torch.jit.TracerWarning for each in self._caught[earlier:])  # type: ignore[attr-defined]
        name = getattr(function, "__name__", "")
        name = getattr(function.__self__, "__name__", "") if name == "__get__" else name
        self.asked.add("shape" if isinstance(result, torch.Size) else name)

        given = [id(tensor) for tensor in _tensors_in((args, kwargs))]
        is_known = all(key in self._known for key in given)
        sizes = {size for key in given if key in self._known for size in self._known[key][1]}
        if name in _GIVE_NUMBERS + _GIVE_BOOLS and not is_known:
            raise Error(f"the {self._role} takes a tensor's value into Python, which a trace fixes")
        if warned or name in _GIVE_NUMBERS + _GIVE_TEXT:
            self.taken.append(sorted(sizes))
        if is_known or name in _GIVE_SIZES:
            for tensor in _tensors_in(result):
                self._known[id(tensor)] = tensor, sizes if is_known else {_untraced(tensor)}
        return result


def _untraced(size: Any) -> int:
    with warnings.catch_warnings(action="ignore"):
        return int(size)


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """While tracing, a `torch.Size` and a slice hold tensors too."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, slice):
        yield from _tensors_in((value.start, value.stop, value.step))
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(item)
