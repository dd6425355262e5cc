"""Files from `optimize_for_mobile`. A PyTorch without XNNPACK cannot write one, so this does."""

import pickle
import sys
import types
import zipfile

import pytest
import torch
import torch.nn.functional as F
from oracle import compare, run_tool

CODE = """class Mobile(Module):
  __parameters__ = []
  __buffers__ = []
  conv : __torch__.torch.classes.xnnpack.Conv2dOpContext
  up : __torch__.torch.classes.xnnpack.TransposeConv2dOpContext
  head : __torch__.torch.classes.xnnpack.LinearOpContext
  def forward(self: __torch__.Mobile, x: Tensor, w: Tensor) -> Tensor:
    y = torch._add_relu(ops.prepacked.conv2d_clamp_run(x, self.conv), x)
    y = ops.prepacked.conv2d_transpose_clamp_run(y, self.up)
    y = ops.prepacked.linear_clamp_run(y, self.head)
    return ops.prepacked.linear_clamp_run(y, ops.prepacked.linear_clamp_prepack(w, None, None, 9))
"""
CONV = (torch.randn(4, 2, 3, 3), torch.randn(4), [1, 1], [2, 2], [2, 2], 2, 0.0, 6.0)
UP = (torch.randn(4, 3, 3, 3), None, [2, 2], [1, 1], [1, 1], [1, 1], 1, -1, None)
HEAD = (torch.randn(5, 12), torch.randn(5), None, None)


def plainly(x, w):
    y = (F.conv2d(x, *CONV[:6]).clamp(0, 6) + x).relu()
    y = F.conv_transpose2d(y, *UP[:5]).clamp(min=-1)
    return F.linear(F.linear(y, *HEAD[:2]), w).clamp(max=9)


@pytest.fixture
def mobile_file(tmp_path, monkeypatch):
    def instance(qualified_name, state):
        path, _, name = qualified_name.rpartition(".")
        if path not in sys.modules:
            monkeypatch.setitem(sys.modules, path, types.ModuleType(path))
        kind = type(name, (), {"__module__": path, "__getstate__": lambda _: state})
        setattr(sys.modules[path], name, kind)
        return kind()

    def layer(name, state):
        return instance(f"__torch__.torch.classes.xnnpack.{name}OpContext", state)

    layers = {
        "conv": layer("Conv2d", CONV),
        "up": layer("TransposeConv2d", UP),
        "head": layer("Linear", HEAD),
    }
    path = tmp_path / "mobile.pt"
    torch.save(instance("__torch__.Mobile", layers), path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("mobile/code/__torch__.py", CODE)
        archive.writestr("mobile/constants.pkl", pickle.dumps((), protocol=2))
    return path


def test_prepacked_layers_compile_and_verify(mobile_file):
    import kiln

    artifact = mobile_file.with_suffix(".kiln")
    inputs = ["--input=x:batch,4,height,6", "--input=w:3,5"]
    run_tool("kiln-compile", mobile_file, *inputs, "--verify", "-o", artifact)
    compare(kiln.load(str(artifact)), plainly, torch.randn(2, 4, 7, 6), torch.randn(3, 5))
