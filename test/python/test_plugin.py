"""Builds the example plugins against an installed Kiln, and uses them with the installed tools."""

import os
import shutil
from pathlib import Path

import kiln
import pytest
import timm
import torch
from conftest import BUILD
from oracle import Compiled, assert_matches, compare, run_tool

EXAMPLE = Path(__file__).parents[2] / "examples/plugin"
# A fixed place, so that ccache serves the next run. Unlike BUILD, it keeps any link in the path.
FOLDER = Path(os.environ.get("KILN_BUILD_DIR", BUILD)).absolute() / "test/plugin"
TOOLS, PLUGIN = FOLDER / "kiln/bin", FOLDER / "demo/libdemo.so"
ACCELERATOR, TOY = EXAMPLE.with_name("accelerator"), FOLDER / "toy"


@pytest.fixture(scope="module", autouse=True)
def _built():
    shutil.rmtree(FOLDER, ignore_errors=True)
    for component in ("runtime", "compiler"):
        run_tool("cmake", "--install", BUILD, "--component", component, "--prefix", TOOLS.parent)
    settings = [
        "C_COMPILER=clang-22",
        "CXX_COMPILER=clang++-22",
        "MODULE_LINKER_FLAGS=-fuse-ld=lld",
    ]
    settings += [f"PREFIX_PATH={TOOLS.parent}", "CXX_COMPILER_LAUNCHER=ccache"]
    flags = [f"-DCMAKE_{setting}" for setting in settings]
    for source, build in ((EXAMPLE, PLUGIN.parent), (ACCELERATOR, TOY)):
        run_tool("cmake", "-S", source, "-B", build, "-G", "Ninja", *flags)
        run_tool("cmake", "--build", build)


@torch.library.custom_op("demo::swish", mutates_args=())
def swish(x: torch.Tensor, beta: float) -> torch.Tensor:
    return x * torch.sigmoid(beta * x)


def program(x):
    return torch.ops.demo.swish(x, 1.5) / 3


def test_the_operator_and_the_pass(tmp_path):
    model, imported = tmp_path / "model.pt", tmp_path / "model.mlir"
    torch.jit.script(program).save(str(model))
    source = [model, "--input=x:batch,8"]
    refusal = run_tool(TOOLS / "kiln-compile", *source, "--emit=kiln", status=1).stderr
    assert "demo::swish" in refusal
    assert "--plugin" in refusal

    source += ["--plugin", PLUGIN]
    run_tool(TOOLS / "kiln-compile", *source, "-o", tmp_path / "model.kiln")
    compare(Compiled(tmp_path / "model.kiln", ""), program, torch.randn(5, 8))
    assert "map div" not in run_tool(TOOLS / "kiln-compile", *source, "--emit=kiln").stdout

    run_tool(TOOLS / "kiln-import", *source, "-o", imported)
    optimize = [TOOLS / "kiln-opt", imported, f"--plugin={PLUGIN}", "--kiln-frontend"]
    optimize.append("--kiln-simplify")
    assert "map div" in run_tool(*optimize).stdout
    assert "map div" not in run_tool(*optimize, "--demo-reciprocal").stdout
    rewrites = EXAMPLE.parent / "rewriting/hard_swish.pdll"
    assert "matched nothing" in run_tool(*optimize, "--rewrites", rewrites).stderr


def test_the_accelerator_takes_the_convolutions_of_resnet_18(tmp_path):
    def resnet():
        model = timm.models.resnet18(zero_init_last=False)
        model(torch.randn(4, 3, 32, 32))  # Gives batch norm statistics to fold.
        return model.eval()

    model, saved = resnet(), tmp_path / "resnet.pt"
    torch.jit.trace(model, torch.randn(1, 3, 32, 32), check_trace=False).save(str(saved))
    source = [saved, "--input=x:batch,3,side,side", "--plugin", TOY / "libtoy_compiler.so"]
    run_tool(TOOLS / "kiln-compile", *source, "--emit=kiln", "-o", tmp_path / "graph.mlir")
    graph = (tmp_path / "graph.mlir").read_text()
    assert graph.count('kiln.extern "toy_run"') == 2
    assert "kiln.conv" not in graph
    assert "kiln.map max" not in graph

    run_tool(TOOLS / "kiln-compile", tmp_path / "graph.mlir", "-o", tmp_path / "resnet.kiln")
    fast = kiln.load(tmp_path / "resnet.kiln", kernels=[TOY / "libtoy_runtime.so"])
    x = torch.randn(1, 3, 224, 224)
    assert_matches(fast(x), model(x))
    other, x = resnet(), torch.randn(2, 3, 45, 45)
    fast.load_state_dict(other.state_dict())
    assert_matches(fast(x), other(x))
    assert sum(len(file.read_text().splitlines()) for file in ACCELERATOR.iterdir()) < 300


def test_a_program_imports_a_model_and_runs_a_pipeline(tmp_path):
    torch.jit.script(torch.nn.Linear(8, 4)).save(str(tmp_path / "model.pt"))
    counts = run_tool(PLUGIN.parent / "count-ops", tmp_path / "model.pt", "x:batch,8").stdout
    assert "kiln.matmul 1\n" in counts
    assert "kiln.param 2\n" in counts


def test_a_program_edits_weights_and_compiles_them(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 4))
    source, artifact = tmp_path / "model.pt", tmp_path / "model.kiln"
    torch.jit.script(model).save(str(source))
    run_tool(PLUGIN.parent / "prune", source, "x:batch,8", "1", "0.2", artifact)
    for weight in model[1].parameters():
        weight.data[weight.abs() < 0.2] = 0
    compare(Compiled(artifact, ""), model, torch.randn(5, 8))


@pytest.mark.parametrize(
    ("file", "reason"),
    [("missing.so", "No such file"), (FOLDER / "kiln/lib/libkiln_runtime.so", "no KILN_PLUGIN")],
    ids=["missing", "other-library"],
)
def test_what_is_not_a_plugin_is_refused(file, reason):
    assert reason in run_tool(TOOLS / "kiln-opt", "--plugin", file, status=1).stderr


def test_a_plugin_for_another_release_is_refused(tmp_path):
    source = tmp_path / "old.c"
    source.write_text('const char *kilnPluginRelease() { return "0.0"; } void kilnPluginInit() {}')
    run_tool("clang-22", "-shared", "-fPIC", source, "-o", tmp_path / "old.so")
    done = run_tool(TOOLS / "kiln-opt", "--plugin", tmp_path / "old.so", status=1)
    assert "it was built for Kiln 0.0; rebuild it" in done.stderr
