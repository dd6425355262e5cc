"""Prints the inner loop of a microkernel's tallest tile: inner_loop.py CPU MICROKERNEL."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# The layout widens bytes where the CPU multiplies words.
DTYPES = {
    "u8i8": ("ui8", "i8", "i32"),
    "i16i8": ("ui8", "i8", "i32"),
    "i8i8": ("i8", "i8", "i32"),
    "f64": ("f64", "f64", "f64"),
}


class Matmul:
    """One that has the operands of a kind of microkernel, such as `f32` or `u8i8`."""

    def __init__(self, cpu, kind):
        lhs, rhs, sums = DTYPES.get(kind, (kind, kind, "f32"))
        self.cpu = cpu
        # Every height of tile divides the rows.
        self.graph = f"""
            !x = tensor<840x256x{lhs}>
            !w = tensor<256x192x{rhs}>
            !y = tensor<840x192x{sums}>
            func.func @forward(%x: !x, %w: !w) -> !y {{
              %0 = kiln.matmul %x, %w : (!x, !w) -> !y
              return %0 : !y
            }}"""
        saved = json.loads(self.compile("--emit=dot", "-o", "/dev/null", "--save-schedules", "-"))
        (kernel,) = (each for each in saved["kernels"] if "matmul" in each["name"])
        self.name, self.schedules = kernel["name"], {}
        for schedule in (kernel["schedule"], *kernel["alternatives"]):
            self.schedules.setdefault(schedule.split('"')[1], schedule)

    def compile(self, *flags):
        command = ["kiln-compile", "-", "--cpu", self.cpu, *flags]
        return subprocess.check_output(command, input=self.graph, text=True)

    def inner_loop(self, microkernel):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "schedules.json"
            kernel = {"name": self.name, "schedule": self.schedules[microkernel]}
            file.write_text(json.dumps({"kernels": [kernel]}))
            assembly = self.compile("--emit=asm", "--schedules", file)
        tile = assembly[assembly.index(f"\ntile_{microkernel}_") :].split(".Lfunc_end")[0]
        loops = re.findall(r"(?ms)^(\.LBB\w+):((?:(?!^\.LBB).)*?)^(\t[^\n]*\s\1)$", tile)
        _, body, branch = max(loops, key=lambda loop: len(loop[1]))
        return body + branch


if __name__ == "__main__":
    cpu, microkernel = sys.argv[1:]
    loop = Matmul(cpu, microkernel.split("_")[0]).inner_loop(microkernel)
    print(loop)
    print("# spills:", len(re.findall(r"mm.*\(%rsp\)|\(%rsp\).*mm", loop)))
