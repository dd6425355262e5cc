"""Gives a graph's results the strides and the sharing that PyTorch's have. Needs torch."""

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, map_arg


@dataclass(frozen=True)
class Computed:
    """A value that the compiled model returns."""

    node: Node
    order: list[int] | None
    """A tensor's dimensions as they lie in memory, unless they are in their own order."""


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.all_input_nodes[0])
    return getattr(node.target, "is_view", False)


def _base_of(node: Node) -> Node:
    while _is_view(node):
        node = node.all_input_nodes[0]
    return node


def _order_of(value: Any) -> list[int] | None:
    if not torch.is_tensor(value):
        return None
    strides = [s.node.hint if isinstance(s, torch.SymInt) else s for s in value.stride()]
    if not all(strides):
        return None
    order = sorted(range(len(strides)), key=lambda dim: -strides[dim])
    return None if order == sorted(order) else order


class Results:
    """Each of Kiln's outputs is contiguous and stands alone, so PyTorch takes any other views."""

    def __init__(self, graph: GraphModule) -> None:
        returned = graph.graph.output_node()
        self._sharers = Counter(map(_base_of, returned.all_input_nodes))
        self.computed: list[Computed] = []
        self._graph = Graph()
        self._arguments, self._outputs = map(self._graph.placeholder, ("arguments", "outputs"))
        self._positions = {
            node: i for i, node in enumerate(graph.graph.find_nodes(op="placeholder"))
        }
        self._made: dict[Node, Node] = {}
        self._graph.output(map_arg(returned.args[0], self._make))
        self._assemble = GraphModule(torch.nn.Module(), self._graph).forward

    def assemble(self, arguments: Sequence[Any], outputs: Sequence[Any]) -> Any:
        return self._assemble(arguments, outputs)

    def _make(self, node: Node) -> Node:
        if node in self._made:
            return self._made[node]
        base = _base_of(node)
        if node in self._positions:
            made = self._graph.call_function(
                operator.getitem, (self._arguments, self._positions[node])
            )
        elif base is not node and (base in self._positions or self._sharers[base] > 1):
            made = self._graph.node_copy(node, self._make)
        else:
            made = self._take(node)
        return self._made.setdefault(node, made)

    def _take(self, node: Node) -> Node:
        value = node.meta["val"]
        made = self._graph.call_function(operator.getitem, (self._outputs, len(self.computed)))
        self.computed.append(Computed(node, order := _order_of(value)))
        if order:
            made = self._graph.call_method("permute", (made, list(map(order.index, sorted(order)))))
        on_gpu = any(getattr(each.meta.get("val"), "is_cuda", False) for each in self._positions)
        if torch.is_tensor(value) and (on_gpu or not value.is_cpu):
            made = self._graph.call_method("to", (made, value.device))
        return made
