"""kiln-compile --verify."""

from typing import Dict, List, Tuple

import numpy as np
import torch
from oracle import check, compile_program, refuses, run_tool
from safetensors.torch import save_file
from torch import nn


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(9, 4)

    def forward(
        self, pair: Tuple[torch.Tensor, List[torch.Tensor]], batch: Dict[str, torch.Tensor], n: int
    ):
        return {"sum": pair[0] + pair[1][0] * n, "rows": self.embed(batch["ids"])}, n + 1


def test_a_model_that_agrees():
    inputs = ["a:4", "b:4", "ids=batch.ids:batch,seq:i64", "n::i64"]
    flags = ["--verify", *(f"--input={spec}" for spec in inputs)]
    compiled = compile_program(Nested(), script=True, flags=flags)
    assert "verified against LibTorch" in compiled.log and compiled.path.exists()


def test_the_first_module_that_diverges_is_named(tmp_path):
    inner = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8), nn.ReLU())
    inner[0].weight.data *= 5000
    module, x = nn.Sequential(nn.Linear(8, 8), inner, nn.Linear(8, 2)), torch.randn(3, 8) * 500
    save_file({"input": x}, tmp_path / "example")
    flags = ["--verify", "--example-inputs", tmp_path / "example"]
    pattern = r"output0 of 'forward' differs.*\n.*the first module that diverges is 1\.1,"
    refuses(pattern, module, x, precision="fp16", flags=flags)


def test_the_search_for_that_module_follows_the_same_overrides():
    class Amplifier(nn.Linear):
        def forward(self, x):
            return super().forward(self.quiet(x) * 4e3 * 4e3)

    loud = Amplifier(8, 8)
    loud.quiet = nn.Linear(8, 8)
    module, flags = nn.Sequential(loud, nn.Linear(8, 2)), ["--verify", "--half-modules=0"]
    pattern = "the first module that diverges is 0,"
    refuses(pattern, module, torch.randn(3, 8), precision="fp16", flags=flags)


def test_a_npy_file_serves_for_a_lone_input(tmp_path):
    module, x, sample = nn.Linear(8, 4), torch.randn(3, 8), tmp_path / "sample.npy"
    np.save(sample, x.numpy())
    flags = ["--verify", "--example-inputs", sample, "--calibrate", sample]
    compiled = compile_program(module, script=True, precision="fp16", flags=flags)
    assert "verified against LibTorch" in compiled.log and "warning" not in compiled.log
    assert compiled(x).shape == (3, 4)


def test_a_scalar_that_reloading_changes_is_only_a_warning():
    log = check(lambda i: i * 0.5, torch.tensor([1, 2]), flags=["--verify"]).log
    assert "warning: output0 of 'forward' is f32[2], as in the traced program, but f64[2]" in log


def test_random_inputs_that_the_model_refuses():
    def strict(x):
        assert bool((x > 100).all()), "too small"
        return x

    pattern = "give --example-inputs: .*too small"
    refuses(pattern, strict, torch.ones(2), script=True, flags=["--verify"])


def test_a_comparison_that_proves_less_than_it_seems_is_warned_of(tmp_path):
    save_file({"x": torch.ones(4)}, tmp_path / "example")
    flags = ["--verify", "--input=renamed:4", "--example-inputs", tmp_path / "example"]

    def program(x):
        return (-x * x - 1).sqrt()

    log = compile_program(program, torch.ones(4), script=True, flags=flags).log
    assert "lacks an input of 'forward', which is compared on random inputs" in log
    assert "is all NaN in LibTorch" in log


class Scaled(nn.Linear):
    def forward(self, batch: Dict[str, torch.Tensor], factor: int = 1):
        return nn.functional.linear(batch["x"], self.weight, self.bias).tanh() * factor


def test_edited_ir_is_compared_with_its_original(tmp_path):
    model, ir, artifact = tmp_path / "model.pt", tmp_path / "edited.mlir", tmp_path / "out.kiln"
    torch.jit.script(Scaled(8, 4)).save(str(model))
    flags = ["--input=rows=batch.x:n,8", "--const=factor=3"]
    run_tool("kiln-compile", model, *flags, "--emit=kiln", "-o", ir)
    assert "verified against" in run_tool("kiln-compile", ir, "--verify", "-o", artifact).stderr

    artifact.unlink()
    ir.write_text(ir.read_text().replace("map tanh", "map sin"))
    message = run_tool("kiln-compile", ir, "--verify", "-o", artifact, status=1).stderr
    assert "differs from LibTorch's" in message and f"compared with '{model}'" in message

    moved = model.rename(tmp_path / "moved.pt")
    message = run_tool("kiln-compile", ir, "--verify", "-o", artifact, status=1).stderr
    assert f"which '{model}' is not; give it as --original FILE" in message
    message = run_tool("kiln-compile", ir, "--original", moved, "-o", artifact, status=1).stderr
    assert "differs from LibTorch's" in message and not artifact.exists()


def test_narrowed_kernels_are_compared_with_their_export(tmp_path):
    model, ir = tmp_path / "model.pt2", tmp_path / "exec.mlirbc"
    torch.export.save(torch.export.export(nn.Linear(64, 64), (torch.randn(8, 64),)), model)
    run_tool("kiln-compile", model, "--precision=bf16", "--emit=exec", "-o", ir)
    done = run_tool("kiln-compile", ir, "--verify", "--emit=obj", "-o", tmp_path / "model.o")
    assert "verified against LibTorch" in done.stderr
