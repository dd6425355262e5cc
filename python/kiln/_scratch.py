"""A temporary folder that lasts as long as its object."""

import shutil
import tempfile
import weakref
from pathlib import Path


class Scratch:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="kiln-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
