"""Makes an ExportedProgram of a graph from torch.compile. This module needs torch."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._export.verifier import TrainingIRVerifier
from torch.export import graph_signature as specs
from torch.export.exported_program import ModuleCallEntry, ModuleCallSignature
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_structure

from kiln._fx_results import Computed
from kiln._runtime import Error
from kiln._watching import copy_of

aten = torch.ops.aten

_ARGUMENTS = {
    torch.SymInt: specs.SymIntArgument,
    torch.SymFloat: specs.SymFloatArgument,
    torch.SymBool: specs.SymBoolArgument,
}


def weight_name(position: int) -> str:
    return f"weight{position}"


def _spec_of(node: Node | None) -> Any:
    if node is None:
        return specs.ConstantArgument("", None)
    return _ARGUMENTS.get(type(node.meta["val"]), specs.TensorArgument)(node.name)


def _module_path(name: str) -> str:
    """`encoder.layers.0` for `L['self'].encoder.layers[0]`, and the like."""
    path = name.partition("]")[2].replace("._modules", "")
    return path.translate(str.maketrans("[", ".", "]'")).strip(".")


class FxProgram:
    """The part of a graph that Kiln computes. `weights` are positions among its arguments."""

    def __init__(
        self, source: GraphModule, computed: Sequence[Computed], weights: list[int]
    ) -> None:
        self._graph = Graph()
        self._weights = weights
        self._copies: dict[Node, Node] = {}
        self._constants: dict[str, torch.Tensor] = {}
        arguments = source.graph.find_nodes(op="placeholder")
        for position in weights:
            self._declare(arguments[position], weight_name(position))
        for node in source.graph.find_nodes(op="get_attr"):
            if torch.is_tensor(value := getattr(source, node.target)):
                self._constants[self._declare(node, f"constant{len(self._constants)}")] = value
        self._positions = self._declare_inputs(arguments)
        for node in source.graph.nodes:
            if node.op not in ("placeholder", "output") and node not in self._copies:
                self._copy(node)
        # PyTorch cannot save a graph without results, such as one that only writes.
        self._outputs: list[Node | None] = [*map(self._in_memory_order, computed)] or [None]
        self._graph.output(tuple(self._outputs))
        self._module = GraphModule(source, self._graph)

    def inputs_from(self, arguments: Sequence[Any]) -> list[Any]:
        return [torch.empty(0) if i is None else arguments[i] for i in self._positions]

    def contents(self) -> Iterator[bytes]:
        """All that the artifact depends on, which the weights' values are not among."""
        yield self._module.print_readable(False, include_stride=True, include_device=True).encode()
        yield repr([node.meta.get("nn_module_stack") for node in self._graph.nodes]).encode()
        for constant in self._constants.values():
            yield copy_of(constant).flatten().view(torch.uint8).numpy().tobytes()

    def export(self, weights: Mapping[int, torch.Tensor]) -> Any:
        kinds = [specs.InputKind.BUFFER] * len(self._weights)
        kinds += [specs.InputKind.CONSTANT_TENSOR] * len(self._constants)
        placeholders = self._graph.find_nodes(op="placeholder")
        inputs = [
            specs.InputSpec(kind, _spec_of(node), node.name, kind == specs.InputKind.BUFFER or None)
            for kind, node in zip(kinds, placeholders, strict=False)
        ]
        given = placeholders[len(kinds) :]
        inputs += [specs.InputSpec(specs.InputKind.USER_INPUT, _spec_of(n), None) for n in given]
        outputs = [
            specs.OutputSpec(specs.OutputKind.USER_OUTPUT, _spec_of(n), None) for n in self._outputs
        ]
        call = ModuleCallSignature(
            [],
            [],
            tree_structure((tuple(given), {})),
            tree_structure(tuple(self._outputs)),
            [n.name for n in given],
        )
        try:
            exported = torch.export.ExportedProgram(
                self._module,
                self._graph,
                specs.ExportGraphSignature(inputs, outputs),
                {weight_name(position): tensor for position, tensor in weights.items()},
                {},
                [ModuleCallEntry("", call)],
                constants=dict(self._constants),
                verifiers=[TrainingIRVerifier],
            )
        except Exception as error:
            raise Error(f"cannot export it: {type(error).__name__}: {error}") from error
        # torch.compile checks its guards before each call.
        exported._guards_code = []
        return exported

    def _declare(self, node: Node, name: str) -> str:
        self._copies[node] = self._graph.placeholder(name)
        self._copies[node].meta["val"] = node.meta["val"]
        return name

    def _declare_inputs(self, arguments: Sequence[Node]) -> list[int | None]:
        """An int that is a tensor's size is taken from that tensor, which ties the two."""
        used = {
            i: node for i, node in enumerate(arguments) if node.users and node not in self._copies
        }
        tensors = {i: node for i, node in used.items() if torch.is_tensor(node.meta["val"])}
        sizes = {
            str(size): (node, dim)
            for node in tensors.values()
            for dim, size in enumerate(node.meta["val"].shape)
        }
        numbers = {i: node for i, node in used.items() if i not in tensors}
        inputs = tensors | {i: n for i, n in numbers.items() if str(n.meta["val"]) not in sizes}
        for position, node in inputs.items():
            self._declare(node, f"input{position}")
        if not tensors:  # Without a torch tensor among its inputs, a model returns NumPy arrays.
            self._graph.placeholder("unused").meta["val"] = torch.empty(0)
        for node in (node for position, node in numbers.items() if position not in inputs):
            tensor, dim = sizes[str(node.meta["val"])]
            self._copies[node] = self._graph.call_function(
                aten.sym_size.int, (self._copies[tensor], dim)
            )
            self._copies[node].meta["val"] = node.meta["val"]
        return [*inputs, *([] if tensors else [None])]

    def _copy(self, node: Node) -> None:
        copy = self._copies[node] = self._graph.node_copy(node, self._copies.__getitem__)
        copy.meta = {key: node.meta[key] for key in ("val", "stack_trace") if key in node.meta}
        for path, kind in list(node.meta.get("nn_module_stack", {}).values())[-1:]:
            copy.meta["nn_module_stack"] = {"": (_module_path(path), str(kind).rpartition(".")[2])}

    def _in_memory_order(self, value: Computed) -> Node:
        node = self._copies[value.node]
        if value.order is None:
            return node
        permuted = self._graph.call_function(aten.permute.default, (node, value.order))
        with (example := node.meta["val"]).fake_mode:
            permuted.meta["val"] = example.permute(value.order)
        return permuted
