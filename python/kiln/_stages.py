"""Where the compiler can stop, and which options it has read by then."""

from collections.abc import Mapping
from typing import Any

from kiln._runtime import Error

EMIT = {"ts": "ir", "kiln": "kiln", "exec": "exec"}
"""The value of `--emit` that stops after each stage."""

_ORDER = [*EMIT, "artifact"]

# The first and the last stage that read an option. Any other is the graph's.
_READERS = {
    name: stages
    for stages, names in {
        ("ts", "ts"): "const default_dtype dim input method",
        ("ts", "kiln"): "extern plugin",
        ("kiln", "exec"): "disable_rewrites",
        ("kiln", "artifact"): "kernels",
        ("exec", "exec"): "cpu gpu_arch save_schedules schedules target tf32 tune",
        ("artifact", "artifact"): "verify",
    }.items()
    for name in names.split()
}


def split(options: Mapping[str, Any], stage: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that are read up to the end of `stage`, and those that are read after it."""
    if stage not in EMIT:
        raise Error(f"stage is one of {list(EMIT)}, not {stage!r}")
    due, pending = {}, {}
    for name, value in options.items():
        first, last = map(_ORDER.index, _READERS.get(name, ("kiln", "kiln")))
        if first <= _ORDER.index(stage):
            due[name] = value
        if last > _ORDER.index(stage):
            pending[name] = value
    return due, pending
