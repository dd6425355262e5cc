"""What an installed Kiln has beside its code, and what its messages send users to."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from oracle import run_tool
from toy import make_toy

ROOT = Path(__file__).parents[2]
IN_THE_RUNTIME = {
    "libflatbuffers-dev": "Google",
    "libstdc++6": "GCC Runtime Library Exception",
    "libxxhash-dev": "Yann Collet",
    "nlohmann-json3-dev": "Niels Lohmann",
    "zlib1g-dev": "Mark Adler",
    "Apache-2.0": "TERMS AND CONDITIONS",
}
IN_THE_COMPILER = {"liblld-22-dev": "LLVM", "libmlir-22-dev": "LLVM", "torch-LICENSE": "Facebook"}
IN_THE_EXTENSION = {"nanobind-LICENSE": "Wenzel Jakob", "robin-map": "Goetghebuer-Planchon"}

pytestmark = pytest.mark.skipif(not shutil.which("dpkg-query"), reason="notices come from Debian")


def install(component, prefix):
    build = Path(shutil.which("kiln-run")).parents[1]
    done = run_tool("cmake", "--install", build, "--component", component, "--prefix", prefix)
    assert done.stderr == ""


def check_notices(prefix, expected):
    for name, words in expected.items():
        assert words in (prefix / f"share/doc/kiln/licenses/{name}.txt").read_text(), name


def test_the_runtime_has_its_notices_and_the_manual(tmp_path):
    install("runtime", tmp_path)
    check_notices(tmp_path, IN_THE_RUNTIME)
    assert (tmp_path / "share/doc/kiln/docs/runtime.md").exists()


def test_an_installed_compiler_names_its_own_copy_of_a_page(tmp_path):
    install("compiler", tmp_path)
    check_notices(tmp_path, IN_THE_COMPILER)
    model = tmp_path / "model.pt"
    torch.jit.trace(torch.special.airy_ai, torch.ones(2)).save(str(model))
    command = [tmp_path / "bin/kiln-compile", model, "--input=x:2", "-o", tmp_path / "model.kiln"]
    [page] = re.findall(r"add an operator \((.*?)\)", run_tool(*command, status=1).stderr)
    assert Path(page).samefile(tmp_path / "share/doc/kiln/docs/operators.md")


def search(pattern, *paths):
    command = ["grep", "-rnIE", "--exclude-dir=__pycache__", pattern, *paths]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()


def test_messages_send_users_only_to_what_they_have():
    product = ["dialects", "include", "lib", "passes", "python", "tools"]
    # The registry's package of that name is someone else's.
    assert (
        search(r"install +(-\S+ +)*['\"]?kiln\b", *product, "docs", "examples", "README.md") == []
    )
    pages = search(r"^[^#/]*\".*\b(docs/[a-z-]+\.md|examples/)", *product, "--exclude=*.td")
    assert [line for line in pages if "placeOfPage" not in line and '"""' not in line] == []


@pytest.mark.exhaustive
@pytest.mark.parametrize("architecture", sorted({os.uname().machine, "aarch64"}))
def test_the_runtime_wheel(tmp_path, architecture):
    subprocess.run([ROOT / "dev", "wheel", architecture, tmp_path], check=True)
    [wheel] = tmp_path.glob(f"kiln-*-manylinux_*_{architecture}.whl")
    assert wheel.stat().st_size < 3_000_000
    zipfile.ZipFile(wheel).extractall(tmp_path)
    check_notices(tmp_path / "kiln", IN_THE_RUNTIME | IN_THE_EXTENSION)
    if architecture != os.uname().machine:
        return
    script = f"""
import sys
sys.path.insert(0, {str(tmp_path)!r})
import kiln
print(kiln.__file__, kiln.load({str(make_toy(tmp_path))!r})([1], [[0.0, 0.0]])[0].tolist())
"""
    said = run_tool(sys.executable, "-c", script).stdout
    assert said == f"{tmp_path}/kiln/__init__.py [[16.0, 42.0]]\n"
