"""Writes a small file of each format into the folder given."""

import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

folder = Path(sys.argv[1])
arrays = {"x": np.ones((2, 3), np.float32), "flag": np.array(True), "i": np.arange(3)}
save_file(arrays, folder / "seed.safetensors", {"key": "value"})
np.save(folder / "seed.npy", np.asfortranarray(arrays["x"]))
np.savez(folder / "seed.npz", **arrays)
np.savez_compressed(folder / "compressed.npz", **arrays)
