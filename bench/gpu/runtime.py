"""Kiln's runtime through its C interface, which suits any version of Python."""

import ctypes
import functools
import json
from collections.abc import Iterable
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

BUNDLE = Path(__file__).resolve().parents[2]
DTYPES = {torch.bool: 0, torch.int64: 5, torch.float32: 8}
ALLOW_UNKNOWN_NAMES = 2


class CTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("shape", POINTER(c_int64)),
        ("rank", c_int32),
        ("dtype", c_int32),
    )


class Site(ctypes.Structure):
    _fields_ = (
        *[(name, c_char_p) for name in ("kernel", "module_path")],
        *[(name, c_int64) for name in ("flops", "bytes", "launches", "nanoseconds")],
    )


@functools.cache
def library() -> ctypes.CDLL:
    # The runtime asks for the simulator by name, and finds it if it is loaded.
    for simulator in BUNDLE.glob("libkiln_simulator.so"):
        ctypes.CDLL(str(simulator))
    loaded = ctypes.CDLL(str(BUNDLE / "libkiln_runtime.so"))
    loaded.kiln_last_error.restype = c_char_p
    loaded.kiln_context_site.restype = POINTER(Site)
    return loaded


def succeed(status: int) -> None:
    if status:
        raise RuntimeError(library().kiln_last_error().decode())


def c_tensors(tensors: Iterable[Tensor]) -> Any:
    """They must be dense, and outlive the result."""
    items = [
        CTensor(x.data_ptr(), (c_int64 * x.dim())(*x.shape), x.dim(), DTYPES[x.dtype])
        for x in tensors
    ]
    return (CTensor * len(items))(*items)


class Model:
    """An artifact with one fp32 result, bound to `weights` and called on `inputs`."""

    def __init__(self, path: Path, weights: dict[str, Tensor], inputs: Iterable[Tensor]) -> None:
        kiln, stripped, bound, text = library(), c_void_p(), c_void_p(), c_char_p()
        self.context, self.inputs, self.outputs = c_void_p(), c_tensors(inputs), POINTER(CTensor)()
        succeed(kiln.kiln_model_load(bytes(path), 0, byref(stripped)))
        names = (c_char_p * len(weights))(*(name.encode() for name in weights))
        given = (names, c_tensors(weights.values()), c_size_t(len(weights)))
        succeed(
            kiln.kiln_model_bind_checked(
                stripped, *given, None, ALLOW_UNKNOWN_NAMES, 0, byref(bound)
            )
        )
        succeed(kiln.kiln_model_describe(bound, byref(text)))
        self.is_simulated = json.loads(text.value or "")["target"]["name"] != "cuda"
        succeed(kiln.kiln_context_create(bound, 1, byref(self.context)))
        kiln.kiln_model_free(stripped)
        kiln.kiln_model_free(bound)

    def __del__(self) -> None:
        library().kiln_context_free(self.context)

    def run(self) -> None:
        count = c_size_t(len(self.inputs))
        succeed(
            library().kiln_run(self.context, c_size_t(0), self.inputs, count, byref(self.outputs))
        )

    def result(self) -> Tensor:
        self.run()
        output = self.outputs[0]
        copy = torch.empty(output.shape[: output.rank])
        ctypes.memmove(copy.data_ptr(), output.data, copy.nbytes)
        return copy

    def profile(self) -> list[tuple[str, float]]:
        """Each launch's kernel, and the microseconds that it takes alone."""
        library().kiln_context_set_profiling(self.context, True)
        self.run()
        launches: list[tuple[str, float]] = []
        while site := library().kiln_context_site(self.context, c_size_t(len(launches))):
            launches.append((site.contents.kernel.decode(), site.contents.nanoseconds / 1e3))
        library().kiln_context_set_profiling(self.context, False)
        return launches
