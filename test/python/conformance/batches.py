"""Compiles and runs many samples as one model, and finds out which of them fail."""

import io
import re
import subprocess
import tempfile
import warnings
from pathlib import Path

import torch
from oracle import DTYPE_NAMES
from safetensors.torch import load_file, save_file
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

TIME_LIMIT = 300


class Batch(torch.nn.Module):
    """Each sample is a submodule, so that Kiln's messages name it."""

    def __init__(self, samples):
        super().__init__()
        self.counts = [len(sample.inputs) for sample in samples]
        for index, sample in enumerate(samples):
            self.add_module(f"sample{index}", sample)

    def forward(self, *inputs):
        rest = iter(inputs)
        groups = [[next(rest) for _ in range(count)] for count in self.counts]
        return tuple(sample(*group) for sample, group in zip(self.children(), groups, strict=True))


def run(*command):
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=TIME_LIMIT
        )
    except subprocess.TimeoutExpired:
        return -1, "error: timed out"
    return done.returncode, done.stderr


def blamed(log):
    """The error that the log gives each sample that it names."""
    errors = {}
    for report in log.split("error: ")[1:]:
        for index in re.findall(r"\bsample(\d+)\b", report):
            errors.setdefault(int(index), re.sub(r" \(\d+ uses\)", "", report.splitlines()[0]))
    return errors


def save(module, inputs, via, path, named_sizes=False):
    """`via` is "jit", "export", or "core" for an export that is decomposed to core ATen."""
    if via == "jit":
        torch.jit.trace(module, inputs, strict=False, check_trace=False).save(str(path))
        return
    named = tuple({dim: torch.export.Dim.AUTO for dim in range(x.dim())} for x in inputs)
    sizes = (named,) if named_sizes and inputs else None
    exported = torch.export.export(module, inputs, dynamic_shapes=sizes)
    torch.export.save(exported.run_decompositions() if via == "core" else exported, path)


def can_be_exported(sample):
    """A quick guess, which saves exporting a batch again: whether it runs without values."""
    mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
    try:
        inputs = [mode.from_tensor(x, static_shapes=True) for x in sample.fresh_inputs()]
        with mode:
            sample(*inputs)
    except Exception:
        return False
    return True


def survives_saving(sample, via):
    """Whether PyTorch itself, given what was saved, gets the eager results."""
    try:
        if via == "jit":
            loaded = torch.jit.load(io.BytesIO(sample.trace().save_to_buffer()))
        else:
            save(sample, sample.fresh_inputs(), via, saved := io.BytesIO())
            loaded = torch.export.load(saved).module()
        results = loaded(*sample.fresh_inputs())
        return sample.difference(list(map(torch.as_tensor, results))) is None
    except Exception:
        return False


def attempt(samples, folder, named_sizes, flags, via):
    """Returns each sample's results; or else an outcome and a log for the whole batch."""
    model, artifact, given, produced = (
        folder / name
        for name in ("model.pt" if via == "jit" else "model.pt2", "model.kiln", "in", "out")
    )
    inputs = [x for sample in samples for x in sample.fresh_inputs()]
    try:
        save(Batch(samples), tuple(x.clone() for x in inputs), via, model, named_sizes)
    except Exception as error:
        return None, ("untraceable", f"error: {error}")
    options = list(flags)
    for i, x in enumerate(inputs):
        sizes = ",".join(f"n{size}" if named_sizes and size > 1 else str(size) for size in x.shape)
        options.append(f"--input=in{i}:{sizes}:{DTYPE_NAMES[x.dtype]}")
    status, log = run("kiln-compile", model, *options, "-o", artifact)
    if status != 0:
        return None, ("refused" if status == 1 and "no support for" in log else "crashed", log)
    save_file({f"in{i}": x for i, x in enumerate(inputs)}, given)
    status, log = run("kiln-run", artifact, "--inputs", given, "--outputs", produced, "--threads=1")
    if status != 0:
        return None, ("crashed", log)
    outputs = load_file(produced)
    rest = (outputs.get(f"output{i}") for i in range(len(outputs)))
    return [[next(rest) for _ in sample.expected] for sample in samples], None


def verdict(via, sample, outcome, message):
    if outcome in ("wrong", "crashed") and not survives_saving(sample, via):
        return sample, "untraceable", message
    return sample, outcome, message


def judge(samples, named_sizes=False, flags=(), via="jit"):
    """Yields each sample with its outcome and a message.

    Only a refusal of something unsupported counts as refused: PyTorch accepted every sample, so
    any other error counts as crashed.
    """
    if not samples:
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore"),
        torch.no_grad(),
    ):
        results, failure = attempt(samples, Path(folder), named_sizes, flags, via)
        verdicts, parts = [], []
        if not failure:
            for sample, actual in zip(samples, results, strict=True):
                difference = sample.difference(actual)
                outcome = "wrong" if difference else "random" if sample.is_random else "matched"
                verdicts.append(verdict(via, sample, outcome, difference))
        elif failure[0] != "untraceable" and (errors := blamed(failure[1])):
            for index, message in errors.items():
                outcome = "refused" if message.startswith("no support for") else "crashed"
                verdicts.append(verdict(via, samples[index], outcome, message))
            parts = [[sample for index, sample in enumerate(samples) if index not in errors]]
        elif len(samples) == 1:
            verdicts.append(verdict(via, samples[0], failure[0], failure[1].strip()[:400]))
        else:
            parts = [samples[: len(samples) // 2], samples[len(samples) // 2 :]]
    yield from verdicts
    for part in parts:
        yield from judge(part, named_sizes, flags, via)
