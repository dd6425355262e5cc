"""Includes point only the way that the table in docs/architecture.md says."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE_FOLDERS = ["dialects", "include", "lib", "passes", "python", "tools"]
# It registers the passes of every folder beside it.
REGISTRY = "passes/Registration.cpp"


def read_layers():
    """Each folder, with all that it may include. A row can use only the rows above it."""
    text = (ROOT / "docs/architecture.md").read_text()
    rows = text.split("| Folder | Holds | Uses |\n")[1].split("\n\n")[0].splitlines()[1:]
    layers = {}
    for row in rows:
        folders, _, used = (re.findall("`(.*?)`", cell) for cell in row.split("|")[1:4])
        for folder in folders:
            layers[folder] = {folder}.union(*(layers[each] for each in used))
    return layers


def includes():
    for folder in SOURCE_FOLDERS:
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".cpp", ".h", ".td"):
                for header in re.findall(r'(?m)^#?include ["<](.*)[">]', path.read_text()):
                    yield path.relative_to(ROOT).as_posix(), header


def test_a_folder_includes_only_what_it_uses():
    layers = read_layers()

    def layer_of(path):
        return max((name for name in layers if path.startswith(f"{name}/")), key=len, default=None)

    wrong = [
        (source, header)
        for source, header in includes()
        if source != REGISTRY
        and header.split("/")[0] in SOURCE_FOLDERS
        and layer_of(header) not in layers.get(layer_of(source), ())
    ]
    assert not wrong


def test_the_large_libraries_stay_where_they_belong():
    for source, header in includes():
        if re.match("(torch|ATen|c10|caffe2)/", header):
            assert source.startswith("lib/Import/TorchScript/"), header
        if re.match("(llvm|mlir|lld)/", header):
            assert not source.startswith(("lib/Runtime/", "tools/kiln-run/", "python/")), header
