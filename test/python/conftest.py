"""Points the tests at the build tree: `build`, or the folder in KILN_BUILD_DIR."""

import os
import sys
import tempfile
from pathlib import Path

import pytest
import torch

BUILD = Path(os.environ.get("KILN_BUILD_DIR", Path(__file__).parents[2] / "build")).resolve()
os.environ["PATH"] = f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}"
sys.path.insert(0, str(BUILD / "python"))


def pytest_addoption(parser):
    parser.addoption("--pretrained", action="store_true", help="also test published models")
    parser.addoption("--exhaustive", action="store_true", help="run generated tests in full")


def pytest_collection_modifyitems(config, items):
    for flag in ("pretrained", "exhaustive"):
        for item in items:
            if item.get_closest_marker(flag) and not config.getoption(f"--{flag}"):
                item.add_marker(pytest.mark.skip(reason=f"needs --{flag}"))


@pytest.fixture(autouse=True, scope="session")
def _session_scratch(tmp_path_factory):
    """Lets pytest remove the files that shared fixtures make."""
    tempfile.tempdir = str(tmp_path_factory.getbasetemp())
    yield
    tempfile.tempdir = None


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Seeds each test, and keeps its files only if it fails."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    torch.manual_seed(0)


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield


@pytest.fixture
def note(request, capsys):
    """Prints a measured figure, whether or not the test goes on to pass."""

    def show(text):
        with capsys.disabled():
            print(f"\n{request.node.name}: {text}", end=" ")

    return show
