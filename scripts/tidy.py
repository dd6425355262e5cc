"""Runs clang-tidy in parallel, and remembers by content which files were clean."""

import functools
import hashlib
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def inputs_by_object(build: Path) -> dict[str, list[str]]:
    """The files that the compiler read for each object file in the last build."""
    inputs = {}
    for block in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"):
        target, *names = block.strip().split("\n")
        inputs[target.partition(": #deps")[0]] = [name.strip() for name in names]
    return inputs


class Verdicts:
    """A folder with an empty file for each clean source, named after all that the verdict needs."""

    def __init__(self, build: Path) -> None:
        self.build = build
        self.root = Path(os.environ.get("PWD", Path.cwd()))
        self.folder = Path(os.environ["KILN_CACHE_DIR"]) / "clang-tidy"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.inputs = inputs_by_object(build)
        self.settings = output_of(CLANG_TIDY, "--version") + Path(".clang-tidy").read_text()
        self.digest = functools.cache(self._digest)

    def _portable(self, text: str) -> str:
        """Lets checkouts in different folders share verdicts."""
        return text.replace(str(self.build), "<build>").replace(str(self.root), "<root>")

    def _digest(self, name: str) -> str:
        path = self.build / name
        # The headers that went into a precompiled one are listed beside it.
        text = "" if path.suffix == ".pch" else path.read_text(errors="replace")
        return hashlib.sha256(self._portable(text).encode()).hexdigest()

    def marker(self, command: str, object_file: str) -> Path:
        digests = sorted({self.digest(name) for name in self.inputs[object_file]})
        key = "\n".join([self.settings, self._portable(command), *digests])
        return self.folder / hashlib.sha256(key.encode()).hexdigest()


def check(build: Path, sources: list[str]) -> bool:
    """Checks those of `sources` that the build compiles."""
    verdicts = Verdicts(build)
    wanted = {Path(source).resolve() for source in sources}
    pending = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if Path(entry["file"]).resolve() in wanted:
            object_file = entry["command"].rpartition(" -o ")[2].partition(" -c ")[0]
            marker = verdicts.marker(entry["command"], object_file)
            if not marker.exists():
                pending[entry["file"]] = marker

    plugins = [f"--load={path}" for path in build.glob("lib/libKilnTidyScope.so")]

    def is_clean(source: str) -> bool:
        command = [CLANG_TIDY, "--quiet", *plugins, "-p", str(build), source]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            pending[source].touch()
        else:
            print(done.stdout + done.stderr, end="", flush=True)
        return done.returncode == 0

    print(f"clang-tidy: {len(pending)} new or changed files", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(is_clean, pending)))
