"""Each program in docs/recipes.md runs, and its own assertions hold."""

import re
import runpy
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
SECTIONS = {section.partition("\n")[0]: section for section in PAGE.split("\n## ")[1:]}


@pytest.mark.parametrize("title", SECTIONS)
def test_recipe(title, tmp_path, monkeypatch):
    program = "".join(re.findall(r"(?s)```python\n(.*?)```", SECTIONS[title]))
    assert "assert" in program
    # TorchScript reads a program's source from its file.
    (path := tmp_path / "recipe.py").write_text(program)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path), run_name=tmp_path.name)
