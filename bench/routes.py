"""Times pretrained models by each route into Kiln, and torch.compile beside Inductor."""

import argparse
import copy
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

import kiln
import timm
import torch
import transformers as hf
from torch import nn
from torch.export import Dim

from bench.report import table

Tensors = tuple[torch.Tensor, ...]


class Text(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> Any:
        return self.model(input_ids=ids, attention_mask=mask, use_cache=False)[0]


class Audio(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> Any:
        return self.model(x)[0]


def _tokens(batch: int) -> Tensors:
    return torch.randint(1000, 20000, (batch, 128)), torch.ones(batch, 128, dtype=torch.long)


@dataclass(frozen=True)
class Subject:
    load: Callable[[], nn.Module]
    inputs: Callable[[int], Tensors]
    """For a batch of that size."""
    shapes: tuple[str, ...]
    """As `--input` takes them."""


_TEXT = ("ids:batch,seq", "mask:batch,seq")
SUBJECTS = {
    "bert-base": Subject(
        lambda: Text(hf.AutoModel.from_pretrained("google-bert/bert-base-uncased")), _tokens, _TEXT
    ),
    "resnet50": Subject(
        lambda: timm.create_model("resnet50.a1_in1k", pretrained=True),
        lambda batch: (torch.randn(batch, 3, 224, 224),),
        ("x:batch,3,224,224",),
    ),
    "smollm2": Subject(
        lambda: Text(
            hf.AutoModelForCausalLM.from_pretrained(
                "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32
            )
        ),
        _tokens,
        _TEXT,
    ),
    "whisper-encoder": Subject(
        lambda: Audio(hf.AutoModel.from_pretrained("openai/whisper-tiny").encoder),
        lambda batch: (torch.randn(batch, 80, 3000),),
        ("x:batch,80,3000",),
    ),
}


def compile_files(subject: Subject, model: nn.Module) -> dict[str, kiln.Model]:
    """With the same named sizes, from TorchScript and from both forms of an export."""
    examples = subject.inputs(2)
    sizes = [
        {
            dim: Dim.DYNAMIC
            for dim, size in enumerate(shape.split(":")[1].split(","))
            if size.isalpha()
        }
        for shape in subject.shapes
    ]
    exported = torch.export.export(model, examples, dynamic_shapes=sizes)
    return {
        "TorchScript": kiln.compile(model, examples, input=subject.shapes, check_inputs=[]),
        "export": kiln.compile(exported, input=subject.shapes),
        "core ATen": kiln.compile(exported.run_decompositions(), input=subject.shapes),
    }


def _seconds(run: Callable[..., Any], inputs: Tensors) -> float:
    # The last route's threads spin for a while, and the first call finds the caches cold.
    time.sleep(0.25)
    times = []
    for _ in range(4):
        start = time.perf_counter()
        run(*inputs)
        times.append(time.perf_counter() - start)
    return median(times[1:])


def measure(subject: Subject, rounds: int) -> dict[str, list[float]]:
    model, inputs = subject.load().eval(), subject.inputs(1)
    routes: dict[str, Callable[..., Any]] = dict(compile_files(subject, model))
    routes["torch.compile"] = torch.compile(model, backend="kiln", options={"strict": True})
    routes["Inductor"] = torch.compile(copy.deepcopy(model))
    expected = model(*inputs)
    for name, run in routes.items():
        with torch._inductor.config.patch(freezing=name == "Inductor"):
            error = (run(*inputs) - expected).abs().max() / expected.abs().max()
        if error > 1e-3:
            raise SystemExit(f"{name} differs from PyTorch by {error:.1e}")
    times = [[_seconds(run, inputs) for run in routes.values()] for _ in range(rounds)]
    return {name: [row[i] for row in times] for i, name in enumerate(routes)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench routes", description=__doc__)
    parser.add_argument("models", nargs="*", default=list(SUBJECTS), help=", ".join(SUBJECTS))
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if unknown := set(options.models) - set(SUBJECTS):
        parser.error(f"no model is called {', '.join(unknown)}")
    pairs = [("export", "TorchScript"), ("core ATen", "TorchScript"), ("Inductor", "torch.compile")]
    rows = [["Model", "TorchScript, ms", *(f"{top} over {base}" for top, base in pairs)]]
    for name in options.models:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            times = measure(SUBJECTS[name], options.rounds)
        ratios = [median(map(float.__truediv__, times[top], times[base])) for top, base in pairs]
        rows.append(
            [name, f"{median(times['TorchScript']) * 1e3:.1f}", *(f"{r:.2f}" for r in ratios)]
        )
    print(table(rows))


if __name__ == "__main__":
    main()
