"""Torch tensors and modules that are on a GPU. Imports no torch."""

import copy
import functools
import re
import sys
from typing import Any

from kiln import _runtime
from kiln._arguments import leaves, map_leaves
from kiln._arrays import NUMPY_NAMES, is_cuda
from kiln._contexts import Call
from kiln._runtime import Error

# Torch calls the default stream 0, which to the runtime means a stream of its own.
_LEGACY_STREAM = 1


def number_of(device: Any) -> int:
    """Reads `1`, `"cuda:1"`, `"cuda"` or a `torch.device`."""
    match = re.fullmatch(r"(?:cuda:)?(\d{1,9})|cuda", str(device))
    if not match:
        raise Error(f"device must name a GPU, as 1 and 'cuda:1' do, but is {device!r}")
    if match[1]:
        return int(match[1])
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else 0


def architecture_of(gpu: int) -> str | None:
    """The `--gpu-arch` that makes the most of a GPU, if torch can tell."""
    torch = sys.modules.get("torch")
    if not torch or gpu >= torch.cuda.device_count():
        return None
    major, minor = torch.cuda.get_device_capability(gpu)
    return "sm_90a" if (major, minor) == (9, 0) else f"sm_{major}{minor}"


@functools.cache
def caller(gpu: int) -> Call:
    """Runs a method on the current stream of a GPU, with its outputs from torch's allocator."""
    torch = sys.modules["torch"]
    device = torch.device("cuda", gpu)
    dtypes = [getattr(torch, name) for name in NUMPY_NAMES.values()]
    # Unlike `__dlpack__`, this runs no Python and waits for no stream.
    export = torch.utils.dlpack.to_dlpack
    # The public way takes microseconds to make an object.
    current_stream = getattr(
        torch._C, "_cuda_getCurrentRawStream", lambda n: torch.cuda.current_stream(n).cuda_stream
    )

    def make_output(shape: list[int], dtype: int) -> Any:
        return torch.empty(shape, dtype=dtypes[dtype], device=device)

    def call(context: _runtime.Context, method: int, arrays: list[Any]) -> list[Any]:
        exported = [export(array) if isinstance(array, torch.Tensor) else array for array in arrays]
        stream = current_stream(gpu) or _LEGACY_STREAM
        return context.run_on_stream(method, exported, stream, make_output)

    return call


def device_of(examples: Any) -> int | None:
    """The number of the GPU that holds the first example that is on one."""
    return next((leaf.get_device() for _, leaf in leaves(examples, "") if is_cuda(leaf)), None)


def on_cpu(examples: Any) -> Any:
    if device_of(examples) is None:
        return examples
    return map_leaves(lambda leaf: leaf.detach().cpu() if is_cuda(leaf) else leaf, examples)


def program_on_cpu(program: Any) -> Any:
    """A module that is on a GPU, or a method of one, as a copy on the CPU.

    A trace made on a GPU would name it, and would take paths that PyTorch has for it alone.
    """
    torch = sys.modules["torch"]
    program = getattr(program, "_orig_mod", program)  # What torch.compile has wrapped.
    owner = getattr(program, "__self__", program)
    if not isinstance(owner, torch.nn.Module):
        return program
    attributes = (value for module in owner.modules() for value in vars(module).values())
    copies = {}
    for tensor in filter(is_cuda, [*owner.parameters(), *owner.buffers(), *attributes]):
        moved = tensor.detach().cpu()
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        copies[id(tensor)] = (
            torch.nn.Parameter(moved, tensor.requires_grad) if is_parameter else moved
        )
    return copy.deepcopy(program, copies) if copies else program
