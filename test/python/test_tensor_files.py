"""Files of tensors as NumPy and other writers save them."""

import json
import resource
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from oracle import compile_program, run_tool
from safetensors.numpy import load_file, save_file
from toy import IDS, X, expected, make_toy

INPUTS = {"ids": IDS.numpy(), "x": X.numpy()}


@pytest.fixture(autouse=True)
def _toy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_toy(tmp_path)


def run(inputs, outputs="out.st", status=0):
    arguments = ["toy.kiln", "--inputs", inputs, "--outputs", outputs]
    return run_tool("kiln-run", *arguments, status=status).stderr


def check(inputs):
    said = run(inputs)
    torch.testing.assert_close(torch.from_numpy(load_file("out.st")["output0"]), expected())
    return said


@pytest.mark.parametrize(
    "other",
    [
        np.array(["cat", "dog"]),
        np.array([{"a": 1}]),
        np.ones(2, np.complex64),
        np.ones(2, np.uint32),
        np.zeros(2, [("shape", "f4"), ("descr", "i2")]),
    ],
    ids=lambda array: array.dtype.kind,
)
def test_a_dtype_that_kiln_lacks_matters_only_in_an_input(other):
    np.savez("in.npz", labels=other, **INPUTS)
    assert "has no input named 'labels'" in check("in.npz")
    np.savez("in.npz", **INPUTS | {"x": other})
    assert "'in.npz': tensor 'x' has the unsupported dtype" in run("in.npz", status=1)
    np.save("in.npy", other)
    assert "has the unsupported dtype" in run("in.npy", status=1)


def test_the_same_holds_in_safetensors():
    save_file(INPUTS | {"labels": np.ones(3, np.uint16)}, "in.st")
    assert "has no input named 'labels'" in check("in.st")


def test_arrays_without_names_go_in_order():
    np.savez("in.npz", *INPUTS.values())
    assert check("in.npz") == ""
    np.savez("in.npz", INPUTS["ids"])
    assert "is missing the input 'ids', 'x'; it has 'arr_0'" in run("in.npz", status=1)


def test_big_endian_arrays():
    np.savez("in.npz", ids=INPUTS["ids"].astype(">i8"), x=INPUTS["x"].astype(">f4", order="F"))
    check("in.npz")


@pytest.mark.parametrize(
    "header",
    [
        '{"descr": "<f4", "fortran_order": False, "shape": (3, 2)}',
        "{'descr':'<f4','fortran_order':False,'shape':(3,2)}",
        "{ 'shape' : ( 3 , 2 , ) ,\r\n\t'fortran_order' :  False, 'descr' : '=f4', }",
        "{u'descr': 'f4', 'fortran_order': False, 'shape': (3L, 2L), }",
    ],
)
@pytest.mark.filterwarnings("ignore:Reading .* required additional header parsing")
def test_headers_from_other_writers(header):
    np.savez("in.npz", ids=INPUTS["ids"])
    array = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode()
    with zipfile.ZipFile("in.npz", "a") as archive:
        archive.writestr("x.npy", array + INPUTS["x"].tobytes())
    np.testing.assert_array_equal(np.load("in.npz")["x"], INPUTS["x"])
    check("in.npz")


def test_endings():
    save_file(INPUTS, "in.st")
    assert run("in.st", "OUT.NPZ") == ""
    assert np.load("OUT.NPZ")["output1"] == 3
    assert "can hold one array" in run("in.st", "out.NPY", status=1)
    assert "warning: 'out.csv' is a safetensors file" in run("in.st", "out.csv")
    assert load_file("out.csv")["output1"] == 3
    assert run("in.st", "out.SafeTensors") == run("in.st", "./out") == ""
    Path("in.csv").write_text("3,0,2\n")
    assert "Kiln reads safetensors, .npz and .npy" in run("in.csv", status=1)


def test_the_compiler_reads_the_same_files():
    def program(x, scale: float, y):
        return x @ y * scale

    x, y = torch.randn(3, 8), torch.randn(8, 4)
    np.savez("in.npz", x.numpy().astype(">f4"), y.numpy(), labels=["cat"])
    flags = ["--const=scale=2", "--verify", "--example-inputs=in.npz", "--calibrate=in.npz"]
    compiled = compile_program(program, script=True, precision="fp16", flags=flags)
    assert "verified against LibTorch" in compiled.log
    torch.testing.assert_close(compiled(x, y), program(x, 2, y), rtol=0.02, atol=0.05)


def test_an_example_with_a_default_is_not_passed_over():
    class Model(torch.nn.Module):
        def forward(self, x, mask: torch.Tensor | None = None, bias: torch.Tensor | None = None):
            return x

    torch.jit.script(Model()).save("model.pt")
    np.savez("in.npz", x=np.ones(2), mask=["yes", "no"])
    done = run_tool("kiln-import", "model.pt", "--example-inputs=in.npz", status=1)
    assert "tensor 'mask' has the unsupported dtype" in done.stderr
    with open("bias.NPY", "wb") as file:
        np.save(file, np.ones(2, np.int8))
    flags = ["--example-inputs=bias.NPY", "--input=x:2", "--input=bias=bias:2"]
    assert "tensor<[2], i8>" in run_tool("kiln-import", "model.pt", *flags).stdout


def test_many_tensors_take_linear_time():
    count = 40_000
    entries = {
        f"layers.{i}.weight": {"dtype": "U8", "shape": [1], "data_offsets": [i, i + 1]}
        for i in range(count)
    }
    header = json.dumps(entries).encode()
    Path("in.st").write_bytes(struct.pack("<Q", len(header)) + header + bytes(count))
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    assert "and 39968 more" in run("in.st", status=1)
    assert "and 39968 more" in run_tool("kiln-run", "toy.kiln", "--weights=in.st", status=1).stderr
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before < 5
