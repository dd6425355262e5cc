"""Compiles under limits on CPU time and memory, so that a blow-up fails quickly."""

import math
import tempfile
from pathlib import Path

from oracle import Compiled, compare, input_flags, record, run_tool

MOST_BYTES = 2 << 30


def check_within(seconds, case, flags=()):
    """As `oracle.check`, for a `Case`. Returns the artifact."""
    folder = Path(tempfile.mkdtemp())
    source, artifact = folder / "model.pt", folder / "model.kiln"
    record(case.program, case.inputs(0), case.script).save(str(source))
    limits = ["prlimit", f"--cpu={math.ceil(seconds)}", f"--data={MOST_BYTES}", "--core=0"]
    flags = [*input_flags(case.inputs(0), case.shapes), *flags]
    compiled = Compiled(
        artifact, run_tool(*limits, "kiln-compile", source, *flags, "-o", artifact).stderr
    )
    for inputs in case.input_sets:
        compare(compiled, case.program, *inputs, tolerance=case.tolerance)
    return compiled
