"""Checks a bundle's artifacts against PyTorch, and times both. Needs nothing but PyTorch."""

import argparse
import copy
import json
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from bench.gpu import models

BUNDLE = Path(__file__).resolve().parents[2]
DTYPES = {torch.bool: "BOOL", torch.int64: "I64", torch.float32: "F32"}


@dataclass(frozen=True)
class Precision:
    flag: str
    dtype: torch.dtype
    # Of the largest value that PyTorch gives in fp32.
    tolerance: float


PRECISIONS = {
    "fp32": Precision("original", torch.float32, 1e-4),
    "fp16": Precision("fp16", torch.float16, 5e-3),
}


class RunError(Exception):
    """A tool failed, and this is what it printed."""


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


def read_output(path: Path) -> Tensor:
    """Reads a safetensors file of one fp32 tensor."""
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    shape = json.loads(data[8:start])["output0"]["shape"]
    return torch.frombuffer(data[start:], dtype=torch.float32).view(shape)


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RunError((done.stdout + done.stderr).strip())
    return done.stdout


def milliseconds(call: Callable[[], object], runs: int) -> float:
    """The median, after as many runs to warm up."""
    times = []
    for _ in range(2 * runs):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[runs:])


def time_pytorch(module: nn.Module, inputs: models.Inputs, dtype: torch.dtype, runs: int) -> str:
    """As Kiln's times do, these include copying the inputs to the GPU and the result back."""
    on_gpu = copy.deepcopy(module).to("cuda", dtype)

    def timed(model: Callable[..., Tensor]) -> float:
        def call() -> None:
            moved = (x.cuda() for x in inputs.values())
            model(*(x.to(dtype) if x.is_floating_point() else x for x in moved)).float().cpu()

        return milliseconds(call, runs)

    report = f"eager {timed(on_gpu):.3f} ms"
    try:
        torch.compiler.reset()
        return (
            f"{report}, torch.compile {timed(torch.compile(on_gpu, mode='reduce-overhead')):.3f} ms"
        )
    except Exception as error:  # It needs Triton and a C compiler.
        return f"{report}, torch.compile failed: {type(error).__name__}"


def check_model(name: str, scratch: Path, runs: int) -> bool:
    module, inputs = models.build(name, seed=1)
    expected = module(*inputs.values())
    weights, given, outputs = (scratch / file for file in ("weights", "inputs", "outputs"))
    write_tensors(weights, module.state_dict())
    write_tensors(given, inputs)
    all_match = True
    for label, precision in PRECISIONS.items():
        artifact = BUNDLE / f"{name}.{label}.kiln"
        command: list[str | Path] = [
            BUNDLE / "kiln-run",
            artifact,
            "--weights",
            weights,
            "--inputs",
            given,
        ]
        run(*command, "--outputs", outputs)
        error = ((read_output(outputs) - expected).abs().max() / expected.abs().max()).item()
        matches = error <= precision.tolerance
        all_match &= matches
        print(f"{name} {label}: {'matches' if matches else 'WRONG'}, error {error:.1e}", flush=True)
        if json.loads(run(*command[:2], "--describe"))["target"]["name"] != "cuda":
            continue
        if sanitizer := shutil.which("compute-sanitizer"):
            for tool in ("memcheck", "racecheck", "synccheck", "initcheck"):
                # A cubin for an older GPU is refused by design, and the PTX loaded instead.
                flags = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
                run(sanitizer, *flags, *command, "--bench", "2")
        print(f"  compute-sanitizer: {'clean' if sanitizer else 'not on PATH'}")
        median = re.findall(r"median (\S+) ms", run(*command, "--bench", str(runs)))[0]
        others = "PyTorch has no GPU"
        if torch.cuda.is_available():
            others = time_pytorch(module, inputs, precision.dtype, runs)
        print(f"  Kiln {float(median):.3f} ms, {others}", flush=True)
    return all_match


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="how many runs to time")
    runs = parser.parse_args().runs
    torch.set_grad_enabled(False)
    # Kiln's fp32 is not TF32 either.
    torch.backends.cudnn.allow_tf32 = False
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"PyTorch {torch.__version__}, {gpu}")
    names = sorted({path.name.partition(".")[0] for path in BUNDLE.glob("*.kiln")})
    with tempfile.TemporaryDirectory() as scratch:
        try:
            results = [check_model(name, Path(scratch), runs) for name in names]
        except RunError as error:
            print(error)
            return 1
    return 0 if results and all(results) else 1
