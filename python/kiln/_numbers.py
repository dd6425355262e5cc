"""Turns Python numbers, and nested lists of them, into a method's inputs."""

import numbers
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from kiln._arrays import NUMPY_NAMES
from kiln._runtime import Error

_ACCEPTED_NUMBERS: dict[str, Any] = {
    "bool": bool | np.bool_,
    "int": numbers.Integral,
    "float": numbers.Real,
}


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Number | np.bool_)


def list_depth(value: object) -> int:
    """How many lists or tuples lie around the first number; 0 if something else comes first."""
    depth = 0
    while isinstance(value, list | tuple) and value:
        value, depth = value[0], depth + 1
        if depth > 64:
            raise Error("an argument's lists nest more than 64 deep")
    return depth if depth and is_number(value) else 0


def scalar_input(value: Any, spec: Mapping[str, Any], label: str) -> Any:
    """For an argument that is an `int`, a `float` or a `bool`."""
    if not isinstance(value, _ACCEPTED_NUMBERS[spec["kind"]]):
        raise Error(f"{label} must be {spec['kind']}, not {type(value).__name__}")
    number = value.item() if isinstance(value, np.generic) else value
    try:
        return np.array(number, NUMPY_NAMES[spec["dtype"]])
    except OverflowError:
        raise Error(f"{label} is {value}, which does not fit {spec['dtype']}") from None


def tensor_input(value: Any, dtype: str, label: str) -> Any:
    """Floats are rounded to `dtype`. For any other, each number must be one that it holds."""
    try:
        given = np.array(value)
    except ValueError:
        raise Error(f"{label} has lists of different lengths") from None
    if given.dtype.kind not in "biuf":
        raise Error(f"{label} must hold real numbers of up to 64 bits, and nothing else")
    if dtype == "bf16":
        if "torch" not in sys.modules:
            raise Error(f"{label} is bf16, which NumPy does not have; pass a torch tensor")
        array = sys.modules["torch"].from_numpy(given).bfloat16()
        kept = array.float().numpy()
    else:
        with np.errstate(all="ignore"):
            array = kept = given.astype(NUMPY_NAMES[dtype])
    lost = np.isinf(kept) != np.isinf(given) if kept.dtype.kind == "f" else kept != given
    if lost.any():
        raise Error(f"{label} holds {given[lost][0]}, which does not fit {dtype}")
    return array
