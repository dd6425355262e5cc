"""Checks that a trace did not bake in the sizes that it was recorded with."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from kiln._arguments import Spec, leaves, map_leaves
from kiln._arrays import is_array
from kiln._examples import Examples
from kiln._model import Model
from kiln._runtime import Error

# Above any rounding, and below the effect of taking the wrong branch.
_BOUNDS = {"original": 1e-3, "fp16": 0.05, "bf16": 0.2}
_HALF_BOUND = 0.05
_WHY = "A trace bakes in Python code that depends on a size; script that code, or fix the size"


def check_second_size(model: Model, program: Any, examples: Examples) -> None:
    """Raises unless `model` and the live `program` agree on inputs of other sizes."""
    import torch

    description = model.describe()
    method = description["methods"][0]
    if not method["sizes"] or description["state"]:
        return
    names = [spec["name"] for spec in method["inputs"]]
    for sizes in _other_sizes(method, examples.values):
        ours, theirs = (_resized(examples.copies(), method, sizes) for _ in range(2))
        place = ", ".join(f"{name}={size}" for name, size in sizes.items())
        try:
            with torch.no_grad():
                expected = _tensors(examples.call(program, theirs))
        except Exception:
            continue  # The program itself takes only some sizes.
        try:
            actual = _tensors(model(**dict(zip(names, _tensors(ours), strict=True))))
            problem = _difference(actual, expected, _BOUNDS[description["precision"]])
        except Error as error:
            problem = str(error)
        if problem:
            raise Error(f"the compiled model differs from the module at {place}: {problem}. {_WHY}")
        # Rounding can change an index or a comparison by any amount, so this proves nothing.
        for i, (got, want) in enumerate(zip(actual, expected, strict=True)):
            if not want.is_floating_point() and not got.equal(want):
                warnings.warn(
                    f"output{i} differs from the module's at {place}. {_WHY}", stacklevel=4
                )
        return
    warnings.warn("found no second size at which to check the trace", stacklevel=4)


def _tensors(value: Any) -> list[Any]:
    return [leaf for _, leaf in leaves(value, "") if is_array(leaf)]


def _other_sizes(method: Spec, examples: Any) -> Iterator[dict[str, int]]:
    first = {
        name: size
        for spec, tensor in zip(method["inputs"], _tensors(examples), strict=False)
        for name, size in zip(spec["shape"], tensor.shape, strict=False)
    }
    if any(not first.get(size["name"]) for size in method["sizes"]):
        return
    for factor, step in [(1, 1), (2, 0), (1, -1)]:
        sizes = {}
        for i, size in enumerate(method["sizes"]):
            wanted = first[size["name"]] * factor + step * (i + 1)
            sizes[size["name"]] = min(max(wanted, size["min"], 1), size["max"])
        if any(first[name] != size for name, size in sizes.items()):
            yield sizes


def _resized(examples: Any, method: Spec, sizes: Mapping[str, int]) -> Any:
    """Repeats or drops elements, so that indices and masks stay valid."""
    import torch

    specs = iter(method["inputs"])

    def resize(tensor: Any) -> Any:
        if not is_array(tensor):
            return tensor
        for dim, name in enumerate(next(specs)["shape"]):
            if name in sizes:
                tensor = tensor.index_select(dim, torch.arange(sizes[name]) % tensor.size(dim))
        return tensor

    return map_leaves(resize, examples)


def _difference(ours: list[Any], theirs: list[Any], bound: float) -> str | None:
    if len(ours) != len(theirs):
        return f"it has {len(ours)} outputs, not {len(theirs)}"
    for i, (got, want) in enumerate(zip(ours, theirs, strict=True)):
        if got.shape != want.shape:
            return f"output{i} has the shape {list(got.shape)}, not {list(want.shape)}"
        if want.is_floating_point() and want.numel():
            allowed = max(bound, _HALF_BOUND if want.element_size() == 2 else 0)
            limit = allowed * want.nan_to_num(0, 0, 0).abs().max().item()
            if not got.double().allclose(want.double(), rtol=0, atol=limit, equal_nan=True):
                return f"output{i} has other values"
    return None
