"""Keeps the artifacts of torch.compile's graphs on disk, by what they were compiled from."""

import contextlib
import functools
import hashlib
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from kiln import _flags, _runtime, _tools

_DIGEST_BYTES = 32


def _folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("KILN_CACHE_DIR") or Path(home, "kiln"), "graphs")


@functools.cache
def _toolchain() -> bytes:
    """What else decides an artifact: this very build of the compiler, and the CPU."""
    libraries = Path(_tools.locate("kiln-compile")[0]).resolve().parents[1] / "lib"
    files = sorted([*libraries.glob("libKiln*"), *libraries.glob("kiln/libKiln*")])
    builds = [(file.name, file.stat().st_size, file.stat().st_mtime) for file in files]
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = sorted({line for line in lines if line.startswith(("model name", "flags", "Features"))})
    return repr((_runtime.version, builds, cpu)).encode()


def key_of(contents: Iterable[bytes], options: Mapping[str, Sequence[str]]) -> str:
    """An option that names a file stands for what is in it."""
    named = [value for values in options.values() for value in values if os.path.isfile(value)]
    files = (Path(name).read_bytes() for name in named)
    flags = repr(_flags.spell(dict(sorted(options.items())))).encode()
    parts = [hashlib.sha256(part).digest() for part in (_toolchain(), flags, *files, *contents)]
    return hashlib.sha256(b"".join(parts)).hexdigest()


def read(key: str) -> bytes | None:
    """None for an entry that is absent or damaged."""
    try:
        entry = (_folder() / key).read_bytes()
    except OSError:
        return None
    digest, artifact = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
    return artifact if hashlib.sha256(artifact).digest() == digest else None


def write(key: str, artifact: bytes) -> bytes:
    """Gives `artifact` back. A cache that cannot be written only costs time."""
    with contextlib.suppress(OSError):
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_folder()) as scratch:
            (entry := Path(scratch, key)).write_bytes(hashlib.sha256(artifact).digest() + artifact)
            entry.replace(_folder() / key)
    return artifact
