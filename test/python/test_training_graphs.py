"""Graphs that record a backward pass, and the forward forms that go with them."""

import pytest
import torch
import torch.nn.functional as F
from oracle import Case, as_tests, compare, compile_program, refuses, run_tool
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

aten = torch.ops.aten


def recorded(function, *inputs):
    """A case that calls the operators which autograd uses for the gradients of `function`."""

    def backward(*inputs):
        leaves = [x.detach().requires_grad_() for x in inputs]
        y = function(*leaves)
        return torch.autograd.grad(y, leaves, y.detach().cos())

    return Case(make_fx(backward)(*inputs), *inputs)


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


IMAGES, ROWS, CHANNELS = randn(2, 4, 5, 6), randn(3, 6) * 3, randn(4)
LABELS = torch.tensor([1, -100, 4])
ACTIVATIONS = "relu gelu silu mish elu softplus hardtanh hardswish hardsigmoid leaky_relu"
ACTIVATIONS += " logsigmoid glu hardshrink softshrink sigmoid tanh"

test_backward = as_tests(
    {name: recorded(getattr(F, name), ROWS) for name in ACTIVATIONS.split()}
    | {
        "softmax": recorded(lambda x: x.softmax(0), ROWS),
        "cross entropy": recorded(lambda x: F.cross_entropy(x, LABELS, ROWS[0].abs()), ROWS),
        "mse": recorded(lambda x: F.mse_loss(x, ROWS.flip(0)), ROWS),
        "huber": recorded(lambda x: F.huber_loss(x, ROWS.flip(0), "none"), ROWS),
        "bce": recorded(lambda x: F.binary_cross_entropy(x, ROWS.cos().abs()), ROWS.sigmoid()),
        "views": recorded(lambda x: x[1, :, ::2].diagonal().unfold(0, 2, 1), IMAGES),
        "embedding": recorded(lambda w: F.embedding(LABELS.abs() % 3, w, padding_idx=0), ROWS),
        "max pool": recorded(lambda x: F.max_pool2d(x, 3, 1, 1), IMAGES),
        "average pool": recorded(lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True), IMAGES),
        "adaptive pool": recorded(lambda x: F.adaptive_avg_pool2d(x, (2, 4)), IMAGES),
        "bilinear": recorded(lambda x: F.interpolate(x, (7, 4), mode="bilinear"), IMAGES),
        "reflection": recorded(lambda x: F.pad(x, (1, 2, 2, 0), "reflect"), IMAGES),
        "prelu": recorded(F.prelu, IMAGES, CHANNELS),
        "attention": recorded(lambda x: F.scaled_dot_product_attention(x, x.sin(), x), IMAGES),
    }
)


def check_export(module, inputs, folder):
    import kiln

    torch.export.save(torch.export.export(module, inputs), folder / "model.pt2")
    run_tool("kiln-compile", folder / "model.pt2", "-o", folder / "model.kiln")
    compare(kiln.load(str(folder / "model.kiln")), module, *inputs)


class Together(nn.Module):
    def __init__(self, cases):
        super().__init__()
        self.programs = nn.ModuleDict({name: case.program for name, case in cases.items()})

    def forward(self, inputs):
        return {name: program(*inputs[name]) for name, program in self.programs.items()}


def test_layers_with_output_masks(tmp_path):
    """The tracer cannot record these."""
    cases = {
        "grid": recorded(
            lambda x, grid: F.grid_sample(x, grid, align_corners=False), IMAGES, randn(2, 3, 3, 2)
        ),
        "convolution": recorded(
            lambda *x: F.conv2d(*x, stride=2, padding=1, groups=2),
            *(IMAGES, randn(4, 2, 3, 2), CHANNELS),
        ),
        "layer norm": recorded(lambda x, w: F.layer_norm(x, (6,), w), IMAGES, ROWS[0]),
        "group norm": recorded(lambda x, w: F.group_norm(x, 2, w, w.sin()), IMAGES, CHANNELS),
        "batch norm": recorded(
            lambda x, w: F.batch_norm(x, None, None, w, w.sin(), training=True), IMAGES, CHANNELS
        ),
    }
    inputs = {name: [x.clone() for x in case.inputs(0)] for name, case in cases.items()}
    check_export(Together(cases), (inputs,), tmp_path)


def several_outs(x):
    values, indices = torch.empty(3), torch.empty(3, dtype=torch.long)
    torch.max(x, 1, max=values, max_values=indices)
    return values + 1, indices + 1


def test_several_out_tensors():
    """Only a script can name them so."""
    compare(
        compile_program(several_outs, ROWS, script=True),
        lambda x: tuple(y + 1 for y in x.max(1)),
        ROWS,
    )


STATISTICS = (IMAGES, CHANNELS, CHANNELS.exp())
test_forward_forms = as_tests(
    {
        "batch norm": Case(lambda *x: F.batch_norm(*x, training=True, momentum=0.3), *STATISTICS),
        "instance norm": Case(F.instance_norm, *STATISTICS),
        "functional": Case(
            lambda x, *running: aten._native_batch_norm_legit_functional(
                x, None, None, *running, True, 0.2, 1e-5
            ),
            *STATISTICS,
        ),
        "pad": Case(lambda x: aten._pad_enum(x, [1, 2], 1), ROWS),
        "extremes": Case(lambda x: (aten._aminmax(x), aten._aminmax(x, 1)), ROWS),
        "distances": Case(lambda x: aten._euclidean_dist(x, x.cos()), ROWS),
        "product": Case(lambda x: aten._addmm_activation(x[0, :3], x, x.t(), use_gelu=True), ROWS),
        "weight norm": Case(lambda x: aten._weight_norm_interface(x, x[:, :1].cos()), ROWS),
        "rms norm": Case(lambda x: aten._fused_rms_norm(x, [6], x[0], None), ROWS),
        "clipped": Case(
            lambda x: aten.fake_quantize_per_tensor_affine_cachemask(x, 0.1, 2, -20, 20), ROWS
        ),
        "nll": Case(lambda x, y: aten.nll_loss_forward(x, y, x[0].abs(), 1, -100), ROWS, LABELS),
        "nll unreduced": Case(
            lambda x, y: aten.nll_loss_forward(x, y, None, 0, -100), ROWS, LABELS
        ),
    }
)


@pytest.mark.parametrize(
    "layer", [nn.BatchNorm2d(4), nn.InstanceNorm2d(4, track_running_stats=True)]
)
def test_a_model_that_was_traced_without_eval_is_refused(layer):
    traced = torch.jit.trace(layer, IMAGES, check_trace=False)
    refuses(r"norm in training mode; call \.eval\(\)", traced, IMAGES)


class Outs(nn.Module):
    def forward(self, x):
        steps, diagonal = torch.empty(3, dtype=torch.int32), torch.empty(2, 3)
        torch.arange(1, 7, 2, out=steps)
        torch.eye(2, 3, out=diagonal)
        return x[:2, :3] * diagonal, steps + 1


def test_factories_with_out(tmp_path):
    compare(compile_program(Outs(), ROWS, script=True), Outs(), ROWS)
    check_export(Outs(), (ROWS,), tmp_path)


class Primitives(nn.Module):
    def forward(self, x, counts):
        prims = torch.ops.prims
        wide = prims.broadcast_in_dim(prims.sum(x, [1]), [3, 6], [0])
        steps = prims.iota(6, start=2, step=3, dtype=torch.int32, device="cpu", requires_grad=False)
        return (
            prims.where(prims.gt(x, wide), prims.cbrt(x), prims.sub(x, wide)),
            prims.collapse(prims.transpose(prims.split_dim(x, 1, 2), [2, 0, 1]), 0, 1),
            prims.var(prims.rev(x, [0]), [0], 1.0),
            prims.div(counts, prims.convert_element_type(steps, torch.int64)),
        )


def test_an_export_of_prims(tmp_path):
    check_export(Primitives(), (ROWS, torch.arange(-30, 30, 10)), tmp_path)
