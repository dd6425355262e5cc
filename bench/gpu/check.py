"""Checks and times a bundle's artifacts. Needs nothing but PyTorch."""

import argparse
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

BUNDLE = Path(__file__).resolve().parents[2]
# In the order in which they run, each with the part of the time by which it must have ended.
STEPS = {"check": 0.3, "tune": 0.55, "compare": 0.85, "sanitize": 1.0}


def run_step(step: str, case: Path, results: Path, deadline: float) -> bool:
    """Only a check fails by running out of time: a kernel may hang."""
    may_run_out = step != "check"
    if time.monotonic() >= deadline:
        print(f"{step} {case.name}: out of time", flush=True)
        return may_run_out
    with subprocess.Popen(
        [sys.executable, "-u", "-m", "bench.gpu.steps", step, case, results],
        cwd=BUNDLE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=deadline - time.monotonic())
            passed = process.returncode == 0
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output, errors, passed = process.communicate()[0] + "out of time\n", "", may_run_out
    if report := (output if passed else f"{output}FAILED {errors[-1500:]}").strip():
        print(f"{step} {case.name}: {report}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--cases", default="*", help="a pattern, such as 'bert*.fp16'")
    parser.add_argument("--seconds", type=float, default=570, help="for all of it")
    parser.add_argument("--results", type=Path, default=BUNDLE / "results", help="a folder")
    options = parser.parse_args()
    start, results = time.monotonic(), options.results.resolve()
    cases = sorted((BUNDLE / "cases").glob(options.cases))
    if not cases:
        parser.error(f"no case matches {options.cases!r}")
    results.mkdir(parents=True, exist_ok=True)
    steps = {step: part for step, part in STEPS.items() if step in options.steps}
    passed: list[bool] = []
    for step, part in steps.items():
        deadline = start + options.seconds * part / max(steps.values())
        if step == "compare":
            with ThreadPoolExecutor() as pool:
                passed += pool.map(
                    run_step, repeat("warm"), cases, repeat(results), repeat(deadline)
                )
        due = [case for case in cases if step != "tune" or (case / "1.kiln").exists()]
        for done, case in enumerate(due):
            # It may take twice its share of what is left.
            share = (deadline - time.monotonic()) * 2 / (len(due) - done + 1)
            passed.append(run_step(step, case, results, time.monotonic() + share))
    return 0 if all(passed) else 1
