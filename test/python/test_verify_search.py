"""What --verify finds beyond its first example, and what it lets pass."""

import re

import pytest
import torch
from oracle import compile_program, refuses
from safetensors.torch import save_file
from test_precision_conditioning import Between, LinearAttention, Spectrum, magnitude
from torch import nn
from torch.nn import functional as F

X = torch.randn(4, 16)


@pytest.fixture
def faulty(tmp_path):
    """Flags that verify a compiler whose `abs` is held between two numbers."""

    def flags(least=0.0, most=50.0):
        low, high = (f'makeConstant(x, attr<"{limit}">)' for limit in (least, most))
        held = f"makeMin(makeMax(makeMax(x, makeNeg(x)), {low}), {high})"
        (tmp_path / "fault.pdll").write_text(
            '#include "kiln.pdll"\nPattern { let root = Abs(x: Value);\n'
            f"rewrite root with {{ replace root with {held}; }}; }}"
        )
        return ["--verify", "--rewrites", tmp_path / "fault.pdll"]

    return flags


def test_a_fault_at_another_scale(faulty):
    pattern = "error: --verify: with inputs scaled by 100, output0 of 'forward' differs"
    refuses(pattern, torch.abs, X, flags=faulty())


def count(x):
    return (x * 0 + 1).sum().abs()


@pytest.mark.parametrize(("least", "most", "size"), [(0.0, 70.0, 100), (3.0, 999.0, 2)])
def test_a_fault_at_a_bound(faulty, least, most, size):
    flags = [*faulty(least, most), "--dim=n=2..100"]
    refuses(f"error: --verify: with n={size}, output0", count, X[0], shapes=["n"], flags=flags)


def test_a_fault_where_two_sizes_are_both_large(faulty):
    flags = [*faulty(most=400.0), "--dim=h=1..30", "--dim=w=1..30"]
    refuses("with h=30 w=30, output0", count, X[None], shapes=["1,h,w"], flags=flags)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(1))

    def forward(self, x):
        self.total += 20
        return self.total.abs() + x.tanh()


def test_a_fault_in_a_later_call(faulty):
    refuses(r"several calls in a row, .*\(in call 3\)", Counter(), X, script=True, flags=faulty())
    log = compile_program(Counter(), X, script=True, flags=["--verify"]).log
    assert "several calls in a row" in log and "warning" not in log and "skipped" not in log


def test_a_fault_in_a_written_input(faulty):
    def program(x, y):
        y.abs_()
        return x + 1

    refuses("what is written to input 'in1'", program, X, X, script=True, flags=faulty(most=0.5))


@pytest.mark.parametrize(
    ("module", "shape", "inputs"),
    [
        (Between(torch.sin), (4, 16), "inputs scaled by 100+"),
        (Spectrum(lambda re, im: magnitude(re, im).log()), (1, 1, 513), "a pure tone"),
        (LinearAttention(lambda q, k, v: q @ (k.T @ v)), (6000, 4), "inputs scaled by 10+"),
    ],
)
def test_in_mixed_precision_another_scale_gets_a_warning(module, shape, inputs):
    module, x = nn.Sequential(module), torch.randn(shape)
    flags = ["--verify", "--max-error=0.03"]
    compiled = compile_program(module, x, precision="fp16", flags=[*flags, "--half-modules=0"])
    assert compiled.path.exists()
    pattern = f"warning: --verify: with {inputs}.*\n.*the first module that diverges is 0"
    assert re.search(pattern, compiled.log), compiled.log


def test_in_mixed_precision_a_declared_size_must_work_at_the_examples_scale(tmp_path):
    module = nn.Sequential(LinearAttention(lambda q, k, v: q @ (k.T @ v)))
    x = torch.rand(9, 4) * 30
    save_file({"in0": x}, tmp_path / "example")
    flags = ["--verify", "--input=in0:n,4", "--dim=n=1..6000"]
    flags += ["--example-inputs", tmp_path / "example"]
    refuses(
        r"error: --verify: with n=\d{3}",
        module,
        x,
        precision="fp16",
        flags=[*flags, "--half-modules=0"],
    )
    assert "to n=6000" in compile_program(module, x, precision="fp16", flags=flags).log


def test_it_says_what_it_tried_and_what_libtorch_rejects():
    flags = ["--verify", "--dim=n=1..40"]
    log = compile_program(nn.Conv1d(4, 2, 3), X, shapes=["4,n"], flags=flags).log
    assert "tried random inputs with n=7; 4 steps from n=8 to n=40; inputs scaled by 0.01" in log
    assert re.search("skipped n=1: LibTorch rejects that: .*Kernel size", log)
    assert "warning" not in log


def touchy(x, labels):
    """Each result is right, and on some variation differs from LibTorch's."""
    return (
        (x @ x.T * 0.3).sin(),
        (x * 1.7).exp().sum(0).log(),
        F.layer_norm(x.T, x.shape[:1]),
        x.sigmoid().topk(2).indices,
        torch.zeros(2, 16).index_put((labels,), x),
        (x.half() @ x.half().T).softmax(-1),
    )


def test_ill_conditioned_results_raise_no_false_alarm():
    flags = ["--verify", "--dim=n=1..600"]
    labels = torch.zeros(4).long()
    log = compile_program(touchy, X, labels, script=True, shapes=["n,16", "n"], flags=flags).log
    assert "warning" not in log


def test_close_decisions_in_mixed_precision_raise_no_false_alarm():
    class Classifier(nn.Linear):
        def forward(self, x):
            logits = super().forward(x)
            return logits.argmax(-1), logits.mean()

    flags = ["--verify", "--dim=n=1..20000"]
    log = compile_program(Classifier(16, 9), X, shapes=["n,16"], precision="fp16", flags=flags).log
    assert "to n=20000" in log and "warning" not in log


def test_a_loop_that_other_inputs_might_never_end_is_not_searched():
    def settle(x):
        while bool((x > 0).any()):
            x = x - 1e-3
        return x

    log = compile_program(settle, X, script=True, flags=["--verify"]).log
    assert "skipped all other inputs: 'forward' loops until its values say so" in log
