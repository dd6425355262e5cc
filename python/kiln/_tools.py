"""Starts the command-line tools. In a wheel, they need the installed torch's LibTorch."""

import importlib.metadata
import importlib.util
import os
import shutil
import sys
from pathlib import Path

from kiln._runtime import Error

_PACKAGE = Path(__file__).parent
_NEED_TORCH = ("kiln-compile", "kiln-import")


def locate(tool: str) -> tuple[str, dict[str, str]]:
    """A tool's path, and the environment to run it in."""
    beside = str(_PACKAGE / "bin")
    found = shutil.which(tool, path=beside) or shutil.which(tool)
    if found is None:
        raise Error(f"cannot find {tool} in {beside} or on PATH")
    environment = dict(os.environ)
    libraries = _PACKAGE / "lib" / "kiln"
    if libraries.is_dir():
        folders = [libraries, *([_libtorch_folder(libraries)] if tool in _NEED_TORCH else [])]
        paths = [*map(str, folders), os.environ.get("LD_LIBRARY_PATH", "")]
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
    return found, environment


def _libtorch_folder(libraries: Path) -> Path:
    """LibTorch's C++ interface changes with each release, so only one will do."""
    wanted = (libraries / "torch-version.txt").read_text().strip()
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise Error(f"compiling needs torch {wanted}: pip install 'kiln[compile]'")
    installed = importlib.metadata.version("torch")
    if installed.partition("+")[0] != wanted:
        raise Error(
            f"this Kiln was built for torch {wanted}, but torch {installed} is installed; "
            f"pip install torch=={wanted}, or build Kiln from source"
        )
    return (Path(spec.origin).parent / "lib" / "libtorch_cpu.so").resolve().parent


def main() -> None:
    """Becomes the tool that this script is named after."""
    try:
        path, environment = locate(Path(sys.argv[0]).name)
    except Error as error:
        sys.exit(f"error: {error}")
    os.execve(path, [path, *sys.argv[1:]], environment)
