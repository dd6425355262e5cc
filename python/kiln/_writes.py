"""Makes a model's write to an input look as PyTorch's own would."""

import functools
import sys
from typing import Any

import numpy as np

from kiln._arrays import is_torch
from kiln._runtime import Error


def check_writable(value: Any, label: str) -> None:
    """Refuses what PyTorch would not write to, and what would not show the write."""
    if problem := _torch_problem(value) if is_torch(value) else _numpy_problem(value):
        raise Error(f"the model writes to {label}, which {problem}")


def _numpy_problem(value: Any) -> str | None:
    if not isinstance(value, np.ndarray | np.generic):
        return f"must be a torch tensor or a NumPy array, not {type(value).__name__}"
    if not value.flags.writeable:
        return "is read-only"
    return _repeats(value.shape, value.strides)


def _torch_problem(tensor: Any) -> str | None:
    torch = sys.modules["torch"]
    if tensor.is_inference() and not torch.is_inference_mode_enabled():
        return "is an inference tensor; clone it, or call under torch.inference_mode()"
    base = tensor if tensor._base is None else tensor._base
    if tensor.requires_grad and torch.is_grad_enabled() and (tensor.is_leaf or base.is_leaf):
        return "is a leaf that requires grad, or a view of one; call under torch.no_grad()"
    return _repeats(tensor.shape, tensor.stride())


def _repeats(shape: tuple[int, ...], strides: tuple[int, ...]) -> str | None:
    if all(shape) and any(n > 1 and step == 0 for n, step in zip(shape, strides, strict=True)):
        return "is expanded, so that its elements share memory; clone it"
    return None


def announce(value: Any, label: str) -> None:
    """Tells autograd of a write. It comes before the call, which may write and then fail."""
    if not is_torch(value):
        return
    torch = sys.modules["torch"]
    if not (value.requires_grad and torch.is_grad_enabled()):
        torch.autograd.graph.increment_version(value)
        return
    try:
        _write_function().apply(value)
    except RuntimeError as error:
        raise Error(f"the model writes to {label}: {error}") from None


@functools.cache
def _write_function() -> Any:
    """Stands in the tensor's history, whose gradient would otherwise pass over the write."""

    def forward(context: Any, tensor: Any) -> Any:
        context.mark_dirty(tensor)
        return tensor

    def backward(context: Any, gradient: Any) -> Any:
        raise Error("a compiled model wrote to a tensor in this graph, and has no gradients")

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("KilnWrite", (sys.modules["torch"].autograd.Function,), methods)


def write_back(original: Any, passed: Any) -> None:
    """Shows the caller what the model wrote, where it was passed a copy."""
    if is_torch(original):
        if original.data_ptr() != passed.data_ptr():
            # `data` has a version counter of its own, and `announce` has moved the tensor's.
            original.data.copy_(passed)
    elif original is not passed:
        original[...] = passed
