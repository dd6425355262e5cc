"""Times torchaudio's scripted transforms, compiled for any length, beside eager PyTorch."""

import argparse
import time
import warnings
from collections.abc import Callable
from statistics import median
from typing import Any

import kiln
import torch
from torch import nn
from torchaudio import transforms

from bench.report import table

SUBJECTS: dict[str, Callable[[], nn.Module]] = {
    "mel-400": transforms.MelSpectrogram,
    "mel-512": lambda: transforms.MelSpectrogram(16000, 512, 400, 160, n_mels=80),
    "mel-1024": lambda: transforms.MelSpectrogram(22050, 1024, hop_length=256, n_mels=80),
    "mel-2048": lambda: transforms.MelSpectrogram(44100, 2048, hop_length=512),
    "mfcc": transforms.MFCC,
    "resample-44.1-16": lambda: transforms.Resample(44100, 16000),
    "resample-48-16": lambda: transforms.Resample(48000, 16000),
    "resample-8-16": lambda: transforms.Resample(8000, 16000),
}
SHAPES = [(1, 16_000), (1, 160_000), (8, 160_000)]


def compile_for_any_length(module: nn.Module, **options: Any) -> kiln.Model:
    script = torch.jit.script(module.eval())
    return kiln.compile(script, torch.zeros(1, 4096), input=["waveform:clips,samples"], **options)


def _seconds(run: Callable[..., Any], samples: torch.Tensor, pause: float) -> float:
    # The other side's threads spin for a while.
    time.sleep(pause)
    times = []
    for _ in range(9):
        start = time.perf_counter()
        run(samples)
        times.append(time.perf_counter() - start)
    return min(times)


def measure(name: str, rounds: int, threads: int) -> list[str]:
    module = SUBJECTS[name]()
    compiled = compile_for_any_length(module, threads=threads)
    cells = [name]
    for shape in SHAPES:
        samples = torch.randn(shape)
        expected = module(samples)
        if (error := (compiled(samples) - expected).abs().max() / expected.abs().max()) > 1e-4:
            raise SystemExit(f"{name} differs from PyTorch by {error:.1e}")
        pause = 0.25 if threads > 1 else 0
        times = [[_seconds(f, samples, pause) for f in (compiled, module)] for _ in range(rounds)]
        speedup = median(eager / ours for ours, eager in times)
        cells.append(f"{median(ours for ours, _ in times) * 1e3:.2f} ms, {speedup:.2f}x")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench audio", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SUBJECTS), help=", ".join(SUBJECTS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    if unknown := set(options.names) - set(SUBJECTS):
        parser.error(f"no transform is called {', '.join(unknown)}")
    torch.set_num_threads(options.threads)
    rows = [["Transform", *(f"{clips} x {samples:,}" for clips, samples in SHAPES)]]
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        rows += [measure(name, options.rounds, options.threads) for name in options.names]
    print(table(rows))


if __name__ == "__main__":
    main()
