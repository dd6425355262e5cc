"""`.pt2` files that are old, new, damaged or hostile."""

import io
import json
import os
import pickle
import random
import shutil
import subprocess
import zipfile
from pathlib import Path

import kiln
import pytest
import torch
from exporting import compile_file, edit_json, export, refusal, rewrite
from oracle import run_tool
from torch import nn

OLD_FILES = sorted((Path(__file__).parents[1] / "Import/Inputs").glob("torch-*.pt2"))
WEIGHTS = "model_weights_config.json"


@pytest.fixture(scope="module")
def original():
    return export(nn.Linear(4, 3), torch.ones(2, 4), sizes=({0: torch.export.Dim("n")},))


@pytest.fixture
def model(original, tmp_path):
    return Path(shutil.copy(original, tmp_path))


@pytest.mark.parametrize("path", OLD_FILES, ids=lambda path: path.stem)
def test_files_of_other_releases(path):
    compiled = compile_file(path, "--verify")
    x = torch.tensor([[1.0, 0], [0, 1], [2, 2]])
    for calls in (10, 20):
        result = compiled(x, torch.ones(3, 2))
        assert result["y"].tolist() == [2.5, 2.5, 4.5, 4.5, 12.5, 9.5]
        assert result["calls"][0].item() == calls
    for rows, others in ((101, 101), (3, 1)):
        with pytest.raises(kiln.Error):
            compiled(torch.ones(rows, 2), torch.ones(others, 2))


def test_a_file_is_told_by_its_content(model):
    repacked = rewrite(model, lambda _, data: data, zipfile.ZIP_DEFLATED)
    assert compile_file(repacked.rename(model.with_name("a b.PT")))(torch.ones(5, 4)).shape == (
        5,
        3,
    )


def test_libtorch_is_not_loaded(model):
    command = ["kiln-compile", model, "-o", model.with_suffix(".kiln")]
    done = subprocess.run(command, env=os.environ | {"LD_DEBUG": "files"}, capture_output=True)
    assert done.returncode == 0
    assert b"libKilnReaders" in done.stderr
    assert b"libtorch_cpu" not in done.stderr


class Bomb:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.system, (f"touch {self.path}",)


def test_no_pickle_is_run(model, tmp_path):
    bomb, saved = Bomb(tmp_path / "ran"), io.BytesIO()
    rewrite(model, lambda name, data: pickle.dumps(bomb) if "sample_inputs" in name else data)
    compile_file(model, "--verify")
    torch.save(dict.fromkeys(["layer.weight", "layer.bias", "calls"], bomb), saved)
    old = shutil.copy(next(path for path in OLD_FILES if path.stem == "torch-2.5"), tmp_path)
    rewrite(old, lambda name, data: saved.getvalue() if "state_dict" in name else data)
    assert "no support for a constant of type PickledTensor" in refusal(old)
    assert not bomb.path.exists()


def graph(document):
    return document["graph_module"]["graph"]


def meta(document):
    return document["config"]["weight"]["tensor_meta"]


def replacing(record, data):
    return lambda path: rewrite(path, lambda name, old: data if name.endswith(record) else old)


def editing(edit, record="models/model.json"):
    return lambda path: edit_json(path, edit, record)


def guarded(guard):
    return editing(lambda model: model["guards_code"].append(guard))


def flip_a_weight(path):
    with zipfile.ZipFile(path) as archive:
        weight = archive.read(next(name for name in archive.namelist() if "weight_0" in name))
    path.write_bytes(path.read_bytes().replace(weight, bytes([weight[0] ^ 1]) + weight[1:]))


FAULTS = {
    "version 9.0 of torch.export's schema, and this Kiln reads up to 8.": editing(
        lambda model: model.update(schema_version={"major": 9, "minor": 0})
    ),
    "cannot tell what the file's 'promises' assumes": editing(lambda m: m.update(promises=["x"])),
    "version 1 of the .pt2 archive": replacing("archive_version", b"1"),
    "big-endian": replacing("byteorder", b"big"),
    "holds no exported program": replacing("models/model.json", None),
    "is not JSON": replacing("models/model.json", b'{"a": '),
    "200 levels of nesting": replacing("models/model.json", b"[" * 100_000),
    "objects and arrays": replacing("models/model.json", b"[" + b"[]," * 5_000_000),
    "has no 'schema_version'": replacing("models/model.json", b"{}"),
    "it has no 'data/weights/weight_0'": replacing("weight_0", None),
    "CRC checksum of 'data/weights/weight_0'": flip_a_weight,
    "has no values for 'weight'": replacing("weight_0", b""),
    "reaches beyond its storage": replacing("weight_0", bytes(8)),
    "impossible shape": editing(lambda c: meta(c).update(storage_offset={"as_int": -1}), WEIGHTS),
    "repeats its elements": editing(
        lambda c: meta(c).update(sizes=[{"as_int": 2**40}], strides=[{"as_int": 0}]), WEIGHTS
    ),
    "Float8OrWideUnsignedTensor": editing(lambda c: meta(c).update(dtype=28), WEIGHTS),
    "it has no tensor for 'bias'": editing(lambda c: c["config"].pop("bias"), WEIGHTS),
    "'nodes' should be an array": editing(lambda m: graph(m).update(nodes=3)),
    "is used before it is defined": editing(lambda m: graph(m)["nodes"].clear()),
    "gives aten::linear no 'input'": editing(lambda m: graph(m)["nodes"][-1]["inputs"].pop(0)),
    "the argument 'fast' of aten::linear": editing(
        lambda m: graph(m)["nodes"][-1]["inputs"].append({"name": "fast", "arg": {"as_int": 1}})
    ),
    "no support for mine::op": editing(
        lambda m: graph(m)["nodes"][-1].update(target="torch.ops.mine.op.default")
    ),
    "no support for the method 'stride'": guarded("L['input'].stride()[0] == 4"),
    "no support for the function '__import__'": guarded("__import__(1)"),
    "about 'other', which is no input": guarded("L['other'].size()[0] == 4"),
    "about the size 's0', which no input gives": guarded("s0 > 1"),
    "a chain of comparisons": guarded("1 < 2 < 3"),
    "it ends too soon": guarded("1 +"),
    "is no number of 64 bits": guarded("9" * 30),
    "100 levels of nesting": guarded("(" * 5000),
    "65536 characters": guarded("1+" * 40_000),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_file_is_refused(model, message):
    FAULTS[message](model)
    assert message in refusal(model)


def test_a_later_minor_schema_gets_a_warning(model):
    edit_json(model, lambda document: document["schema_version"].update(minor=999))
    assert "version 8.999" in compile_file(model).log


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def test_random_damage_never_crashes(original, tmp_path):
    choices = random.Random(0)

    def damage(document):
        (holder, key), (other, its_key) = choices.sample(list(places(document)), 2)
        copied = json.loads(json.dumps(other[its_key]))
        holder[key] = choices.choice([None, -1, 2**63 - 1, "", [], {}, copied, copied])

    for _ in range(60):
        path = edit_json(shutil.copy(original, tmp_path), damage)
        done = subprocess.run(
            ["kiln-compile", path, "--emit=exec"], capture_output=True, cwd=tmp_path
        )
        assert done.returncode in (0, 1), done.stderr


def test_describe_suggests_a_command_that_works(model, monkeypatch):
    monkeypatch.chdir(model.parent)
    text = run_tool("kiln-import", model, "--describe").stdout
    assert "recorded input input: [s" in text
    run_tool(*text.splitlines()[-1].split())
