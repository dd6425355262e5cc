"""Builds examples/plugin against an installed Kiln, and uses it with the installed tools."""

import os
import shutil
from pathlib import Path

import pytest
import torch
from conftest import BUILD
from oracle import Compiled, compare, run_tool

EXAMPLE = Path(__file__).parents[2] / "examples/plugin"
# A fixed place, so that ccache serves the next run. Unlike BUILD, it keeps any link in the path.
FOLDER = Path(os.environ.get("KILN_BUILD_DIR", BUILD)).absolute() / "test/plugin"
TOOLS, PLUGIN = FOLDER / "kiln/bin", FOLDER / "demo/libdemo.so"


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
    run_tool("cmake", "-S", EXAMPLE, "-B", PLUGIN.parent, "-G", "Ninja", *flags)
    run_tool("cmake", "--build", PLUGIN.parent)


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
