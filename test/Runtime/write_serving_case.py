"""FOLDER [BATCHxTOKENS...]: writes what kiln-test-serve takes, a compiled encoder and its cases.

The encoder is one small layer or, given sizes, BERT-base with random weights.
"""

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


class Bert(nn.Module):
    def __init__(self):
        import transformers

        super().__init__()
        self.bert = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)

    def forward(self, ids, padding):
        return self.bert(input_ids=ids, attention_mask=(~padding).long(), use_cache=False)[0]


warnings.simplefilter("ignore")
torch.manual_seed(0)
folder, bert_sizes = Path(sys.argv[1]), [map(int, size.split("x")) for size in sys.argv[2:]]
folder.mkdir(parents=True, exist_ok=True)
model = (Bert() if bert_sizes else Encoder()).eval()
named = ["ids:batch,length", "padding:batch,length"]
kiln.compile(model, inputs_of(2, 9), input=named, check_inputs=[]).save(folder / "encoder.kiln")
weights = {} if bert_sizes else model.state_dict()
tensors = {f"weights.{name}": tensor for name, tensor in weights.items()}
for number, size in enumerate(bert_sizes or SIZES):
    inputs = inputs_of(*size)
    with torch.no_grad():
        case = inputs | {"expected": model(**inputs).contiguous()}
    tensors |= {f"{number}.{name}": tensor for name, tensor in case.items()}
save_file(tensors, folder / "cases.safetensors")
