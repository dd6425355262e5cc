"""Keeps a trace from advancing a module's state. This module needs torch."""

import contextlib
import warnings
from collections.abc import Iterator

import torch
from torch import nn


def _tensors_of(root: nn.Module) -> dict[str, torch.Tensor]:
    """Parameters, buffers and plain attributes, by path."""
    found = {}
    for prefix, module in root.named_modules():
        # A hook such as weight_norm's makes its attribute anew before each call.
        plain = {} if module._forward_pre_hooks else vars(module)
        own = [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
        for name, value in [*own, *plain.items()]:
            if isinstance(value, torch.Tensor):
                found[f"{prefix}.{name}".lstrip(".")] = value
    return found


@contextlib.contextmanager
def writes_undone(root: nn.Module) -> Iterator[None]:
    """Undoes writes to the module's tensors, and warns of assignments, which no trace records."""
    before = _tensors_of(root)
    saved = [
        (tensor, tensor.detach().clone())
        for tensor in before.values()
        if tensor.layout == torch.strided and not tensor.is_meta
    ]
    try:
        yield
    finally:
        for tensor, value in saved:
            if not tensor.equal(value):
                tensor.data.copy_(value)
    assigned = [path for path, now in _tensors_of(root).items() if now is not before.get(path)]
    if assigned:
        warnings.warn(
            f"the model assigns to {assigned}, which a trace does not record; "
            "script the model if the values must last between calls",
            stacklevel=6,
        )
