"""Runs an artifact through libkiln_runtime, for what only the C API can do."""

import ctypes as c
import functools
import shutil
from pathlib import Path

import numpy as np

RUN_FAILED, OUT_OF_MEMORY, CANCELLED = 5, 6, 7
DTYPES = {np.dtype(np.int64): 5, np.dtype(np.float32): 8}
Allocator = c.CFUNCTYPE(c.c_void_p, c.c_void_p, c.c_size_t, c.c_size_t)


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("shape", c.POINTER(c.c_int64)),
        ("rank", c.c_int32),
        ("dtype", c.c_int32),
    )

    @staticmethod
    def of(array):
        shape = (c.c_int64 * array.ndim)(*array.shape)
        return Tensor(array.ctypes.data, shape, array.ndim, DTYPES[array.dtype])

    def view(self):
        [dtype] = [dtype for dtype, number in DTYPES.items() if number == self.dtype]
        shape = self.shape[: self.rank]
        memory = (c.c_byte * (dtype.itemsize * int(np.prod(shape)))).from_address(self.data)
        return np.frombuffer(memory, dtype).reshape(shape)


@functools.cache
def library():
    found = c.CDLL(Path(shutil.which("kiln-run")).parents[1] / "lib" / "libkiln_runtime.so")
    found.kiln_last_error.restype = c.c_char_p
    return found


class Context:
    """For methods with one output."""

    def __init__(self, path):
        self.model, self.handle = c.c_void_p(), c.c_void_p()
        assert library().kiln_model_load(bytes(path), 0, c.byref(self.model)) == 0
        assert library().kiln_context_create(self.model, 0, c.byref(self.handle)) == 0

    def run(self, name, *arrays):
        """The status, and then the message or the output, which is in the context's memory."""
        method, outputs = c.c_size_t(), c.POINTER(Tensor)()
        assert library().kiln_model_find_method(self.model, name.encode(), c.byref(method)) == 0
        inputs = (Tensor * len(arrays))(*map(Tensor.of, arrays))
        count = c.c_size_t(len(arrays))
        status = library().kiln_run(self.handle, method, inputs, count, c.byref(outputs))
        return status, library().kiln_last_error().decode() if status else [outputs[0].view()]

    def cancel(self):
        library().kiln_context_cancel(self.handle)

    def trim(self):
        library().kiln_context_trim(self.handle)

    def set_memory_limit(self, limit):
        library().kiln_context_set_memory_limit(self.handle, c.c_size_t(limit))

    def set_output_allocator(self, allocate):
        self.allocator = Allocator(allocate)
        library().kiln_context_set_output_allocator(self.handle, self.allocator, None)

    def close(self):
        library().kiln_context_free(self.handle)
        library().kiln_model_free(self.model)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
