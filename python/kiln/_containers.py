"""A model's own containers, such as dataclasses, around plain ones. This module needs torch."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

from torch.utils import _pytree as pytree

from kiln._arguments import is_container, leaves


def _is_plain(structure: Any) -> bool:
    return structure.type in (None, tuple, list, dict) and all(map(_is_plain, structure.children()))


@dataclass(frozen=True)
class Containers:
    result: Any
    """Its pytree structure."""
    takes_its_own: bool

    @staticmethod
    def of(result: Any, arguments: Any = None) -> "Containers | None":
        """None where the plain ones are the model's own."""
        takes_its_own = arguments is not None and not _is_plain(arguments)
        return Containers(result, takes_its_own) if takes_its_own or not _is_plain(result) else None

    def unwrap(self, value: Any) -> Any:
        """An argument, with a dict in place of each registered class."""
        node = pytree.SUPPORTED_NODES.get(type(value)) if self.takes_its_own else None
        if node is None:
            return value
        if isinstance(value, Mapping):
            return {key: self.unwrap(item) for key, item in value.items()}
        if is_container(value) or node.flatten_with_keys_fn is None:
            items = [self.unwrap(item) for item in node.flatten_fn(value)[0]]
            return node.unflatten_fn(items, type(value)) if hasattr(value, "_fields") else items
        keyed: Any = node.flatten_with_keys_fn(value)[0]
        return {astuple(key)[0]: self.unwrap(item) for key, item in keyed}

    def wrap(self, result: Any) -> Any:
        return self.result.unflatten([leaf for _, leaf in leaves(result, "")])
