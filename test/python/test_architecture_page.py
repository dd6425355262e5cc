"""The commands in docs/architecture.md write what it shows."""

import re
import subprocess
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/architecture.md").read_text()


def test_each_level_is_as_shown(tmp_path):
    (program,) = re.findall(r"(?s)```python\n(.*?)```", PAGE)
    subprocess.run(["python", "-c", program], cwd=tmp_path, check=True)
    levels = re.findall(r"```sh\n(.*)\n```\n\n```\w+\n([^`]*)```", PAGE)
    assert len(levels) == PAGE.count("```sh")
    for command, shown in levels:
        subprocess.run(command.split(), cwd=tmp_path, check=True)
        text = (tmp_path / command.split()[-1]).read_text()
        written = (" ".join(line.split()) for line in text.splitlines())
        for line in shown.splitlines():
            pattern = ".*".join(re.escape(part.strip()) for part in line.split("..."))
            assert any(re.match(pattern, each) for each in written), (command, line)
