"""Saves TorchScript for the compiler to read."""

import os
from collections.abc import Iterator
from typing import Any

from kiln._runtime import Error

_ROOM_FOR_CODE = 256 << 10


def save_script(script: Any, path: str) -> None:
    """LibTorch aborts the process when the disk fills up, so this looks for room first."""
    import torch

    dense = (t for t in _tensors(script) if t.layout is torch.strided and not t.is_meta)
    sizes = {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in dense}
    try:
        with open(path, "wb") as file:
            os.posix_fallocate(file.fileno(), 0, sum(sizes.values()) + _ROOM_FOR_CODE)
    except OSError as error:
        raise Error(f"cannot write {path!r}: {error.strerror}") from None
    script.save(path)


def _tensors(script: Any) -> Iterator[Any]:
    """Parameters, buffers, and the constants of the code at the top."""
    functions = [script]
    if hasattr(script, "parameters"):
        yield from script.parameters()
        yield from script.buffers()
        functions = [script._c._get_method(name) for name in script._c._method_names()]
    for function in functions:
        graph = function.graph
        for node in graph.findAllNodes("prim::Constant"):
            if node.hasAttribute("value") and node.kindOf("value") == "t":
                yield node.t("value")
