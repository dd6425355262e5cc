"""Artifacts for Arm, and for several CPUs, on this machine and under qemu."""

import platform

import kiln
import pytest
import torch
from emulators import Emulated
from oracle import assert_matches, check, compile_program, run_tool
from safetensors.torch import save_file
from torch import nn

pytestmark = pytest.mark.usefixtures("no_grad")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="this machine is no x86")
EXHAUSTIVE = pytest.mark.exhaustive
ARM = "neoverse-n1,armv8-a,neoverse-v1"


class Network(nn.Module):
    """It has each way of packing weights: panels with a ragged edge, a tied table, Winograd's."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(212, 128)
        self.layer = nn.Linear(128, 128)
        self.conv = nn.Conv2d(64, 64, 3, padding=1)

    def forward(self, ids, image):
        words = self.layer(self.table(ids)).tanh()
        return words @ self.table.weight.T, self.conv(image)


def inputs():
    return torch.randint(212, (13,)), torch.randn(1, 64, 12, 12)


def bytes_of_weights(path):
    bare = path.with_name("bare.kiln")
    run_tool("kiln-run", path, "--save", bare, "--without-weights")
    return path.stat().st_size - bare.stat().st_size


def assert_each_runs(path, model, precision, expected_cpus):
    given = inputs()
    for cpu, expected in expected_cpus.items():
        machine = Emulated(path, cpu)
        assert machine.target()["cpu"] == expected
        assert_matches(machine.call(given), model(*given), precision=precision, name=cpu)


def assert_stored_once(path, model, cpu, precision):
    alone = compile_program(model, *inputs(), precision=precision, flags=[f"--cpu={cpu}"])
    assert bytes_of_weights(path) < 1.1 * bytes_of_weights(alone.path)


@on_x86
@pytest.mark.parametrize(
    "precision",
    ["original", "int8", *(pytest.param(p, marks=EXHAUSTIVE) for p in ("bf16", "int4"))],
)
def test_portable(precision):
    model = Network()
    path = check(model, *inputs(), precision=precision, flags=["--cpu=portable"]).path
    levels = {"qemu64": "x86-64", "Nehalem": "x86-64-v2", "Haswell": "x86-64-v3"}
    assert_each_runs(path, model, precision, levels)
    assert_stored_once(path, model, "znver4", precision)


@pytest.mark.parametrize(
    ("precision", "on_n1", "on_v1"),
    [
        pytest.param("original", "", "", marks=EXHAUSTIVE),
        pytest.param("fp16", "", "+fp16fml", marks=EXHAUSTIVE),
        ("bf16", "", "+bf16"),
        ("int8", "+dotprod", "+i8mm"),
        pytest.param("int4", "+dotprod", "+i8mm", marks=EXHAUSTIVE),
    ],
)
def test_arm(precision, on_n1, on_v1):
    model = Network()
    path = compile_program(model, *inputs(), precision=precision, flags=[f"--cpu={ARM}"]).path
    features = {"cortex-a53": "", "neoverse-n1": on_n1, "max": on_v1}
    assert_each_runs(path, model, precision, {k: f"armv8-a{v}" for k, v in features.items()})
    assert_stored_once(path, model, "neoverse-v1", precision)


@pytest.mark.parametrize(("cpus", "cpu"), [(ARM, "neoverse-n1"), ("portable", "Nehalem")])
def test_new_weights_serve_every_cpu_as_if_compiled_in(cpus, cpu, tmp_path):
    old, new = Network(), Network()
    paths = [
        compile_program(model, *inputs(), precision="int8", flags=[f"--cpu={cpus}"]).path
        for model in (old, new)
    ]
    save_file(new.state_dict(), tmp_path / "new.safetensors")
    bound = tmp_path / "bound.kiln"
    Emulated(paths[0], cpu).run("--weights", tmp_path / "new.safetensors", "--save", bound)
    assert bound.read_bytes() == paths[1].read_bytes()


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.narrow = nn.Linear(64, 1)
        self.register_buffer("total", torch.zeros(3, 1))

    def forward(self, x, rows):
        self.total += self.narrow(x[rows])
        return self.total * 1


@on_x86
def test_state_faults_and_profiles_belong_to_the_cpu_in_use():
    """With one column, the CPUs cannot agree on a packing, and each has its own weights."""
    model, given = Counter(), (torch.randn(4, 64), torch.tensor([3, 0, 1]))
    compiled = check(model, *given, also=[given] * 2, script=True, flags=["--cpu=portable"])
    with pytest.raises(kiln.Error, match="9 is out of range"):
        compiled(given[0], torch.tensor([0, 9, 1]))
    model.total.zero_()
    assert_matches(Emulated(compiled.path, "Nehalem").forward(*given), model(*given))
    assert run_tool("kiln-run", compiled.path, "--profile").stdout.count("matmul_0") == 1


@on_x86
def test_a_maker_gets_its_own_schedules():
    path = compile_program(torch.neg, torch.randn(9), flags=["--cpu", " Haswell, znver3;"]).path
    for cpu, used in {"EPYC-Rome": [1, 0], "Haswell": [0, 1], "Nehalem": [0, 0]}.items():
        assert [each["used_here"] for each in Emulated(path, cpu).target()["variants"]] == used
    assert "lacks 'avx'" in Emulated(path, "Nehalem").run("--bench=1", status=1).stderr


@on_x86
def test_python_takes_a_list_and_tunes_the_cpu_in_use():
    model, x = nn.Linear(64, 64), torch.randn(9, 64)
    fast = kiln.compile(model, x, cpu=["x86-64", "native"], tune=0.01)
    assert_matches(fast(x), model(x))
    assert [each["used_here"] for each in fast.describe()["target"]["variants"]] == [True, False]


def test_an_arm_cpu_refuses_what_it_lacks():
    layer, x = nn.Linear(64, 64), torch.randn(9, 64)
    path = compile_program(layer, x, precision="int8", flags=["--cpu=neoverse-v1"]).path
    assert Emulated(path).target()["cpu_features"] == ["neon", "i8mm"]
    assert "lacks 'i8mm'" in Emulated(path, "neoverse-n1").run("--bench=1", status=1).stderr


def test_the_gpu_simulator_runs_on_arm():
    def program(x):
        return (x @ x.T).softmax(1)

    x = torch.randn(20, 16).half() / 4
    path = compile_program(program, x, flags=["--target=cuda-sim", "--cpu=armv8-a"]).path
    assert_matches(Emulated(path).forward(x), program(x))
