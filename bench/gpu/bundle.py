"""Writes a folder to copy to a machine with a GPU, where `python3 FOLDER` checks and times Kiln."""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

import torch

from bench.gpu import models
from bench.gpu.check import PRECISIONS, write_tensors

MAIN = "import sys\n\nfrom bench.gpu.check import main\n\nsys.exit(main())\n"


def add_model(folder: Path, name: str, flags: list[str]) -> None:
    """Its weights are left out, and the check binds others."""
    module, inputs = models.build(name, seed=0)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        source, example, full = (
            f"{scratch}/{file}" for file in ("m.pt", "in.safetensors", "m.kiln")
        )
        torch.jit.trace(module, tuple(inputs.values()), check_trace=False).save(source)
        write_tensors(Path(example), inputs)
        for label, precision in PRECISIONS.items():
            options = [*flags, "--example-inputs", example, "--precision", precision.flag]
            subprocess.run(["kiln-compile", source, *options, "-o", full], check=True)
            stripped = folder / f"{name}.{label}.kiln"
            subprocess.run(["kiln-run", full, "--save", stripped, "--without-weights"], check=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="./dev gpu-bundle", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gpu-arch", default="sm_80")
    parser.add_argument("--target", choices=["cuda", "cuda-sim"], default="cuda")
    parser.add_argument(
        "--models", nargs="+", choices=models.MODELS, default=["bert-base", "resnet50"]
    )
    options = parser.parse_args(arguments)
    folder = options.folder
    if folder.exists():
        parser.error(f"{folder} exists already")
    runner = shutil.which("kiln-run") or parser.error("kiln-run is not on PATH")

    package = folder / "bench" / "gpu"
    package.mkdir(parents=True)
    for file in ("__init__.py", "check.py", "models.py"):
        shutil.copy(Path(__file__).with_name(file), package)
    (package.parent / "__init__.py").touch()
    shutil.copy(runner, folder)
    if options.target == "cuda-sim":
        shutil.copy(Path(runner).resolve().parents[1] / "lib/kiln/libkiln_simulator.so", folder)
    for name in options.models:
        add_model(folder, name, [f"--target={options.target}", f"--gpu-arch={options.gpu_arch}"])
    (folder / "__main__.py").write_text(MAIN)
    megabytes = sum(path.stat().st_size for path in folder.rglob("*")) / 1e6
    print(f"wrote {megabytes:.1f} MB; on the machine with the GPU, run: python3 {folder.name}")


if __name__ == "__main__":
    main()
