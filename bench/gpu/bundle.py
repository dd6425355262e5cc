"""Writes a folder to copy to a machine with a GPU, where `python3 FOLDER` checks and times Kiln."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from bench.gpu import models
from bench.gpu.case import PRECISIONS, write_tensors

MAIN = "import sys\n\nfrom bench.gpu.check import main\n\nsys.exit(main())\n"
CASES = ["bert-base.fp16", "bert-base.fp32", "resnet50.fp16", "resnet50.fp32", "decoder.fp16"]


def run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)


def add_case(folder: Path, flags: list[str], alternatives: int, scratch: Path) -> None:
    """In artifact `n`, each kernel has its `n`th alternative. The weights are left out."""
    name, _, label = folder.name.partition(".")
    module, inputs = models.build(name, seed=0)
    source, example, kernels = (scratch / file for file in ("m.pt", "in.safetensors", "m.mlirbc"))
    with torch.no_grad():
        torch.jit.trace(module, tuple(inputs.values()), check_trace=False).save(source)
    write_tensors(example, inputs)
    folder.mkdir(parents=True)
    flags = [*flags, f"--example-inputs={example}", f"--precision={PRECISIONS[label].flag}"]
    listing = folder / "schedules.json"
    run("kiln-compile", source, *flags, "--save-schedules", listing, "--emit=exec", "-o", kernels)
    listed = json.loads(listing.read_text())["kernels"]

    def add_turn(turn: int) -> None:
        chosen = [
            {"name": kernel["name"], "schedule": kernel["alternatives"][turn - 1]}
            for kernel in listed
            if 0 < turn <= len(kernel["alternatives"])
        ]
        file, full = scratch / f"{turn}.json", scratch / f"{turn}.kiln"
        file.write_text(json.dumps({"kernels": chosen}))
        run("kiln-compile", source, *flags, "--schedules", file, "-o", full)
        run("kiln-run", full, "--save", folder / full.name, "--without-weights")
        full.unlink()

    most = max(len(kernel["alternatives"]) for kernel in listed)
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 8)) as pool:
        list(pool.map(add_turn, range(1 + min(alternatives, most))))


def case_name(text: str) -> str:
    name, _, label = text.partition(".")
    if name not in models.MODELS or label not in PRECISIONS:
        raise argparse.ArgumentTypeError(
            f"give MODEL.PRECISION, of {', '.join(models.MODELS)} and of {', '.join(PRECISIONS)}"
        )
    return text


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="./dev gpu-bundle", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gpu-arch", default="sm_80", help="that GPU's own, such as sm_90a")
    parser.add_argument("--target", choices=["cuda", "cuda-sim"], default="cuda")
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--cases", nargs="+", type=case_name, default=CASES, metavar="MODEL.PRECISION"
    )
    which.add_argument("--models", nargs="+", choices=models.MODELS, help="each in fp32 and fp16")
    parser.add_argument("--alternatives", type=int, default=8, help="schedules for each kernel")
    options = parser.parse_args(arguments)
    folder = options.folder
    if folder.exists():
        parser.error(f"{folder} exists already")
    runner = shutil.which("kiln-run") or parser.error("kiln-run is not on PATH")

    package = folder / "bench" / "gpu"
    shutil.copytree(Path(__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package.parent / "__init__.py").touch()
    libraries = Path(runner).resolve().parents[1] / "lib"
    shutil.copy(runner, folder)
    shutil.copy(libraries / "libkiln_runtime.so", folder)
    if options.target == "cuda-sim":
        shutil.copy(libraries / "kiln/libkiln_simulator.so", folder)
    flags = [f"--target={options.target}", f"--gpu-arch={options.gpu_arch}"]
    pairs = [f"{name}.{label}" for name in options.models or () for label in ("fp32", "fp16")]
    for name in dict.fromkeys(pairs or options.cases):
        with tempfile.TemporaryDirectory() as scratch:
            add_case(folder / "cases" / name, flags, options.alternatives, Path(scratch))
    (folder / "__main__.py").write_text(MAIN)
    megabytes = sum(path.stat().st_size for path in folder.rglob("*")) / 1e6
    print(f"wrote {megabytes:.1f} MB; on the machine with the GPU, run: python3 {folder.name}")


if __name__ == "__main__":
    main()
