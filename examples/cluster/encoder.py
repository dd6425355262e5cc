"""A sentence encoder with named sizes, and sentences for it."""

import itertools
import random
import warnings
from pathlib import Path

import kiln
import torch
import transformers
from torch import Tensor, nn

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PAD = {"input_ids": 0, "mask": 0}

_WHO = ["cook", "baker", "sailor", "judge", "farmer", "doctor", "poet", "driver", "singer", "nurse"]
_DID = ["found", "sold", "fixed", "took", "washed", "lost", "drew", "weighed", "bought", "hid"]
_WHAT = ["bowl", "coat", "ladder", "basket", "lamp", "wheel", "letter", "saddle", "kettle", "drum"]
_WHEN = ["", " today", " at dawn", " last week", " in the rain", " before lunch", " long ago"]
_WHEN += [" after the market closed", " on the way home", " while the village slept"]


class Encoder(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.bert = transformers.AutoModel.from_pretrained(name)

    def forward(self, input_ids: Tensor, mask: Tensor) -> dict[str, Tensor]:
        states = self.bert(input_ids=input_ids, attention_mask=mask, use_cache=False)[0]
        total = (states * mask.unsqueeze(-1)).sum(dim=1)
        return {"embedding": nn.functional.normalize(total, dim=-1)}


def compile_encoder(name: str, artifact: Path) -> Encoder:
    warnings.simplefilter("ignore", torch.jit.TracerWarning)  # type: ignore[attr-defined]
    encoder, ids = Encoder(name).eval().requires_grad_(False), torch.ones(2, 8, dtype=torch.int64)
    sizes = ["input_ids:batch,seq", "mask:batch,seq"]
    kiln.compile(encoder, (ids, ids.clone()), input=sizes, dim={"seq": (1, 512)}).save(artifact)
    return encoder


def tokenized_sentences(name: str, count: int) -> list[dict[str, list[int]]]:
    """There are 10,000 different ones."""
    parts = list(itertools.product(_WHO, _DID, _WHAT, _WHEN))
    random.Random(0).shuffle(parts)
    chosen = itertools.islice(itertools.cycle(parts), count)
    sentences = [f"The {who} {did} a {what}{when}." for who, did, what, when in chosen]
    tokens = transformers.AutoTokenizer.from_pretrained(name)(sentences)["input_ids"]
    return [{"input_ids": ids, "mask": [1] * len(ids)} for ids in tokens]
