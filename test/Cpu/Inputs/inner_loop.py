"""Prints the inner loop of a microkernel's tallest tile: inner_loop.py CPU MICROKERNEL."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

cpu, microkernel = sys.argv[1:]
name = microkernel.split("_")[0]
# The layout widens bytes where the CPU multiplies words.
bytes_ = ("ui8", "i8", "i32")
lhs, rhs, sums = {"u8i8": bytes_, "i16i8": bytes_}.get(name, (name, name, "f32"))
GRAPH = f"""
!x = tensor<96x256x{lhs}>
!w = tensor<256x192x{rhs}>
!y = tensor<96x192x{sums}>
func.func @forward(%x: !x, %w: !w) -> !y {{
  %0 = kiln.matmul %x, %w : (!x, !w) -> !y
  return %0 : !y
}}
"""


def compile_graph(*flags):
    command = ["kiln-compile", "-", "--cpu", cpu, *flags]
    return subprocess.run(
        command, input=GRAPH, text=True, check=True, stdout=subprocess.PIPE
    ).stdout


with tempfile.TemporaryDirectory() as folder:
    file = Path(folder) / "schedules.json"
    compile_graph("--emit=dot", "--save-schedules", file)
    (kernel,) = (
        each for each in json.loads(file.read_text())["kernels"] if "matmul" in each["name"]
    )
    legal = [kernel["schedule"], *kernel["alternatives"]]
    kernel["schedule"] = next(each for each in legal if f'"{microkernel}"' in each)
    file.write_text(json.dumps({"kernels": [kernel]}))
    assembly = compile_graph("--emit=asm", "--schedules", file)

tile = assembly[assembly.index(f"\ntile_{microkernel}_") :].split(".Lfunc_end")[0]
loops = re.findall(r"(?ms)^(\.LBB\w+):((?:(?!^\.LBB).)*?)^\tj\w+\t\1$", tile)
_, body = max(loops, key=lambda loop: len(loop[1]))
print(body)
print("# spills:", len(re.findall(r"mm.*\(%rsp\)|\(%rsp\).*mm", body)))
