"""Where the compiler can stop, and which options it has read by then."""

from collections.abc import Mapping
from typing import Any

from kiln import _tools
from kiln._runtime import Error

EMIT = {"ts": "ir", "kiln": "kiln", "exec": "exec"}
"""The value of `--emit` that stops after each stage."""

_ORDER = [*EMIT, "artifact"]

# The first and the last stage that read an option. Any other is the graph's.
_READERS = {
    name: stages
    for stages, names in {
        ("ts", "ts"): "const default_dtype dim input method",
        ("ts", "kiln"): "plugin",
        ("ts", "artifact"): "extern",
        ("kiln", "exec"): "disable_rewrites",
        ("kiln", "artifact"): "kernels",
        ("exec", "exec"): "cpu gpu_arch save_schedules schedules target tf32 tune",
        ("artifact", "artifact"): "device memory_limit original threads timeout verify",
    }.items()
    for name in names.split()
}
_REPEATABLE = ("disable_rewrites", "extern", "kernels", "plugin", "rewrites")


def joined(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """An option that can be repeated has the values of both, and any other the later one."""
    options = {**earlier, **later}
    for name in earlier.keys() & later.keys() & set(_REPEATABLE):
        options[name] = list(dict.fromkeys(_listed(earlier[name]) + _listed(later[name])))
    return options


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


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
    if "rewrites" in due and "disable_rewrites" in pending:
        pending["disable_rewrites"] = _kilns_own(pending["disable_rewrites"])
    return due, pending


def _kilns_own(rewrites: Any) -> list[str]:
    """A later stage would not know the names of the user's."""
    listed = _tools.run("kiln-compile", ["--list-rewrites"])
    own = {line.partition(":")[0] for line in listed.splitlines()}
    return [name for name in ",".join(_listed(rewrites)).split(",") if name.strip() in own]
