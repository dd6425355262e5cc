"""Runs artifacts on other CPUs, under qemu.

Emulated(path, "neoverse-n1").forward(x)
"""

import json
import platform
import shutil
import tempfile
from pathlib import Path

import pytest
from oracle import run_tool
from safetensors.torch import load_file, save_file

DEV = Path(__file__).parents[2] / "dev"
X86_CPUS = ("qemu64", "Nehalem", "Haswell", "EPYC-Rome")


class Emulated:
    """`cpu` is qemu's name. Its `max` is an Arm CPU with every feature."""

    def __init__(self, path, cpu="max"):
        self.path = path
        if cpu not in X86_CPUS:
            self.command = ["env", f"QEMU_CPU={cpu}", DEV, "arm"]
        elif platform.machine() == "x86_64":
            self.command = ["qemu-x86_64", "-cpu", cpu, shutil.which("kiln-run")]
        else:
            pytest.skip("there is no kiln-run for x86")

    def run(self, *flags, status=0):
        return run_tool(*self.command, self.path, *flags, status=status)

    def target(self):
        return json.loads(self.run("--describe").stdout)["target"]

    def call(self, inputs, *flags, method="forward"):
        """Gives the method's outputs as a list."""
        described = run_tool("kiln-run", self.path, "--method", method, "--describe")
        names = [each["name"] for each in json.loads(described.stdout)["inputs"]]
        given, results = (Path(tempfile.mkdtemp()) / "tensors.safetensors" for _ in range(2))
        save_file({n: x.contiguous().clone() for n, x in zip(names, inputs, strict=True)}, given)
        self.run("--method", method, "--inputs", given, "--outputs", results, *flags)
        outputs = load_file(results)
        return [outputs[f"output{i}"] for i in range(len(outputs))]

    def __getattr__(self, method):
        """A method with one output."""
        return lambda *inputs: self.call(inputs, method=method)[0]
