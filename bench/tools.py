"""The programs that the benchmark starts: the exporter, Kiln's tools and the FMA loop."""

import json
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.runtimes import INTEGER_FORMS, KilnVariant
from bench.worker import BenchError
from bench.workloads import Workload, export_recipe

DTYPE_NAMES = {"int64": "i64", "float32": "f32"}


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


def run(*command: str | Path) -> Cost:
    """Runs a program, and shows what it printed only if it fails."""
    # Linux counts a parent's memory into its child's peak, so the parent must be a small program.
    timed = ["/usr/bin/time", "--quiet", "--format=\n%M", *command]
    start = time.perf_counter()
    done = subprocess.run(timed, capture_output=True, text=True, errors="replace", check=False)
    seconds = time.perf_counter() - start
    log, _, kilobytes = done.stderr.rstrip().rpartition("\n")
    if done.returncode != 0:
        words = " ".join(map(str, command))
        raise BenchError(f"exit status {done.returncode} from {words}\n{log.rstrip()}")
    return Cost(seconds, int(kilobytes) * 1024)


def export(workload: Workload, with_onnx: bool, precision: str = "original") -> Any:
    """Exports what the cache lacks, and returns the facts that the exporter noted."""
    folder, recipe = workload.folder, export_recipe()
    quantized = INTEGER_FORMS.get(precision, [])
    parts = ["reference", "onnx", *quantized] if with_onnx else ["reference"]
    stamps = {part: folder / f"{part}.stamp" for part in parts}
    stale = [part for part in parts if not _holds(stamps[part], recipe)]
    if stale:
        print(f"exporting {workload} to {folder}", file=sys.stderr)
        if "reference" in stale:
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        if plain := [part for part in stale if part not in quantized]:
            run(sys.executable, "-m", "bench.export", str(workload), *plain)
        for part in stale:
            if part in quantized:
                run(sys.executable, "-m", "bench.quantize", str(workload), part)
            stamps[part].write_text(recipe)
    return json.loads((folder / "facts.json").read_text())


def _holds(path: Path, text: str) -> bool:
    return path.exists() and path.read_text() == text


def compile_variant(
    workload: Workload, variant: KilnVariant, named_shapes: list[str], flags: list[str], to: Path
) -> Cost:
    command = ["kiln-compile", str(workload.folder / "model.pt"), *flags]
    for (name, array), named in zip(workload.arrays("inputs").items(), named_shapes, strict=True):
        shape = named if variant.named_sizes else ",".join(map(str, array.shape))
        command.append(f"--input={name}:{shape}:{DTYPE_NAMES[array.dtype.name]}")
    if variant.precision != "original":
        command.append(f"--precision={variant.precision}")
    if variant.precision in INTEGER_FORMS and variant.calibrates and workload.takes_images:
        command.append(f"--calibrate={workload.folder / 'inputs.safetensors'}")
    return run(*command, "-o", to)


def run_once(workload: Workload, artifact: Path, threads: int) -> Cost:
    """What kiln-run needs from its start to its first result."""
    inputs, outputs = workload.folder / "inputs.safetensors", artifact.with_suffix(".safetensors")
    files = [f"--inputs={inputs}", f"--outputs={outputs}"]
    return run("kiln-run", artifact, f"--threads={threads}", *files)


def run_libtorch_once(workload: Workload, threads: int) -> Cost:
    """The same for a C++ program on LibTorch."""
    files = [workload.folder / "model.pt", workload.folder / "inputs.safetensors"]
    names = workload.arrays("inputs")
    return run("env", f"OMP_NUM_THREADS={threads}", "kiln-torch-once", *files, *names)


def fma_peak(threads: int) -> float:
    """In FLOP/s."""
    return float(subprocess.check_output(["kiln-fma-peak", str(threads)])) * 1e9
