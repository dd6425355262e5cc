"""The quantize and dequantize pairs of torchao's PT2E flow."""

import re

import pytest
import torch
from exporting import both_forms, compile_file
from oracle import assert_matches, run_tool, scaled_error
from torch import nn
from torchao.quantization.pt2e import quantize_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

pytestmark = pytest.mark.usefixtures("no_grad")


def quantized(model, x, path, core, is_dynamic):
    config = x86.get_default_x86_inductor_quantization_config(is_dynamic=is_dynamic)
    sizes = ({0: torch.export.Dim.DYNAMIC},)
    graph = torch.export.export(model.eval(), (x,), dynamic_shapes=sizes).module()
    prepared = quantize_pt2e.prepare_pt2e(graph, x86.X86InductorQuantizer().set_global(config))
    prepared(x)
    exported = torch.export.export(quantize_pt2e.convert_pt2e(prepared), (x,), dynamic_shapes=sizes)
    torch.export.save(exported.run_decompositions() if core else exported, path)
    return exported


@both_forms
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_pairs_reach_the_integer_kernels(core, is_dynamic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    convolutions = [nn.Conv2d(4, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)]
    layers = [nn.Flatten(), nn.Linear(256, 32), nn.ReLU(), nn.Linear(32, 8)]
    model = nn.Sequential(*([] if is_dynamic else convolutions), *layers)
    x = torch.randn(6, 4, 8, 8)
    exported = quantized(model, x, "model.pt2", core, is_dynamic)
    compiled = compile_file("model.pt2")
    for batch in (x, x[:1] * 2):
        # Rounding can move an activation by a step.
        assert scaled_error(compiled(batch), exported.module()(batch)) < 0.01
    graph = run_tool("kiln-compile", "model.pt2", "--emit=kiln").stdout
    products = re.findall(r"kiln\.(?:matmul|conv) .*", graph)
    assert len(products) == (2 if is_dynamic else 3)
    assert all("xi8" in line and "xi32" in line for line in products), products
    compiled.model.load_state_dict(exported.state_dict, strict=True)


@pytest.mark.parametrize(
    ("dtype", "least", "most", "zero"),
    [(torch.int8, -127, 127, 0), (torch.uint8, 0, 15, 8), (torch.int16, -999, 999, 3)],
)
def test_the_operators_are_exact(dtype, least, most, zero, tmp_path):
    ops, limits = torch.ops.quantized_decomposed, (least, most, dtype)

    class Pairs(nn.Module):
        def forward(self, x, scales, zeros):
            whole = ops.quantize_per_tensor(x, 0.03125, zero, *limits)
            rows = ops.quantize_per_channel(x, scales, zeros, 0, *limits)
            return (
                whole,
                rows,
                ops.dequantize_per_tensor(whole, 0.03125, zero, *limits),
                ops.dequantize_per_channel(rows, scales, zeros, 0, *limits),
                ops.choose_qparams.tensor(x, -128, 127, 1e-7, torch.int8),
                ops.choose_qparams_symmetric.tensor(x, -127, 127, 1e-7, torch.int8),
            )

    inputs = torch.randn(3, 40) * 4, torch.tensor([0.5, 0.25, 0.0625]), torch.tensor([zero, 1, 2])
    torch.export.save(torch.export.export(Pairs(), inputs), tmp_path / "pairs.pt2")
    compiled = compile_file(tmp_path / "pairs.pt2", "--verify")
    assert_matches(compiled(*inputs), Pairs()(*inputs), tolerance=1e-7)
