"""multiply_rate.py CPU KIND...: how near each Arm microkernel of those kinds comes to the rate at
which the CPU can multiply, by llvm-mca. It fails below 85%."""

import re
import subprocess
import sys

from inner_loop import Matmul

ITERATIONS = 200
MULTIPLY = r"(?m)^\t(?:fmla|[fs]mlal2?|\w+dot|\w+mmla)\t.*$"


def analyse(cpu, code, figure):
    command = ["llvm-mca", "-mtriple=aarch64", f"-mcpu={cpu}", f"-iterations={ITERATIONS}"]
    report = subprocess.check_output(command, input=code, text=True)
    return float(re.search(rf"{figure}: +([\d.]+)", report)[1])


cpu, *kinds = sys.argv[1:]
shares = []
for kind in kinds:
    matmul = Matmul(cpu, kind)
    for name in sorted(each for each in matmul.schedules if each.startswith(f"{kind}_")):
        loop = matmul.inner_loop(name)
        multiplies = re.findall(MULTIPLY, loop)
        least = analyse(cpu, "\n".join(multiplies), "Block RThroughput")
        shares.append(least * ITERATIONS / analyse(cpu, loop, "Total Cycles"))
        print(f"{name}: {len(multiplies)} {multiplies[0].split()[0]} at {shares[-1]:.1%}")
sys.exit(min(shares) < 0.85)
