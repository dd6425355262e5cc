"""Writes what kiln-test-serve takes into the folder given: a compiled encoder, and its cases."""

import sys
import warnings
from pathlib import Path

import kiln
import torch
from safetensors.torch import save_file
from torch import nn

SIZES = [(1, 1), (1, 7), (2, 16), (3, 5), (1, 40), (4, 23), (5, 2), (2, 33)]


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(100, 64)
        self.layer = nn.TransformerEncoderLayer(64, 4, 128, activation="gelu", batch_first=True)

    def forward(self, ids, padding):
        return self.layer(self.embed(ids), src_key_padding_mask=padding)


def inputs_of(batch, length):
    padding = torch.arange(length) > torch.randint(length, (batch, 1))
    return {"ids": torch.randint(100, (batch, length)), "padding": padding}


warnings.simplefilter("ignore")
torch.manual_seed(0)
folder, model = Path(sys.argv[1]), Encoder().eval()
named = ["ids:batch,length", "padding:batch,length"]
kiln.compile(model, inputs_of(2, 9), input=named).save(folder / "encoder.kiln")
tensors = {f"weights.{name}": tensor for name, tensor in model.state_dict().items()}
for number, size in enumerate(SIZES):
    inputs = inputs_of(*size)
    case = inputs | {"expected": model(**inputs).detach().contiguous()}
    tensors |= {f"{number}.{name}": tensor for name, tensor in case.items()}
save_file(tensors, folder / "cases.safetensors")
