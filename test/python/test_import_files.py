"""Files as they come, files that are something else, and saved IR."""

import shutil
import tarfile
import zipfile
import zlib

import pytest
import torch
from exporting import rewrite
from importing import imported, refusal, save
from oracle import run_tool
from safetensors.torch import load_file, save_file
from torch import nn


@pytest.fixture
def model():
    return save(nn.Linear(64, 3))


def flip_a_bit(path, record):
    data = bytearray(path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        entry = next(e for e in archive.infolist() if e.filename.endswith(record))
    start = entry.header_offset
    start += 30 + sum(int.from_bytes(data[start + i : start + i + 2], "little") for i in (26, 28))
    data[start + entry.compress_size // 2] ^= 4
    path.write_bytes(data)


def put_in_a_tar(path):
    inner = shutil.copy(path, path.with_name("inner.pt"))
    with tarfile.open(path, "w") as archive:
        archive.add(inner)


WRONG_FILES = {
    "No such file": lambda path: path.unlink(),
    "is empty": lambda path: path.write_bytes(b""),
    "is truncated": lambda path: path.write_bytes(path.read_bytes()[:-200]),
    "checksum of 'model/data/0'": lambda path: flip_a_bit(path, "data/0"),
    ".py' does not match": lambda path: flip_a_bit(path, ".py"),
    "a state_dict": lambda path: torch.save(nn.Linear(1, 1).state_dict(), path),
    "or checkpoint": lambda path: torch.save({}, path, _use_new_zipfile_serialization=False),
    "a pickled module": lambda path: torch.save(nn.Linear(1, 1), path),
    "an ONNX model": lambda path: path.write_bytes(b"\x08\x08\x12\x07pytorch"),
    "a GGUF model": lambda path: path.write_bytes(b"GGUF\x03\0\0\0"),
    "a tar archive": put_in_a_tar,
    "a safetensors file": lambda path: save_file({"w": torch.ones(1)}, path),
    "git lfs pull": lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
    "a web page": lambda path: path.write_text("<!DOCTYPE html>"),
    "no format that Kiln knows": lambda path: path.write_bytes(bytes(range(64))),
    "cannot load": lambda path: rewrite(
        path, lambda _, data: data.replace(b"torch.linear(", b"nothing.here(")
    ),
}


@pytest.mark.parametrize("message", WRONG_FILES)
def test_a_wrong_file_is_named(model, message):
    WRONG_FILES[message](model)
    assert message in refusal(model, "--input x:64")


@pytest.mark.filterwarnings("ignore:Lite Interpreter")
@pytest.mark.parametrize("flatbuffer", [False, True])
def test_lite_and_flatbuffer_files(tmp_path, flatbuffer):
    layer, path = nn.Linear(4, 3), tmp_path / "modèle à part.ptl"
    if flatbuffer:
        torch.jit.save_jit_module_to_flatbuffer(torch.jit.script(layer), str(path))
    else:
        torch.jit.script(layer)._save_for_lite_interpreter(str(path))
    assert "aten::linear" in imported(path, "--input x:4")[0]
    weights = load_file(path.with_suffix(".weights.safetensors"))
    assert torch.equal(weights["weight"], layer.weight)


def test_old_operators_are_upgraded():
    def divide(a, b):
        return torch.div(a, b)

    path = save(divide)
    rewrite(path, lambda name, data: b"3\n" if name.endswith("/version") else data)
    assert 'ts.constant str "trunc"' in imported(path, "--input a:2:i64 --input b:2:i64")[0]


def test_a_model_without_forward_lists_its_methods():
    class Encoder(nn.Module):
        @torch.jit.export
        def encode(self, x):
            return x

    assert "choose with --method from: encode" in refusal(save(Encoder()))


def weight_bytes(path):
    return torch.jit.load(path).weight.detach().numpy().tobytes()


def test_bytecode_embeds_the_weights(model, tmp_path):
    run_tool("kiln-import", model, "--input=x:64", "-o", tmp_path / "a.mlirbc")
    assert weight_bytes(model) in (tmp_path / "a.mlirbc").read_bytes()
    assert not list(tmp_path.glob("*.safetensors"))


def test_other_tools_name_a_wrong_file(model, tmp_path):
    assert "run kiln-import on it" in run_tool("kiln-opt", model, status=1).stderr
    save_file({"w": torch.ones(1)}, model)
    assert "is a safetensors file" in run_tool("kiln-opt", model, status=1).stderr
    model.write_text("// nothing\n")
    done = run_tool("kiln-compile", model, "-o", tmp_path / "out", status=1)
    assert "has no method to compile" in done.stderr


def test_damaged_bytecode_is_refused(model, tmp_path):
    first, second, damaged = tmp_path / "a.mlirbc", tmp_path / "b.mlirbc", tmp_path / "damaged"
    run_tool("kiln-import", model, "--input=x:64", "-o", first)
    run_tool("kiln-opt", first, "--kiln-frontend", "--emit-bytecode", "-o", second)
    for data in (first.read_bytes(), second.read_bytes()):
        assert data[5:24] == b"Kiln,crc32=%08x" % zlib.crc32(data[:16] + b"0" * 8 + data[24:])
    flipped = [
        data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
        for at in (4, 20, 24, 60, data.index(weight_bytes(model)), len(data) - 1)
    ]
    attempts = [("kiln-opt", each) for each in (*flipped, data[:20], data + b"\0")]
    for tool, contents in [*attempts, ("kiln-compile", data[:-1])]:
        damaged.write_bytes(contents)
        done = run_tool(tool, damaged, "-o", tmp_path / "out", status=1)
        assert "its checksum does not match" in done.stderr
    assert not (tmp_path / "out").exists()


def test_text_finds_its_weights_from_another_folder(model, tmp_path):
    imported(model, "--input x:64")
    run_tool("kiln-opt", model.with_suffix(".mlir"), "-o", tmp_path / "far.mlir")
    assert "0x" not in (tmp_path / "far.mlir").read_text()
    run_tool("kiln-opt", tmp_path / "far.mlir", "--emit-bytecode", "-o", tmp_path / "far.mlirbc")
    assert weight_bytes(model) in (tmp_path / "far.mlirbc").read_bytes()


def test_text_and_weights_move_together(model, tmp_path):
    imported(model, "--input x:64")
    moved = shutil.move(model.parent, tmp_path / "moved")
    run_tool("kiln-opt", moved / "model.mlir", "--emit-bytecode", "-o", moved / "out.mlirbc")
    assert weight_bytes(moved / "model.pt") in (moved / "out.mlirbc").read_bytes()


def test_changed_weights_are_refused(model, tmp_path):
    imported(model, "--input x:64")
    weights = model.with_suffix(".weights.safetensors")
    data = bytearray(weights.read_bytes())
    data[-1] ^= 1
    weights.write_bytes(data)
    command = ["kiln-opt", model.with_suffix(".mlir"), "--emit-bytecode", "-o", tmp_path / "out"]
    assert "checksum differs" in run_tool(*command, status=1).stderr
