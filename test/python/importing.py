"""Runs kiln-import on a program, and checks the IR with FileCheck."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import torch
from oracle import run_tool

FILECHECK = shutil.which("FileCheck") or shutil.which("FileCheck-22") or "FileCheck"


def save(program, name="model.pt"):
    """Saves TorchScript, or scripts anything else first, in a new folder."""
    path = Path(tempfile.mkdtemp()) / name
    torch.jit.script(program).save(str(path))
    return path


def imported(path, flags=""):
    """The text IR, and the diagnostics."""
    output = path.with_suffix(".mlir")
    done = run_tool("kiln-import", path, *flags.split(), "-o", output)
    return output.read_text(), done.stderr


def refusal(path, flags="", status=1):
    """The message of a failed import, which must write nothing."""
    folder = Path(tempfile.mkdtemp())
    done = run_tool("kiln-import", path, *flags.split(), "-o", folder / "out.mlir", status=status)
    assert not list(folder.iterdir())
    return done.stderr


def file_check(text, checks):
    path = Path(tempfile.mkdtemp()) / "checks.txt"
    path.write_text(checks)
    done = subprocess.run([FILECHECK, path], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
