"""Calls of external kernels in PyTorch programs. Imports torch only when one is made."""

import contextlib
import functools
import math
import os
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from kiln import _arrays, _runtime
from kiln._runtime import Error

Libraries = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None

_libraries: ContextVar[tuple[str, ...]] = ContextVar("libraries", default=())
# The tracer is off while an operator runs, so the operator cannot ask it.
_is_traced = ContextVar("is_traced", default=False)


def library_paths(kernels: Libraries) -> tuple[str, ...]:
    """Absolute, so that a pickled model finds them from any folder."""
    paths = [kernels] if isinstance(kernels, str | os.PathLike) else kernels or ()
    return tuple(os.path.abspath(path) for path in paths)


@contextlib.contextmanager
def use_kernels(kernels: Libraries) -> Iterator[None]:
    """Within it, PyTorch itself can run `kiln.extern`, with the kernels of these libraries."""
    token = _libraries.set(library_paths(kernels) + _libraries.get())
    try:
        yield
    finally:
        _libraries.reset(token)


def extern(symbol: str, *operands: Any, like: Any) -> Any:
    """Calls the C function `symbol` on tensors and numbers. It can be traced and exported.

    The result has the shape and dtype of `like`, whose values are not read. A tuple of tensors
    gives a tuple of results.
    """
    import torch

    is_several = isinstance(like, tuple | list)
    types = list(like) if is_several else [like]
    if not types or not all(map(torch.is_tensor, types)):
        raise Error(f"`like` of {symbol!r} must be a tensor, or a tuple of tensors")
    tensors = [_as_tensor(operand, symbol) for operand in operands]
    token = _is_traced.set(torch.jit.is_tracing())  # type: ignore[attr-defined,no-untyped-call]
    try:
        results = _operator()(symbol, tensors, types)
    finally:
        _is_traced.reset(token)
    return tuple(results) if is_several else results[0]


def _as_tensor(operand: Any, symbol: str) -> Any:
    import torch

    if torch.is_tensor(operand):
        return operand
    for kinds, dtype in (
        ((bool, torch.SymBool), torch.bool),
        ((int, torch.SymInt), torch.int64),
        ((float, torch.SymFloat), torch.float64),
    ):
        if isinstance(operand, kinds):
            return torch.scalar_tensor(operand, dtype=dtype)  # type: ignore[arg-type]
    raise Error(f"{symbol!r} takes tensors and numbers, not {type(operand).__name__}")


@functools.cache
def _operator() -> Any:
    import torch

    name = "kiln::extern"
    torch.library.define(name, "(str symbol, Tensor[] operands, Tensor[] like) -> Tensor[]")
    torch.library.register_fake(name, _allocate)
    torch.library.impl(name, "cpu", _run)
    return torch.ops.kiln.extern


def _allocate(_symbol: str, _operands: list[Any], like: list[Any]) -> list[Any]:
    return [each.new_empty(each.shape) for each in like]


def _run(symbol: str, operands: list[Any], like: list[Any]) -> list[Any]:
    results = _allocate(symbol, operands, like)
    inputs, outputs = (
        [_arrays.dense(each, f"a tensor of {symbol!r}") for each in tensors]
        for tensors in (operands, results)
    )
    libraries = [os.fsencode(path) for path in _libraries.get()]
    status = _runtime.call_kernel(libraries, symbol, inputs, outputs)
    if status is None and _is_traced.get():
        # A trace records the call, and not these values.
        return [each.fill_(math.nan if each.is_floating_point() else 0) for each in results]
    if status is None:
        raise Error(
            f"no library that was given has the external kernel {symbol!r}; name one with "
            "`kernels=`, or run PyTorch within `kiln.use_kernels(...)`"
        )
    if status != 0:
        raise Error(f"the external kernel {symbol!r} failed with status {status}")
    return results
