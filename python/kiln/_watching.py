"""Tells cheaply whether a weight has changed. This module needs torch.

A tensor's version misses a write through `.data`. But a storage that is marked as copy-on-write
loses the mark as soon as anything asks for a pointer to write through, and while nothing else
shares it, that copies nothing.
"""

import hashlib
import weakref
from collections.abc import Sequence
from pathlib import Path

import torch

epoch = 0
"""Counts the marks that were set, as a new one hides a change from whoever has not seen it."""

_is_marked = torch._C._is_cow_tensor  # type: ignore[attr-defined]
_address_of = torch.Tensor.const_data_ptr  # type: ignore[attr-defined]
_digests: weakref.WeakKeyDictionary[torch.UntypedStorage, bytes] = weakref.WeakKeyDictionary()


def places_of(tensors: Sequence[torch.Tensor]) -> tuple[int, ...]:
    return tuple(map(_address_of, tensors))


def are_unchanged(tensors: Sequence[torch.Tensor], since: int) -> bool:
    return epoch == since and all(map(_is_marked, tensors))


def copy_of(tensor: torch.Tensor) -> torch.Tensor:
    """On the CPU. Reading the tensor itself would take its mark."""
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)


def digest_of(tensor: torch.Tensor) -> bytes | None:
    """Of its storage, which is watched from now on. None where a write could go unseen."""
    global epoch
    storage = tensor.untyped_storage()
    if _is_marked(tensor) and storage in _digests:
        return _digests[storage]
    if not storage.nbytes() or not _is_private(tensor):
        return None
    whole = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    try:
        torch._lazy_clone(whole)
    except RuntimeError:
        return None
    _digests[storage] = hashlib.sha256(copy_of(whole).numpy().data).digest()
    epoch += 1
    return _digests[storage]


def _is_private(tensor: torch.Tensor) -> bool:
    """Whether only torch can write to it. A checkpoint that is mapped from its file is read in."""
    storage = tensor.untyped_storage()
    if storage.resizable():  # Sharing it with NumPy ends that.
        return tensor.is_cuda or not storage.is_shared()
    if tensor.is_cuda or not _is_in_mapped_file(_address_of(tensor)):
        return False
    storage._swap_data_ptr_(storage.clone())  # type: ignore[attr-defined]
    return True


def _is_in_mapped_file(address: int) -> bool:
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, permissions, _, _, inode, *_ = line.split()
        start, end = (int(bound, 16) for bound in span.split("-"))
        if start <= address < end:
            return permissions.endswith("p") and inode != "0"
    return False
