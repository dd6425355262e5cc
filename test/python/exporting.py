"""Saves programs with torch.export, and compiles the files."""

import json
import tempfile
import zipfile
from pathlib import Path

import pytest
import torch
from oracle import Compiled, _copy, compare, run_tool

both_forms = pytest.mark.parametrize("core", [False, True], ids=["exported", "core"])


def export(program, *inputs, sizes=None, kwargs=None, core=False):
    """Saves a module or a function, as exported or decomposed to core ATen. Returns the path."""
    module = program
    if not isinstance(program, torch.nn.Module):
        module = torch.nn.Module()
        module.forward = program
    exported = torch.export.export(module, _copy(inputs), kwargs, dynamic_shapes=sizes)
    path = Path(tempfile.mkdtemp()) / "model.pt2"
    torch.export.save(exported.run_decompositions() if core else exported, path)
    return path


def compile_file(path, *flags):
    artifact = Path(tempfile.mkdtemp()) / "model.kiln"
    done = run_tool("kiln-compile", path, *flags, "-o", artifact)
    return Compiled(artifact, done.stdout + done.stderr)


def refusal(path, *flags):
    """Asserts exit status 1 and no output. Returns the message."""
    artifact = Path(tempfile.mkdtemp()) / "model.kiln"
    message = run_tool("kiln-compile", path, *flags, "-o", artifact, status=1).stderr
    assert not list(artifact.parent.iterdir())
    return message


def check(program, *inputs, also=(), flags=(), tolerance=None, **options):
    """As the oracle's, through an export."""
    compiled = compile_file(export(program, *inputs, **options), *flags)
    for arguments in (inputs, *also):
        compare(compiled, program, *arguments, tolerance=tolerance)
    return compiled


def rewrite(path, edit, compression=zipfile.ZIP_STORED):
    """Passes each record of an archive through `edit(name, data)`. None drops it."""
    with zipfile.ZipFile(path) as old:
        records = {name: edit(name, old.read(name)) for name in old.namelist()}
    with zipfile.ZipFile(path, "w", compression) as new:
        for name, data in records.items():
            if data is not None:
                new.writestr(name, data)
    return path


def edit_json(path, edit, record="models/model.json"):
    """Has `edit` change a record's document in place."""

    def apply(name, data):
        if not name.endswith(record):
            return data
        edit(document := json.loads(data))
        return json.dumps(document)

    return rewrite(path, apply)
