"""Saves a model for the compiler to read."""

import copy
import math
import os
from collections import namedtuple
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from kiln._runtime import Error

_ROOM_FOR_CODE = 256 << 10
_ROOM_FOR_NODE = 8 << 10


def save_script(script: Any, path: str) -> None:
    _find_room(path, _tensors(script), _ROOM_FOR_CODE)
    script.save(path)


def save_export(exported: Any, path: str) -> None:
    import torch
    from torch._export.serde import serialize

    # The examples would be pickled, which not all can be.
    exported = copy.copy(exported)
    exported._example_inputs = None
    tensors = filter(torch.is_tensor, [*exported.state_dict.values(), *exported.constants.values()])
    _find_room(path, tensors, _ROOM_FOR_CODE + _ROOM_FOR_NODE * len(exported.graph.nodes))
    root, *others = exported.module_call_graph
    call = replace(
        root.signature,
        in_spec=_savable(root.signature.in_spec),
        out_spec=_savable(root.signature.out_spec),
    )
    exported._module_call_graph = [replace(root, signature=call), *others]
    exported._graph_signature = _without_bools(exported.graph_signature)
    # The compiler reads more of the arithmetic on sizes than PyTorch saves.
    more = {torch.sym_sum, math.floor, math.ceil, round, abs} - serialize._SYM_OPS
    serialize._SYM_OPS |= more
    try:
        torch.export.save(exported, path)
    except Exception as error:
        raise Error(f"cannot save the exported program: {type(error).__name__}: {error}") from error
    finally:
        serialize._SYM_OPS -= more


def _without_bools(signature: Any) -> Any:
    """PyTorch cannot save a signature with a bool among its results. The graph keeps its kind."""
    from torch.export.graph_signature import SymBoolArgument, SymIntArgument

    outputs = [
        replace(spec, arg=SymIntArgument(spec.arg.name))
        if isinstance(spec.arg, SymBoolArgument)
        else spec
        for spec in signature.output_specs
    ]
    return replace(signature, output_specs=outputs)


def _savable(structure: Any) -> Any:
    """PyTorch saves only the containers that have been given a name. Others become tuples."""
    from torch.utils import _pytree as pytree

    if structure.is_leaf():
        return structure
    kind, context = structure.type, structure.context
    if kind is namedtuple and context not in pytree.SUPPORTED_SERIALIZED_TYPES:
        pytree._register_namedtuple(
            context, serialized_type_name=f"{context.__name__}.{id(context)}"
        )
    known = pytree.SUPPORTED_SERIALIZED_TYPES.get(kind)
    if not known or known.serialized_type_name == pytree.NO_SERIALIZED_TYPE_NAME_FOUND:
        kind, context = tuple, None
    return pytree.TreeSpec(kind, context, list(map(_savable, structure.children())))


def _find_room(path: str, tensors: Iterable[Any], extra: int) -> None:
    """LibTorch aborts the process when the disk fills up."""
    import torch

    dense = (t.untyped_storage() for t in tensors if t.layout is torch.strided and not t.is_meta)
    sizes = {storage._cdata: storage.nbytes() for storage in dense}
    try:
        with open(path, "wb") as file:
            os.posix_fallocate(file.fileno(), 0, sum(sizes.values()) + extra)
    except OSError as error:
        raise Error(f"cannot write {path!r}: {error.strerror}") from None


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
