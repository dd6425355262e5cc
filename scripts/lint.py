"""Runs the lint steps. `./dev lint` starts this in the repository's root."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from scripts import tidy


def files(*patterns: str) -> list[str]:
    """The files that git tracks or would track."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *patterns]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [name for name in listed.split("\0") if Path(name).is_file()]


def succeeds(*command: str) -> bool:
    return subprocess.run(command, check=False).returncode == 0


STEPS: dict[str, Callable[[], bool]] = {
    "clang-format": lambda: succeeds(
        "clang-format-22", "--dry-run", "--Werror", *files("*.c", "*.cpp", "*.h")
    ),
    "clang-tidy": lambda: tidy.check(Path(os.environ["KILN_BUILD_DIR"]), files("*.c", "*.cpp")),
    "ruff-check": lambda: succeeds("ruff", "check", "--quiet", *files("*.py", "*.pyi")),
    "ruff-format": lambda: succeeds("ruff", "format", "--check", *files("*.py", "*.pyi")),
    "mypy": lambda: succeeds("mypy", *files("*.py", "*.pyi", ":!test")),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint")
    parser.add_argument("steps", nargs="*", help=f"any of {', '.join(STEPS)} (default: all)")
    steps = parser.parse_args().steps or list(STEPS)
    if unknown := [step for step in steps if step not in STEPS]:
        parser.error(f"no step named {unknown[0]}")
    all_passed = True
    for step in steps:
        passed = STEPS[step]()
        print(f"{step}: {'ok' if passed else 'FAILED'}", flush=True)
        all_passed &= passed
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
