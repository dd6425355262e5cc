"""What can be timed, and where its exported files are kept. Imports no runtime."""

import hashlib
import os
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.generic]


@dataclass(frozen=True)
class Model:
    default_size: str
    takes_images: bool = False


MODELS = {
    "bert-base": Model("1x128"),
    "minilm": Model("1x32"),
    "gpt2": Model("1x64"),
    "llama-step": Model("1x128"),
    "resnet50": Model("1x224", takes_images=True),
    "mobilenet-v3": Model("1x224", takes_images=True),
    "vit-base": Model("1x224", takes_images=True),
    "lstm": Model("1x100"),
    "whisper-encoder": Model("1x3000"),
    "efficientnet-b0": Model("1x224", takes_images=True),
    "densenet121": Model("1x224", takes_images=True),
    "unet": Model("1x256", takes_images=True),
    "swin-t": Model("1x224", takes_images=True),
    "convnext-t": Model("1x224", takes_images=True),
    "gpt2-two-layers": Model("1x1024"),
}
DEFAULT = ["bert-base", "resnet50"]
ALL = [*MODELS, "bert-base:1x16", "bert-base:8x128"]


@dataclass(frozen=True)
class Workload:
    """A model at one size. `extent` counts tokens, frames, or pixels along an image's side."""

    model: str
    batch: int
    extent: int

    @staticmethod
    def parse(text: str) -> "Workload":
        model, _, size = text.partition(":")
        if model not in MODELS:
            raise ValueError(f"no model named {model}; there are {', '.join(MODELS)}")
        batch, _, extent = (size or MODELS[model].default_size).partition("x")
        if not all(number.isdecimal() and int(number) > 0 for number in (batch, extent)):
            raise ValueError(f"{size} is not a size such as {MODELS[model].default_size}")
        return Workload(model, int(batch), int(extent))

    def __str__(self) -> str:
        return f"{self.model}:{self.batch}x{self.extent}"

    @property
    def takes_images(self) -> bool:
        return MODELS[self.model].takes_images

    @property
    def folder(self) -> Path:
        cache = Path(os.environ.get("KILN_CACHE_DIR", Path.home() / ".cache/kiln"))
        return cache / "bench" / str(self).replace(":", "-")

    def arrays(self, name: str) -> dict[str, Array]:
        """The exported "inputs" or "outputs", in order."""
        with np.load(self.folder / f"{name}.npz") as file:
            return dict(file)


def export_recipe() -> str:
    """Changes whenever exported files may be out of date."""
    sources = [Path(__file__).with_name(name).read_text() for name in ("networks.py", "export.py")]
    versions = [version(name) for name in ("torch", "transformers", "timm", "onnxruntime")]
    return hashlib.sha256("\n".join(sources + versions).encode()).hexdigest()
