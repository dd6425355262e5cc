"""A model in one precision: its files in a bundle, and what PyTorch makes of it."""

import copy
import functools
import json
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from bench.gpu import models, runtime

DTYPES = {torch.bool: "BOOL", torch.int64: "I64", torch.float32: "F32"}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@dataclass(frozen=True)
class Precision:
    flag: str
    # That in which PyTorch is timed beside it.
    dtype: torch.dtype
    # Of the largest value that PyTorch gives in fp32.
    tolerance: float


PRECISIONS = {
    "fp32": Precision("original", torch.float32, 1e-4),
    "fp16": Precision("fp16", torch.float16, 5e-3),
    "bf16": Precision("bf16", torch.bfloat16, 3e-2),
    "int8": Precision("int8", torch.float16, 6e-2),
    "int4": Precision("int4", torch.float16, 0.5),
}


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    """Writes safetensors, whose package may not be installed. Not even NumPy need be."""
    header, data = {}, bytearray(sum(tensor.nbytes for tensor in tensors.values()))
    start = 0
    for name, tensor in sorted(tensors.items(), key=lambda item: -item[1].itemsize):
        end = start + tensor.nbytes
        torch.frombuffer(data, dtype=torch.uint8)[start:end] = tensor.flatten().view(torch.uint8)
        layout = {"shape": list(tensor.shape), "data_offsets": [start, end]}
        header[name] = {"dtype": DTYPES[tensor.dtype], **layout}
        start = end
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


class Case:
    """Its folder is named as in `bert-base.fp16`. Artifact 0 has the default schedules."""

    def __init__(self, folder: Path) -> None:
        name, _, label = folder.name.partition(".")
        self.folder, self.precision = folder, PRECISIONS[label]
        # The weights are not those that it was compiled with.
        self.module, self.inputs = models.build(name, seed=1)

    def load(self, turn: int = 0) -> runtime.Model:
        path = self.folder / f"{turn}.kiln"
        return runtime.Model(path, self.module.state_dict(), self.inputs.values())

    def on_device(self, dtype: torch.dtype) -> nn.Module:
        return copy.deepcopy(self.module).to(DEVICE, dtype)

    @functools.cached_property
    def expected(self) -> Tensor:
        result: Tensor = self.on_device(torch.float32)(
            *(x.to(DEVICE) for x in self.inputs.values())
        )
        return result.cpu()

    def error_of(self, model: runtime.Model) -> float:
        """Of plain launches and of a graph. Other inputs in between replace what is in memory."""
        results = [model.result()]
        for _ in range(2):
            for tensor in self.inputs.values():
                tensor.copy_(tensor.roll(1, -1).flip(-1))
            results[1:] = [model.result()]
        return (
            (torch.stack(results) - self.expected).abs().max() / self.expected.abs().max()
        ).item()
