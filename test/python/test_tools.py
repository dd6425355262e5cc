"""What all the command-line tools do for a person: help, suggestions, progress, and an editor."""

import json
import os
import pty
import re
import subprocess

import pytest
import torch
from oracle import run_tool

GRAPH = """func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = kiln.map neg %x : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
"""


@pytest.mark.parametrize(
    "tool", ["kiln-compile", "kiln-import", "kiln-lsp-server", "kiln-opt", "kiln-run"]
)
def test_help_version_and_a_mistyped_flag(tool):
    text = run_tool(tool, "--help").stdout
    assert re.search(rf"(?is)example.*{tool}", text)
    assert not re.search(r"--(x86|aarch64|polly|convert-|affine|color|debug-)", text)
    assert re.match(rf"{tool} \d+\.\d+\.\d+", run_tool(tool, "--version").stdout)
    assert re.search(r"(?i)did you mean .--version", run_tool(tool, "--verison", status=2).stderr)


@pytest.mark.parametrize(
    ("command", "suggestion"),
    [
        ("kiln-compile m.pt --emit=lnalg", "linalg"),
        ("kiln-compile m.pt --target cudasim", "cuda-sim"),
        ("kiln-compile m.pt --target gpu", "cuda"),
        ("kiln-compile m.pt --input x:1:flaot32", "float32"),
        ("kiln-compile m.pt --rewrite r.pdll", "--rewrites"),
        ("kiln-opt --kiln-infer-type", "--kiln-infer-types"),
    ],
)
def test_a_near_miss_gets_a_suggestion(command, suggestion):
    assert f"id you mean '{suggestion}" in run_tool(*command.split(), status=2).stderr


def test_printing_a_graph_spares_the_weights_of_imported_ir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.jit.script(torch.nn.Linear(8, 4)).save("model.pt")
    torch.jit.script(torch.nn.Linear(8, 2)).save("other.pt")
    run_tool("kiln-import", "model.pt", "--input=x:1,8", "-o", "model.mlir")
    run_tool("kiln-compile", "other.pt", "--input=x:1,8", "--emit=kiln")
    run_tool("kiln-compile", "model.mlir", "--emit=kiln", "-o", "core.mlirbc")
    assert (tmp_path / "core.mlirbc").read_bytes().startswith(b"ML\xefR")
    assert (tmp_path / "other.core.weights.safetensors").exists()


def test_a_terminal_shows_a_long_step_and_is_left_clean(tmp_path):
    ours, theirs = pty.openpty()
    command = ["kiln-compile", "-", "-o", tmp_path / "model.kiln"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=theirs, env=environment) as tool:
        os.close(theirs)
        # It cannot finish reading until the line has been seen.
        shown = b""
        while b"reading the model" not in shown:
            shown += os.read(ours, 4096)
        tool.communicate(GRAPH.encode())
        while b"CPU" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert b"\r\x1b[Kwrote " in shown


def test_the_language_server_checks_kiln_ops():
    document = {"uri": "file:///a.mlir", "languageId": "mlir", "version": 1}
    document["text"] = GRAPH.replace("neg", "add")
    messages = [
        {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
        {"id": 1, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    stream = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    done = subprocess.run(["kiln-lsp-server"], input=stream.encode(), capture_output=True)
    assert done.returncode == 0
    assert re.search(rb"'kiln.map' op [^}]*\"line\":1", done.stdout)
