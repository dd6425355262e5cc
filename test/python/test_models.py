"""Small versions of whole models, with random weights, against PyTorch."""

import pytest
import timm
import torch
import transformers as hf
from oracle import check

from bench.networks import TextModel, enliven_batch_norms

# No size is a multiple of a tile.
VOCABULARY = 203
SMALL = {
    "vocab_size": VOCABULARY,
    "hidden_size": 60,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "intermediate_size": 100,
    "max_position_embeddings": 70,
}


def masked_lm(config, attention="sdpa"):
    model = hf.AutoModelForMaskedLM.from_config(config, attn_implementation=attention)
    # Fresh biases are zero and fresh attention is uniform, which would hide mistakes in both.
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
    return TextModel(model)


def padded_batch(config, *lengths):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    ids = torch.randint(3, VOCABULARY, mask.shape)
    return ids.where(mask, config.pad_token_id), mask.long()


def resnet(block):
    model = timm.models.ResNet(block, (2, 1, 1, 1), channels=(12, 20, 32, 44), num_classes=37)
    enliven_batch_norms(model, torch.randn(8, 3, 64, 64))
    return model


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("config_type", [hf.BertConfig, hf.RobertaConfig])
def test_masked_lm_on_padded_batches(config_type, attention):
    config = config_type(**SMALL)
    others = [padded_batch(config, 1, 19, 18), padded_batch(config, 19, 19, 19)]
    check(masked_lm(config, attention), *padded_batch(config, 19, 7, 12), also=others)


def test_one_bert_artifact_takes_any_batch_and_length():
    config = hf.BertConfig(**SMALL)
    others = [padded_batch(config, *lengths) for lengths in [(1,), (70,), (33, 2, 9, 30, 5)]]
    check(masked_lm(config), *padded_batch(config, 11, 6), shapes=["batch,seq"] * 2, also=others)


@pytest.mark.parametrize("block", [timm.models.resnet.BasicBlock, timm.models.resnet.Bottleneck])
def test_resnet(block):
    check(resnet(block), torch.randn(2, 3, 61, 75))


def test_one_resnet_artifact_takes_any_batch_and_image_size():
    others = [(torch.randn(1, 3, 17, 90),), (torch.randn(3, 3, 47, 32),)]
    model = resnet(timm.models.resnet.Bottleneck)
    check(model, torch.randn(2, 3, 64, 64), shapes=["batch,3,height,width"], also=others)


def test_bert_in_fp16():
    config = hf.BertConfig(**SMALL)
    check(masked_lm(config), *padded_batch(config, 19, 7, 12), precision="fp16")


def test_resnet_in_fp16():
    check(resnet(timm.models.resnet.Bottleneck), torch.randn(2, 3, 61, 75), precision="fp16")
