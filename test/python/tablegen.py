"""Reads the records of a TableGen file, for the pages that are written from them."""

import json
import shutil
import subprocess
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
LLVM = Path(shutil.which("llvm-tblgen-22") or shutil.which("llvm-tblgen")).resolve().parents[1]


def read_records(source):
    command = [LLVM / "bin/llvm-tblgen", "--dump-json", "-I", LLVM / "include", "-I", ROOT, source]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def description_of(record):
    return textwrap.dedent(record["description"] or "").strip()
