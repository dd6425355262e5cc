"""Rewrites that are written in PyTorch. passes/graph/user/SavedRewrite.h has their saved form."""

import functools
import hashlib
import inspect
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kiln import _flags, _tools
from kiln._runtime import Error
from kiln._saving import save_script

_VERSION = 1


class Rewrite:
    """Replaces what `pattern` computes, wherever and however a model does, by `replacement`.

    Both are functions of the same tensors, which return a tensor or a tuple of them. They are
    traced on `example_inputs`, and a match may have other sizes, ranks and float dtypes. Give it to
    `kiln.compile` in the list `rewrites`. `name` is for `disable_rewrites` and for messages.
    """

    def __init__(
        self,
        pattern: Callable[..., Any],
        replacement: Callable[..., Any],
        example_inputs: Any,
        *,
        name: str | None = None,
    ) -> None:
        from kiln._rewrite_tracing import TracedPair

        self.name = name or _name_of(pattern)
        pair = TracedPair(pattern, replacement, example_inputs)
        caller = inspect.stack(0)[1]
        about = {
            "version": _VERSION,
            "name": self.name,
            "file": os.path.basename(caller.filename),
            "line": caller.lineno,
            "arguments": pair.latitudes(),
        }
        with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
            script, saved = Path(folder, "rewrite.pt"), Path(folder, "rewrite.mlirbc")
            save_script(pair.script, str(script))
            flags = [*pair.flags(), f"--as-rewrite={_attribute(about)}"]
            _tools.run("kiln-import", [script, *flags, "-o", saved])
            _tools.check_flags(_flags.spell({"rewrites": [str(saved)]}))
            self._bytecode = saved.read_bytes()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes IR for `--rewrites`: bytecode for a `.mlirbc` name, and else text."""
        is_bytecode = Path(path).suffix.lower() == ".mlirbc"
        form = "--emit-bytecode" if is_bytecode else "--mlir-print-debuginfo"
        _tools.run("kiln-opt", [os.fspath(self), form, "-o", Path(path).absolute()])

    def __fspath__(self) -> str:
        """A file that holds it for as long as the process lasts."""
        if not os.path.isdir(_folder().name):
            _folder.cache_clear()  # Something has cleaned up the temporary files.
        path = Path(_folder().name, f"{hashlib.sha256(self._bytecode).hexdigest()}.mlirbc")
        if not path.exists():
            try:
                # Another thread may be about to read it.
                with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                    (whole := Path(scratch, path.name)).write_bytes(self._bytecode)
                    whole.replace(path)
            except OSError as error:
                raise Error(f"cannot write {str(path)!r}: {error.strerror}") from None
        return str(path)

    def __repr__(self) -> str:
        return f"<kiln.Rewrite {self.name!r}>"


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="kiln-")


def _name_of(pattern: Any) -> str:
    name = getattr(pattern, "__name__", type(pattern).__name__)
    return "rewrite" if name == "<lambda>" else name


def _attribute(value: Any) -> str:
    """In MLIR's syntax."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_attribute(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_attribute, value))}]"
    if isinstance(value, str):
        return '"' + "".join(f"\\{byte:02X}" for byte in os.fsencode(value)) + '"'
    return str(value).lower()
