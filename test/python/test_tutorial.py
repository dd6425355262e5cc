"""The steps of the manual's walk-throughs run in order, and print what the page shows."""

import re
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD

ROOT = Path(__file__).parents[2]


def follow(page):
    """A block of C or PDLL is the file that its first line names."""
    names, printed = {"__name__": "tutorial"}, ""
    for language, text in re.findall(r"(?s)```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text()):
        if language == "python":
            exec(compile(text, page, "exec"), names)
        elif language == "c":
            Path(text.split()[1]).write_text(text)
        elif language == "sh":
            done = subprocess.run(
                ["bash", "-ec", f"exec 2>&1\n{text}"], capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout
            printed = done.stdout
        else:
            parts = [part.strip() for line in text.splitlines() for part in line.split("...")]
            assert re.search("(?s)" + ".*".join(map(re.escape, parts)), printed), (text, printed)


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_tutorial(tmp_path, monkeypatch):
    prefix = tmp_path / "installed"
    subprocess.run(
        ["cmake", "--install", BUILD, "--prefix", prefix], check=True, capture_output=True
    )
    settings = {"KILN": prefix, "KILN_SOURCE": ROOT, "CC": "clang-22", "CXX": "clang++-22"}
    for name, value in (settings | {"CMAKE_GENERATOR": "Ninja"}).items():
        monkeypatch.setenv(name, str(value))
    follow("tutorial.md")


def test_the_page_on_graphs():
    follow("graph.md")
