"""Keeps a trace, and the checks of it, from changing a module. This module needs torch."""

import operator
from typing import Any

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


def _containers_of(module: nn.Module) -> list[Any]:
    """Its attributes, and its own lists and dicts, among which are its buffers and its children."""
    attributes = vars(module)
    return [attributes, *(item for item in attributes.values() if isinstance(item, list | dict))]


def _hold_the_same(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        first, second = [*first, *first.values()], [*second, *second.values()]
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _script_attributes_of(module: nn.Module) -> list[tuple[str, Any]]:
    """A scripted module keeps its attributes in LibTorch."""
    if not isinstance(module, torch.jit.ScriptModule):
        return []
    listed = torch._C._jit_debug_module_iterators(module._c)["named_attributes"]  # type: ignore[attr-defined]
    return [(name, value) for name, value in listed if not isinstance(value, torch.ScriptObject)]


class Snapshot:
    """A module's attributes and the values of its tensors, as they are now."""

    def __init__(self, root: nn.Module) -> None:
        self._root = root
        self._tensors = _tensors_of(root)
        self._values = {
            path: tensor.detach().clone()
            for path, tensor in self._tensors.items()
            if tensor.layout == torch.strided and not tensor.is_meta
        }
        self._suspects = list(self._values)
        self._containers = [
            (container, dict(container) if isinstance(container, dict) else list(container))
            for module in root.modules()
            for container in _containers_of(module)
        ]
        self._scripted: list[tuple[Any, str, Any]] = [
            (module._c, name, value)
            for module in root.modules()
            for name, value in _script_attributes_of(module)
        ]

    def assigned(self) -> list[str]:
        """The attributes that hold another tensor by now."""
        now = _tensors_of(self._root)
        return [path for path, tensor in now.items() if tensor is not self._tensors.get(path)]

    def restore(self, *, thoroughly: bool = False) -> dict[str, torch.Tensor]:
        """Undoes assignments and writes. Returns what had been written, by path.

        Comparing every parameter can take longer than a call, so those that the first call left
        alone are compared again only if asked.
        """
        for container, contents in self._containers:
            if not _hold_the_same(container, contents):
                container.clear()
                (container.update if isinstance(container, dict) else container.extend)(contents)
        for script, name, value in self._scripted:
            script.setattr(name, value)
        written = {}
        for path in self._values if thoroughly else self._suspects:
            tensor = self._tensors[path]
            if not tensor.equal(self._values[path]):
                written[path] = tensor.detach().clone()
                tensor.data.copy_(self._values[path])
        self._suspects = [
            path
            for path in self._suspects
            if path in written or not isinstance(self._tensors[path], nn.Parameter)
        ]
        return written
