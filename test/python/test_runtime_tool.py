"""kiln-run and the shared library, on a hand-written artifact."""

import json
import os
import platform
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import BUILD
from oracle import run_tool
from safetensors.torch import load, load_file, save, save_file
from torch.testing import assert_close
from toy import IDS, UNREAD, X, expected, make_toy, random_state

RUN = ["toy.kiln", "--inputs", "in.st"]
RESULT = {"output0": expected(), "output1": torch.tensor(3)}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_toy(tmp_path)
    save_file({"ids": IDS, "x": X}, "in.st")


def run(*arguments, status=0):
    return run_tool("kiln-run", *arguments, status=status)


def test_outputs():
    run(*RUN, "--outputs=out.st")
    assert_close(load_file("out.st"), RESULT)
    assert run(*RUN).stdout == "output0: f32[3, 2]\noutput1: i64[]\n"


def test_an_input_file_is_never_written_to():
    save_file({"x": torch.zeros(3), "step": torch.arange(3.0), "extra": X}, "in.st")
    warnings = run(*RUN, "--method", "bump", "--outputs", "out.st").stderr
    assert "warning: 'bump' has no input named 'extra'" in warnings
    assert load_file("out.st")["output0"].tolist() == [2, 1, 0]
    assert not load_file("in.st")["x"].any()


def refusal(inputs, *more):
    return run("toy.kiln", "--inputs", inputs, *more, status=1).stderr


@pytest.mark.parametrize("save_arrays", [np.savez, np.savez_compressed])
def test_npz_in_and_out(save_arrays):
    ids, x = torch.randint(4, (5000,)), torch.randn(5000, 2)
    save_arrays("in.npz", ids=ids.numpy(), x=np.asfortranarray(x.numpy()), pad=np.zeros(1 << 20))
    run("toy.kiln", "--inputs=in.npz", "--outputs=out.npz")
    with np.load("out.npz") as arrays:
        result = {name: torch.from_numpy(array) for name, array in arrays.items()}
    assert_close(result, {"output0": expected(ids, x), "output1": torch.tensor(5000)})
    assert "it has 'output0', 'output1'" in refusal("out.npz")

    whole = Path("in.npz").read_bytes()
    place = whole.index(b"x.npy") + 1000
    Path("in.npz").write_bytes(whole[:place] + b"abcd" + whole[place + 4 :])
    assert "'x.npy' is damaged" in refusal("in.npz")
    Path("in.npz").write_bytes(whole[:100])
    assert "it is truncated" in refusal("in.npz")
    Path("in.npz").write_bytes(whole[:-12] + b"\2" + whole[-11:])
    assert "its zip directory is invalid" in refusal("in.npz")


def test_npy_out():
    np.savez("in.npz", x=np.zeros(3, np.float32), step=np.arange(3, dtype=np.float32))
    run("toy.kiln", "--method=bump", "--inputs=in.npz", "--outputs=out.npy")
    assert_close(np.load("out.npy"), np.array([2, 1, 0], np.float32))
    assert "'out.npy' can hold one array, not 2" in refusal("in.st", "--outputs=out.npy")
    save_file({"x": torch.ones(3).bfloat16()}, "in.st")
    assert "which NumPy does not have" in refusal("in.st", "--method=flip", "--outputs=out.npy")
    assert np.load("out.npy").tolist() == [2, 1, 0]


def test_npy_in():
    np.save("lone.npy", np.ones(3, np.float32))
    assert "expected bf16[length], got f32[3]" in refusal("lone.npy", "--method=flip")
    assert "missing the input 'ids', 'x'" in refusal("lone.npy")


def test_pipes_and_devices():
    done = subprocess.run(
        ["kiln-run", "toy.kiln", "--inputs", "-", "--outputs", "/dev/stdout", "--bench", "1"],
        input=save({"ids": IDS, "x": X}),
        capture_output=True,
        check=True,
    )
    assert_close(load(done.stdout), RESULT)
    saved = subprocess.check_output(["kiln-run", "toy.kiln", "--save", "-"])
    assert saved == Path("toy.kiln").read_bytes()

    os.mkfifo("pipe")
    with subprocess.Popen(["kiln-run", *RUN, "--outputs", "pipe"]):
        assert_close(load(Path("pipe").read_bytes()), RESULT)
    run(*RUN, "--outputs", "/dev/null")
    assert Path("/dev/null").is_char_device()


def test_replacing_a_file_keeps_its_links_and_mode():
    Path("real.st").touch(0o600)
    Path("link.st").symlink_to("real.st")
    run(*RUN, "--outputs", "link.st")
    assert Path("link.st").is_symlink() and Path("real.st").stat().st_mode & 0o777 == 0o600
    assert_close(load_file("real.st"), RESULT)


def test_a_failed_write_leaves_the_old_file():
    Path("old.kiln").write_text("old")
    done = run_tool("sh", "-c", "ulimit -f 1; kiln-run toy.kiln --save old.kiln", status=1)
    assert "cannot write 'old.kiln': File too large" in done.stderr
    assert Path("old.kiln").read_text() == "old"
    assert sorted(os.listdir()) == ["in.st", "old.kiln", "toy.kiln"]
    assert "cannot write 'no/out.st'" in run(*RUN, "--outputs", "no/out.st", status=1).stderr


def test_describe():
    described = json.loads(run("toy.kiln", "--describe").stdout)
    assert [(i["name"], i["shape"], i["dtype"]) for i in described["inputs"]] == [
        ("ids", ["rows"], "i64"),
        ("x", ["rows", 2], "f32"),
    ]
    assert [output["place"] for output in described["outputs"]] == [[0], [1, "count"]]
    table = {"name": "net.table", "shape": [4, 2], "dtype": "f32", "aliases": ["net.head"]}
    assert described["parameters"][0] == table
    assert described["parameters"][-1]["name"] == UNREAD
    assert [m["name"] for m in described["methods"]] == ["forward", "repeat", "bump", "flip"]
    assert described["state"] == [] and described["target"]["name"] == "cpu"
    bump = json.loads(run("toy.kiln", "--describe", "--method=bump").stdout)
    assert bump["outputs"][0]["place"] == ["copies", 0, 7]


def test_weights():
    state = random_state()
    save_file({name.removeprefix("net."): value for name, value in state.items()}, "w.st")
    assert "try the prefix 'net.'" in run(*RUN, "--weights", "w.st", status=1).stderr
    run("toy.kiln", "--save", "toy.kiln", "--without-weights")
    assert "without its weights" in run(*RUN, status=1).stderr
    run("toy.kiln", "--weights", "w.st", "--weights-prefix", "net.", "--save", "toy.kiln")
    run(*RUN, "--outputs", "out.st")
    assert_close(load_file("out.st")["output0"], expected(changes=state))

    make_toy(Path(), "calibrated")
    assert "calibrated" in run(*RUN, "--weights=w.st", "--weights-prefix=net.").stderr


def test_profile():
    report = run(*RUN, "--profile").stdout
    assert re.search(r"limits on \d+ threads: [1-9][\d.]* GFLOP/s, [\d.]+ GB/s", report)
    assert re.search(r"% +1 +- +- +-  gather, net\.embed\n", report)
    assert re.search(r"% +1 +[\d.]+ +[\d.]+ +\d+%  combine, net\.mix\n", report)
    assert re.search(r"100\.0% +2 .* total\n$", report) and "fold" not in report


def test_the_default_thread_count_follows_affinity():
    cpu = min(os.sched_getaffinity(0))
    assert "threads: 1)" in run_tool("taskset", "-c", cpu, "kiln-run", *RUN, "--bench=1").stdout


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"idz": IDS, "x": X}, "missing the input 'ids'; it has 'idz'; did you mean 'ids'?"),
        ({"ids": IDS, "x": X.double()}, "input 'x' has the wrong dtype"),
        ({"ids": IDS - 1, "x": X}, "index -1 is outside a table of 4 rows"),
        ({"ids": IDS.to(torch.uint16), "x": X}, "tensor 'ids' has the unsupported dtype 'U16'"),
    ],
)
def test_bad_inputs(inputs, message):
    save_file(inputs, "in.st")
    assert message in run(*RUN, "--outputs", "out.st", status=1).stderr
    assert not Path("out.st").exists()


def tensor_file(header, data=b""):
    text = header.encode() if isinstance(header, str) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(start, end, shape=(1,), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


BAD_TENSOR_FILES = {
    "it is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "its header runs past its end": tensor_file({"a": entry(0, 4)})[:20],
    "not valid JSON": tensor_file('{"a":'),
    "nested too deeply": tensor_file('{"a":' + "[" * 100_000),
    "'a' has no valid dtype": tensor_file({"a": 3}),
    "'a' has no valid shape": tensor_file({"a": entry(0, 4, [-1])}, bytes(4)),
    "'a' has no valid data_offsets": tensor_file({"a": entry(4, 0)}, bytes(4)),
    "but has 4 bytes": tensor_file({"a": entry(0, 4, [2])}, bytes(4)),
    "but has 0 bytes": tensor_file({"a": entry(0, 0, [2**62, 4])}),
    "more than 64 dimensions": tensor_file({"a": entry(0, 4, [1] * 65)}, bytes(4)),
    "'a' runs past its end": tensor_file({"a": entry(0, 4)}, bytes(3)),
    "overlap": tensor_file({"a": entry(0, 4), "b": entry(2, 6)}, bytes(6)),
    "gap": tensor_file({"a": entry(4, 8)}, bytes(8)),
    "bytes after its last tensor": tensor_file({"a": entry(0, 4)}, bytes(5)),
    "two tensors named 'a'": tensor_file(
        f'{{"a":{json.dumps(entry(0, 4))},"a":{json.dumps(entry(0, 4))}}}', bytes(4)
    ),
    "metadata": tensor_file({"__metadata__": {"a": 1}}),
}


@pytest.mark.parametrize("message", list(BAD_TENSOR_FILES))
def test_bad_tensor_files(message):
    Path("in.st").write_bytes(BAD_TENSOR_FILES[message])
    assert message in run(*RUN, status=1).stderr


def test_a_tensor_file_need_not_be_aligned():
    header = json.dumps({"ids": entry(0, 24, [3], "I64"), "x": entry(24, 48, [3, 2])})
    header += " " * (9 - len(header) % 8)
    Path("in.st").write_bytes(tensor_file(header, IDS.numpy().tobytes() + X.numpy().tobytes()))
    run(*RUN, "--outputs", "out.st")
    assert_close(load_file("out.st"), RESULT)


def test_files_of_the_wrong_kind():
    torch.save({}, "model.pt")
    for arguments, message in [
        (["model.pt"], "not a Kiln artifact: it is a zip archive"),
        (["in.st"], "not a Kiln artifact: it is a safetensors file"),
        (["absent"], "cannot read 'absent': No such file"),
        (["."], "Is a directory"),
        (["toy.kiln", "--weights", "model.pt"], "not a safetensors file: it is a zip archive"),
        (["toy.kiln", "--inputs", "toy.kiln"], "not a safetensors file: it is a Kiln artifact"),
    ]:
        assert message in run(*arguments, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no model was given"),
        (["a", "b"], "expected one model"),
        (["a", "--input", "b"], "unknown option '--input'; did you mean '--inputs'?"),
        (["a", "--inputs", "--describe"], "--inputs needs a value"),
        (["a", "--inputs=b", "--inputs=c"], "--inputs was given twice"),
        (["a", "--weights", "b", "c"], "each shard needs a --weights of its own"),
        (["a", "--strict"], "--strict needs --weights"),
        (["a", "--threads=0"], "--threads takes a number from 1"),
        (["a", "--bench", "3x"], "not '3x'"),
        (["a", "--weights-prefix=p"], "--weights-prefix needs --weights"),
        (["a", "--outputs=a"], "would replace the model"),
        (["a", "--describe", "--outputs=-"], "standard output"),
    ],
)
def test_bad_usage(arguments, message):
    assert message in run(*arguments, status=2).stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the features are x86's")
def test_cpu_features_agree_with_the_kernel():
    flags = re.search(r"^flags\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)[1].split()
    names = {"sse4.2": "sse4_2", "bmi": "bmi1", "lzcnt": "abm", "avx512vnni": "avx512_vnni"}
    same = "ssse3 popcnt movbe avx avx2 fma f16c bmi2 avx512f avx512vl avx512bw avx512dq xop tbm"
    for feature in [*names, *same.split()]:
        make_toy(Path(), f"feature={feature}")
        present = names.get(feature, feature) in flags
        message = run(*RUN, status=0 if present else 1).stderr
        assert present or f"this one lacks '{feature}'" in message


def test_the_runtime_stands_alone():
    library = BUILD / "lib" / "libkiln_runtime.so"
    run_tool("strip", "-o", "stripped.so", library)
    assert Path("stripped.so").stat().st_size < 1_000_000
    for binary in [library, BUILD / "bin" / "kiln-run"]:
        assert not re.search(r"lib(LLVM|MLIR|torch|c10)", run_tool("ldd", binary).stdout)
    exported = run_tool("nm", "-D", "--defined-only", "-j", library).stdout.split()
    header = (Path(__file__).parents[2] / "include" / "kiln" / "runtime.h").read_text()
    assert set(exported) == set(re.findall(r"\b(kiln_\w+)\(", header))
