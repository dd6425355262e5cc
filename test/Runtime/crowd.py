"""MODEL CASES SECONDS: what `kiln-test-serve MODEL CASES crowd SECONDS` measures, from Python."""

import itertools
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kiln
from safetensors.numpy import load_file

ROUNDS, FEW, MANY = 5, 2, 40

model, tensors, seconds = kiln.load(sys.argv[1]), load_file(sys.argv[2]), float(sys.argv[3])
numbers = [name.removesuffix(".expected") for name in tensors if name.endswith(".expected")]
cases = [(tensors[f"{number}.ids"], tensors[f"{number}.padding"]) for number in numbers]


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def throughput(callers):
    def count_calls(_):
        for calls, case in enumerate(itertools.cycle(cases)):
            if time.monotonic() > start + seconds / ROUNDS / 2:
                return calls
            model(*case)

    start = time.monotonic()
    with ThreadPoolExecutor(callers) as pool:
        return sum(pool.map(count_calls, range(callers))) / (time.monotonic() - start)


for case in cases:
    model(*case)
model.trim()
before, most, ratios = resident_megabytes(), 0, []
for _ in range(ROUNDS):
    few = throughput(FEW)
    ratios.append(throughput(MANY) / few)
    most = max(most, resident_megabytes())
    print(
        f"{few:.1f} calls a second from {FEW} callers, and {ratios[-1]:.3f} times that from {MANY}"
    )
time.sleep(3)
idle = resident_megabytes()
model.trim()
print(f"median: {statistics.median(ratios):.3f}")
print(
    f"resident memory: {before:.1f} MB before, {most:.1f} MB after a round, {idle:.1f} MB when "
    f"idle, {resident_megabytes():.1f} MB after trim"
)
