"""Turns torch tensors, NumPy arrays and numbers into what the runtime reads. Imports no torch."""

import functools
import sys
import types
from typing import Any

import numpy as np

from kiln._runtime import Error

# In the order of `kiln_dtype`.
_DTYPE_NAMES = {
    "bool": "bool",
    "uint8": "u8",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
}
NUMPY_NAMES = {ours: theirs for theirs, ours in _DTYPE_NAMES.items()}


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_cuda(value: Any) -> bool:
    return is_torch(value) and value.is_cuda


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_torch(value)


def torch_copy(value: Any) -> Any:
    """An array as a torch tensor with memory of its own, and anything else as it is."""
    if isinstance(value, np.ndarray):
        return sys.modules["torch"].from_numpy(_dense_array(value).copy())
    return value.detach().clone() if is_torch(value) else value


@functools.cache
def dtype_name(dtype: object) -> str | None:
    """Kiln's name for a torch or NumPy dtype, if it has one."""
    if isinstance(dtype, np.dtype):
        return _DTYPE_NAMES.get(dtype.name) if dtype.kind in "biuf" else None
    return _DTYPE_NAMES.get(str(dtype).removeprefix("torch."))


def dense(value: Any, label: str, gpu: int | None = None) -> Any:
    """`value` in row-major order, copied only where it has to be. Errors call it `label`.

    It must be on the CPU, or on the GPU that has the number `gpu`.
    """
    from_torch = is_torch(value)
    if not from_torch and not isinstance(value, np.ndarray | np.generic):
        raise Error(f"{label} must be a torch tensor or a NumPy array, not {type(value).__name__}")
    if dtype_name(value.dtype) is None:
        advice = "; pass torch.view_as_real of it" if "complex" in str(value.dtype) else ""
        raise Error(f"{label} has the unsupported dtype {value.dtype}{advice}")
    return _dense_tensor(value, label, gpu) if from_torch else _dense_array(value)


def dense_parameter(value: Any, label: str) -> Any:
    """As `dense`, but takes floating dtypes that the runtime lacks too, such as those of 8 bits."""
    if is_cuda(value):
        value = value.detach().cpu()
    if is_array(value) and dtype_name(value.dtype) is None:
        if is_torch(value) and value.is_floating_point():
            value = value.float()
        elif isinstance(value, np.ndarray) and value.dtype.kind == "f":
            value = value.astype(np.float64)
        # An artifact holds a complex parameter as pairs of reals.
        elif is_torch(value) and value.is_complex():
            value = sys.modules["torch"].view_as_real(value.detach().resolve_conj())
        elif isinstance(value, np.ndarray) and value.dtype.kind == "c":
            value = np.stack([value.real, value.imag], axis=-1)
    return dense(value, label)


def _dense_tensor(tensor: Any, label: str, gpu: int | None) -> Any:
    torch = sys.modules["torch"]
    if torch.jit.is_tracing():
        raise Error("a compiled model cannot be traced: the trace would keep this call's results")
    if not (tensor.is_cpu or (tensor.is_cuda and tensor.get_device() == gpu)):
        places = "the CPU" if gpu is None else f"cuda:{gpu}, where the model is, or to the CPU"
        raise Error(f"{label} is on {tensor.device}; move it to {places}")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise Error(f"{label} is sparse or nested; make it dense")
    if tensor.requires_grad:
        tensor = tensor.detach()
    # DLPack knows nothing of a negation that PyTorch has put off.
    if tensor.is_neg():
        tensor = tensor.resolve_neg()
    tensor = tensor.contiguous()
    return tensor.clone() if tensor.data_ptr() % tensor.element_size() else tensor


def _dense_array(value: Any) -> Any:
    native = None if value.dtype.isnative else value.dtype.newbyteorder()
    array = np.asarray(value, native, order="C")
    return array if array.flags.aligned else array.copy()


def share_memory(first: Any, second: Any) -> bool:
    return np.shares_memory(_as_numpy(first), _as_numpy(second))


def _as_numpy(value: Any) -> Any:
    """The same memory, though not always the same dtype."""
    if not is_torch(value):
        return value
    if value.is_cuda:
        return _addresses_of(value)
    is_bfloat = dtype_name(value.dtype) == "bf16"
    tensor = value.detach()
    return (tensor.view(sys.modules["torch"].int16) if is_bfloat else tensor).numpy(force=True)


def _addresses_of(tensor: Any) -> Any:
    """An array with the addresses of a tensor on a GPU. It must never be read."""
    if not tensor.numel():
        return np.empty(0)
    size = tensor.element_size()
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), True),
        "typestr": f"|V{size}",
        "shape": tuple(tensor.shape),
        "strides": tuple(size * step for step in tensor.stride()),
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))
