"""Writes `torch-VERSION.pt2` with whichever torch runs it. test_export_files.py has the results."""

import re
import zipfile

import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 2)
        self.layer.weight.data = torch.tensor([[1.0, 2.0], [3.0, 4.0]]).T
        self.layer.bias.data = torch.tensor([0.5, -0.5])
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x, more):
        self.calls.add_(1)
        y = (self.layer(x) + more["z"]).clamp(max=float("inf"))[:, torch.tensor([1, 0])]
        return {"y": y.view(x.shape[0] * 2).double(), "calls": (self.calls * 10,)}


version = ".".join(torch.__version__.split(".")[:2])
x, z = torch.ones(6, 2), torch.ones(6, 2)
if version == "2.1":
    rows, same = torch.export.dynamic_dim(x, 0), torch.export.dynamic_dim(z, 0)
    sizes = {"constraints": [rows <= 100, same == rows]}
else:
    rows = torch.export.Dim("rows", max=100)
    sizes = {"dynamic_shapes": ({0: rows}, {"z": {0: rows}})}
path = f"torch-{version}.pt2"
torch.export.save(torch.export.export(Model(), (x, {"z": z}), **sizes), path)

# The stack traces name folders of the machine.
with zipfile.ZipFile(path) as archive:
    records = {name: archive.read(name) for name in archive.namelist()}
with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
    for name, data in records.items():
        is_graph = data.startswith(b'{"graph_module"')
        folders = rb'(?<=File \\")[^"]*?/(?=site-packages/|make_export)'
        archive.writestr(name, re.sub(folders, b"", data) if is_graph else data)
