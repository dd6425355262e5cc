"""Starts the command-line tools. In a wheel, they use the installed torch's LibTorch."""

import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from kiln._runtime import Error

_PACKAGE = Path(__file__).parent
_USE_TORCH = ("kiln-compile", "kiln-import")


def locate(tool: str) -> tuple[str, dict[str, str]]:
    """A tool's path, and the environment to run it in."""
    beside = str(_PACKAGE / "bin")
    own = shutil.which(tool, path=beside)
    found = own or shutil.which(tool)
    if found is None:
        hint = "; this package has only the runtime, so compile with Kiln's full wheel"
        is_small = shutil.which("kiln-run", path=beside)
        raise Error(f"cannot find {tool} in {beside} or on PATH{hint if is_small else ''}")
    environment = dict(os.environ)
    libraries = _PACKAGE / "lib" / "kiln"
    if own and libraries.is_dir():
        folders = [libraries, *(_libtorch_folders(libraries) if tool in _USE_TORCH else [])]
        paths = [*map(str, folders), os.environ.get("LD_LIBRARY_PATH", "")]
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
    return found, environment


def compile_file(source: Path, flags: list[str], output: Path) -> None:
    sys.stderr.write(run("kiln-compile", [source, *flags, "-o", output]))


def check_flags(flags: list[str]) -> None:
    """Listing the rewrites reads every flag, and compiles nothing."""
    run("kiln-compile", [*flags, "--list-rewrites"])


def run(tool: str, arguments: list[str | Path]) -> str:
    """Gives what the tool prints, and passes its warnings on."""
    path, environment = locate(tool)
    done = subprocess.run(
        [path, *arguments], env=environment, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        killed = f"{tool} was ended by signal {-done.returncode}\n"
        raise Error(((killed if done.returncode < 0 else "") + done.stderr).strip())
    remarks = done.stderr.splitlines(keepends=True)
    sys.stderr.writelines(line for line in remarks if not line.startswith("wrote "))
    return done.stdout


def _libtorch_folders(libraries: Path) -> list[Path]:
    """Only one release will do. Without it, a tool says so when a job needs LibTorch."""
    wanted = (libraries / "torch-version.txt").read_text().strip()
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        return []
    if importlib.metadata.version("torch").partition("+")[0] != wanted:
        return []
    return [(Path(spec.origin).parent / "lib" / "libtorch_cpu.so").resolve().parent]


def main() -> None:
    """Becomes the tool that this script is named after."""
    try:
        path, environment = locate(Path(sys.argv[0]).name)
    except Error as error:
        sys.exit(f"error: {error}")
    os.execve(path, [path, *sys.argv[1:]], environment)
