"""The steps of a check. Each runs in a process of its own, since a GPU's fault ends the process."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from bench.gpu import timing
from bench.gpu.case import Case, write_tensors
from bench.gpu.runtime import BUNDLE


def check(case: Case, results: Path) -> bool:
    model = case.load()
    error = case.error_of(model)
    matches = error <= case.precision.tolerance
    whole = timing.milliseconds({"Kiln": model.run})["Kiln"]
    kernels = sum(timing.kernel_microseconds(model).values()) / 1e3
    verdict = "matches" if matches else "WRONG"
    print(f"{verdict}, error {error:.1e}; {whole:.3f} ms, of which kernels {kernels:.3f}")
    return matches


def tune(case: Case, results: Path) -> bool:
    """Writes a file for `--schedules` after each turn, with the time of every schedule so far."""
    kernels = json.loads((case.folder / "schedules.json").read_text())["kernels"]
    times: dict[str, dict[str, float]] = {kernel["name"]: {} for kernel in kernels}
    all_match = True
    for turn in range(len(list(case.folder.glob("*.kiln")))):
        model = case.load(turn)
        if not (error := case.error_of(model)) <= case.precision.tolerance:
            print(f"turn {turn} is WRONG, error {error:.1e}")
            all_match = False
            continue
        measured = timing.kernel_microseconds(model)
        for kernel in kernels:
            schedules = [kernel["schedule"], *kernel["alternatives"]]
            if turn < len(schedules) and kernel["name"] in measured:
                times[kernel["name"]][schedules[turn]] = round(measured[kernel["name"]], 2)
        best = [
            {"name": name, "schedule": min(own, key=own.__getitem__), "microseconds": own}
            for name, own in times.items()
            if own
        ]
        (results / f"{case.folder.name}.json").write_text(json.dumps({"kernels": best}, indent=1))
    first, least = (
        sum(pick(own.values()) for own in times.values() if own) / 1e3
        for pick in (lambda values: next(iter(values)), min)
    )
    print(f"kernels take {first:.3f} ms, and {least:.3f} with the best schedule of each")
    return all_match


def warm(case: Case, results: Path) -> bool:
    """Fills the cache of torch.compile."""
    timing.pytorch_calls(case)
    return True


def compare(case: Case, results: Path) -> bool:
    times = timing.milliseconds({"Kiln": case.load().run, **timing.pytorch_calls(case)})
    print(", ".join(f"{name} {time:.3f} ms" for name, time in times.items()))
    return True


def sanitize(case: Case, results: Path) -> bool:
    sanitizer = shutil.which("compute-sanitizer")
    if not sanitizer or case.load().is_simulated:
        print("left out: it needs compute-sanitizer and a GPU")
        return True
    with tempfile.TemporaryDirectory() as scratch:
        weights, inputs = Path(scratch, "weights"), Path(scratch, "inputs")
        write_tensors(weights, case.module.state_dict())
        write_tensors(inputs, case.inputs)
        run: list[str | Path] = [BUNDLE / "kiln-run", case.folder / "0.kiln", "--weights", weights]
        run += ["--inputs", inputs, "--outputs", Path(scratch, "outputs")]
        for tool in ("memcheck", "synccheck", "initcheck", "racecheck"):
            # A cubin for an older GPU is refused by design, and the PTX loaded instead.
            flags = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
            done = subprocess.run(
                [sanitizer, *flags, *run], capture_output=True, text=True, check=False
            )
            if done.returncode:
                print(f"{tool} FAILS: {(done.stdout + done.stderr)[:1500]}")
                return False
            print(f"{tool} is clean", end="; ", flush=True)
    return True


STEPS = {step.__name__: step for step in (check, tune, warm, compare, sanitize)}

if __name__ == "__main__":
    step, folder, results = sys.argv[1:]
    torch.set_grad_enabled(False)
    # Kiln's fp32 is not TF32 either.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = step in ("warm", "compare")
    sys.exit(0 if STEPS[step](Case(Path(folder)), Path(results)) else 1)
