"""External kernels: C functions that a compiled model calls. They are in test/Plugin/Kernels.c."""

import ctypes
import json
import pickle
import re
import runpy
from pathlib import Path

import kiln
import pytest
import torch
from conftest import BUILD
from oracle import assert_matches, compile_program, refuses, run_tool
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

KERNELS = BUILD / "lib/libKilnTestKernels.so"
SCALE = "ext::scale(Tensor x, Tensor w, float offset=0.5) -> Tensor = scale like x"
ADD_NORM = "ext::add_norm(Tensor a, Tensor b) -> (Tensor, Tensor) = add_norm like a"
REPORT_SCHEMA = (
    "(Tensor table, int i, float f, bool b, Scalar s, int[] sizes, Tensor? absent, Tensor[] more)"
    " -> Tensor"
)
EXTERNS = [f"--extern={SCALE}", f"--extern={ADD_NORM}"]


def add_norm(a, b):
    return a + b, functional.layer_norm(a + b, a.shape[-1:])


library = torch.library.Library("ext", "DEF")
for declaration, function in (
    (SCALE, lambda x, w, offset=0.5: x * w + offset),
    (ADD_NORM, add_norm),
    (f"ext::report{REPORT_SCHEMA} = ", lambda table, *_: table.clone()),
):
    name = library.define(declaration.removeprefix("ext::").rpartition(" = ")[0])
    library.impl(name, function, "CompositeExplicitAutograd")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = nn.Linear(32, 32), nn.Linear(32, 32)
        self.gains = nn.Parameter(torch.randn(32, 2))

    def forward(self, x):
        scaled = torch.ops.ext.scale(self.before(x), self.gains[:, 1].exp())
        total, normal = torch.ops.ext.add_norm(scaled, x.flip(1))
        return self.after(normal) + total, total


def load(compiled):
    return kiln.load(compiled.path, kernels=[KERNELS])


@pytest.fixture(scope="module")
def block():
    model = Block()
    return model, compile_program(model, torch.randn(4, 32), shapes=["n,32"], flags=EXTERNS)


@pytest.fixture(scope="module")
def scaling():
    class Scaling(nn.Module):
        def forward(self, x, w):
            return torch.ops.ext.scale(x, w, 1.5)

    return torch.export.export(Scaling(), (torch.ones(2, 4), torch.ones(4)))


def test_a_custom_operator_is_a_c_function(block):
    model, compiled = block
    fast = load(compiled)
    for rows in (4, 1, 0, 33):
        x = torch.randn(rows, 32)
        assert_matches(fast(x), model(x))
    assert fast.describe()["external_kernels"] == ["add_norm", "scale"]
    assert_matches(pickle.loads(pickle.dumps(fast))(x), model(x))


def test_weights_are_prepared_once_and_can_be_replaced(block, tmp_path):
    _, compiled = block
    other, x = Block(), torch.randn(3, 32)
    fast = load(compiled)
    fast.load_state_dict(other.state_dict())
    assert_matches(fast(x), other(x))

    save_file(other.state_dict(), tmp_path / "weights")
    save_file({"in0": x}, tmp_path / "in")
    # Binding and saving run no kernel, and so need none.
    run_tool("kiln-run", compiled.path, "--weights", tmp_path / "weights", "--save", tmp_path / "m")
    files = ["--inputs", tmp_path / "in", "--outputs", tmp_path / "out"]
    profile = run_tool("kiln-run", tmp_path / "m", "--kernels", KERNELS, *files, "--profile").stdout
    assert_matches(list(load_file(tmp_path / "out").values()), other(x))
    assert "add_norm" in profile
    assert "exp" not in profile


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Parameter(torch.randn(8, 32)), nn.Parameter(torch.randn(32, 8))

    def forward(self, x):
        total, normal = torch.ops.ext.add_norm(self.a, self.b.t())
        return torch.ops.ext.scale(x @ total, normal[1])


@pytest.mark.parametrize("cpu", ["native", "x86-64-v2,x86-64-v3"])
def test_a_kernel_of_weights_alone_prepares_them(cpu, tmp_path):
    model, other, x = Packed(), Packed(), torch.randn(3, 8)
    compiled = compile_program(model, x, flags=[*EXTERNS, "--kernels", KERNELS, "--cpu", cpu])
    run = ["kiln-run", compiled.path]
    profile = run_tool(*run, "--kernels", KERNELS, "--profile").stdout
    assert "scale" in profile
    assert "add_norm" not in profile
    fast = load(compiled)
    assert_matches(fast(x), model(x))
    fast.load_state_dict(other.state_dict())
    assert_matches(fast(x), other(x))

    save_file(other.state_dict(), tmp_path / "weights")
    run += ["--weights", tmp_path / "weights", "--save", tmp_path / "bound"]
    assert "needs the external kernel 'add_norm'" in run_tool(*run, status=1).stderr
    run_tool(*run, "--kernels", KERNELS)
    assert_matches(kiln.load(tmp_path / "bound", kernels=KERNELS)(x), other(x))


def test_a_missing_symbol_fails_the_load_by_name(block):
    _, compiled = block
    load(compiled)
    with pytest.raises(kiln.Error, match="'add_norm', 'scale', and no library"):
        kiln.load(compiled.path)
    with pytest.raises(kiln.Error, match="'scale', which none of the given libraries"):
        kiln.load(compiled.path, kernels=BUILD / "lib/libkiln_runtime.so")
    with pytest.raises(kiln.Error, match=r"cannot load the kernels '.*absent\.so'"):
        kiln.load(compiled.path, kernels=["absent.so"])
    assert "--kernels" in run_tool("kiln-run", compiled.path, "--bench=1", status=1).stderr
    described = json.loads(run_tool("kiln-run", compiled.path, "--describe").stdout)
    assert described["external_kernels"] == ["add_norm", "scale"]


def test_kernels_can_be_registered_in_c(block):
    runtime, kernels = ctypes.CDLL(BUILD / "lib/libkiln_runtime.so"), ctypes.CDLL(KERNELS)
    runtime.kiln_last_error.restype = ctypes.c_char_p

    def status_of_load():
        model = ctypes.c_void_p()
        status = runtime.kiln_model_load(bytes(block[1].path), 1, ctypes.byref(model))
        runtime.kiln_model_free(model)
        return status

    assert runtime.kiln_register_kernel(b"scale", kernels.scale) == 0
    assert status_of_load() != 0
    assert b"kernel 'add_norm'," in runtime.kiln_last_error()
    runtime.kiln_register_kernel(b"add_norm", kernels.add_norm)
    assert status_of_load() == 0
    for symbol in (b"scale", b"add_norm"):
        runtime.kiln_register_kernel(symbol, None)
    assert status_of_load() != 0
    assert runtime.kiln_register_kernel(None, kernels.scale) != 0


def test_an_export_is_verified_with_the_kernels():
    model, x = Block(), torch.randn(4, 32)
    exported = torch.export.export(model, (x,), dynamic_shapes=[{0: torch.export.Dim("n")}])
    fast = kiln.compile(exported, extern=[SCALE, ADD_NORM], kernels=[KERNELS], verify=True)
    assert_matches(fast(x[:3]), model(x[:3]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("like x", "like w", "is like 'w', but in the file their shapes or dtypes differ"),
        ("-> Tensor", "-> (Tensor, Tensor)", "2 results, and the file has 1"),
        ("Tensor w", "float w", "a tensor with 4 elements"),
        ("float offset=0.5", "int offset", "a float, where --extern declares an int"),
    ],
)
def test_a_declaration_that_an_export_contradicts_is_refused(old, new, message, scaling):
    with pytest.raises(kiln.Error, match=message):
        kiln.compile(scaling, extern=SCALE.replace(old, new), kernels=KERNELS)


def test_the_default_overload_may_be_named(scaling):
    fast = kiln.compile(scaling, extern=SCALE.replace("(", ".default(", 1), kernels=KERNELS)
    assert fast(torch.ones(2, 4), torch.ones(4)).unique().item() == 2.5


@pytest.mark.parametrize(
    ("precision", "flags"),
    [
        ("bf16", ["--max-error=0.05", "--calibrate"]),
        ("int8", []),
        ("original", ["--narrow-64bit", "--tune=0.2"]),
    ],
)
def test_a_kernel_keeps_its_dtypes(precision, flags, tmp_path):
    model, x = Block(), torch.randn(16, 32)
    if "--calibrate" in flags:
        save_file({"in0": x}, tmp_path / "samples")
        flags = [*flags, tmp_path / "samples"]
    flags = [*flags, *EXTERNS, "--kernels", KERNELS]
    compiled = compile_program(model, x, precision=precision, flags=flags)
    assert_matches(load(compiled)(x), model(x), precision=precision)


def in_loop(x, w):
    x = x.clone()
    for i in range(x.size(0)):
        if bool(x[i].sum() > 0):
            x = torch.ops.ext.scale(x, w, float(i))
        else:
            x[i] = torch.ops.ext.add_norm(x[i], w)[1]
    return torch.ops.ext.scale(x[x[:, 0] > 0], w)


def test_control_flow_and_sizes_that_depend_on_data():
    x, w = torch.randn(6, 4), torch.randn(4)
    fast = load(compile_program(in_loop, x, w, script=True, shapes=["n,4", None], flags=EXTERNS))
    for x in (torch.randn(6, 4), torch.randn(9, 4), -torch.rand(1, 4)):
        assert_matches(fast(x, w), in_loop(x, w))


def reports(table, x):
    return torch.ops.ext.report(table, x.size(0), 2.5, True, 7, [x.size(0), 3], None, [x, x[0]])


def test_how_arguments_arrive():
    table, x = torch.zeros(10, 4, dtype=torch.float64), torch.ones(5, 2)
    flags = [f"--extern=ext::report{REPORT_SCHEMA} = report like table", "--verify"]
    flags += ["--kernels", KERNELS, "--dim=n=1..9"]
    compiled = compile_program(reports, table, x, script=True, shapes=[None, "n,2"], flags=flags)
    boolean, i64, f32, f64 = 0, 5, 8, 9
    assert load(compiled)(table, x).tolist() == [
        [f64, 2, 40, 0],
        [i64, 0, 1, 5],
        [f64, 0, 1, 2.5],
        [boolean, 0, 1, 1],
        [i64, 0, 1, 7],
        [i64, 1, 2, 8],
        [f32, 1, 0, 0],
        [f32, 2, 10, 10],
        [f32, 1, 2, 2],
        [-1, -1, -1, -1],
    ]


class Direct(nn.Module):
    def forward(self, x, w):
        total, normal = kiln.extern("add_norm", x, x.relu(), like=(x, x))
        return kiln.extern("scale", normal, w, 1 / 3, like=x) + total


@pytest.mark.parametrize(
    "options",
    [{"input": ["x:n,4"], "verify": True}, {"dynamic_shapes": [{0: torch.export.Dim("n")}, None]}],
    ids=["traced", "exported"],
)
def test_a_model_calls_a_kernel_itself(options):
    x, w = torch.randn(5, 4), torch.randn(4)
    fast = kiln.compile(Direct(), (x[:3], w), kernels=KERNELS, **options)
    total, normal = add_norm(x, x.relu())
    assert_matches(fast(x, w), normal * w + 1 / 3 + total)


def test_pytorch_runs_a_kernel_only_where_it_has_one():
    x = torch.randn(3, 4)
    with kiln.use_kernels([KERNELS]):
        assert_matches(kiln.extern("add_norm", x, x.t().t(), like=(x, x)), add_norm(x, x))
        with pytest.raises(kiln.Error, match="'scale' failed with status 1"):
            kiln.extern("scale", x, like=x)
    with pytest.raises(kiln.Error, match="has the external kernel 'add_norm'"):
        kiln.extern("add_norm", x, x, like=(x, x))
    with pytest.raises(kiln.Error, match="takes tensors and numbers, not str"):
        kiln.extern("scale", "x", like=x)
    with pytest.raises(kiln.Error, match="`like` of 'scale' must be a tensor"):
        kiln.extern("scale", x, like=())


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(2))

    def forward(self, x):
        self.calls[0] += 1
        return kiln.extern("picky", x, like=x) + self.calls[0]


def test_a_failing_kernel_fails_the_call_and_leaves_the_state():
    fast = load(compile_program(nn.Sequential(model := Counting()), torch.ones(2)))
    first = model.calls[0].item() + 1
    assert fast(torch.zeros(2)).tolist() == [first] * 2
    with pytest.raises(kiln.Error, match=r"'picky' failed with status -7 \(in 0, at "):
        fast(torch.full((2,), -7.0))
    assert fast(torch.zeros(2)).tolist() == [first + 1] * 2


def test_a_graph_keeps_its_operators_and_kernels():
    model, x = Block(), torch.randn(4, 32)
    imported = kiln.graph(model, x, stage="ts", extern=[SCALE, ADD_NORM], kernels=[KERNELS])
    graph = kiln.graph(imported)
    assert [op.name for op in graph.ops].count("kiln.extern") == 2
    assert_matches(kiln.compile(graph)(x), model(x))


def test_torch_compile_takes_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path))
    torch._dynamo.reset()
    model, x = Block(), torch.randn(4, 32)
    options = {"extern": [SCALE, ADD_NORM], "kernels": [KERNELS], "strict": True}
    with torch.no_grad():
        assert_matches(torch.compile(model, backend="kiln", options=options)(x), model(x))


def test_a_gradient_through_a_kernel_is_refused():
    def gradient(x, w):
        x = x.detach().requires_grad_()
        return torch.autograd.grad([torch.ops.ext.scale(x, w).sum()], [x])[0]

    refuses("derivative|gradient", gradient, *torch.ones(2, 4), script=True, flags=EXTERNS)


def test_the_manual_s_examples(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    page = (root / "docs/offloading.md").read_text()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KILN", str(root))
    names = {}
    for language, code in re.findall(r"(?s)```(c|sh|python)\n(.*?)```", page):
        if language == "c":
            Path("scale.c").write_text(code)
        elif language == "sh":
            run_tool("bash", "-ec", code)
        else:
            # The tracer reads a program's source from its file.
            (path := tmp_path / f"part{len(names)}.py").write_text(code)
            names = runpy.run_path(str(path), names)
    assert "program" in names
