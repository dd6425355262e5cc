"""Unpacks the graphs and the pickles of the frozen exports into the folder that is given."""

import io
import sys
import zipfile
from pathlib import Path

folder = Path(sys.argv[1])
(folder / "guard").write_text("max(L['x'].size()[0] // 2, 1) ** 2 != 4 or not -1.5e3 < L['n']")
(folder / "size").write_text("Add(Mul(Integer(2), Symbol('s0', integer=True)), Float('1.0'))")
for path in (Path(__file__).parents[1] / "Import/Inputs").glob("*.pt2"):
    with zipfile.ZipFile(path) as archive:
        for number, data in enumerate(map(archive.read, archive.namelist())):
            if data.startswith(b"PK"):
                inner = zipfile.ZipFile(io.BytesIO(data))
                data = inner.read(inner.namelist()[0])
            if data.startswith((b'{"graph_module"', b"\x80")):
                (folder / f"{path.stem}-{number}").write_bytes(data)
