"""The benchmark's PyTorch models, with seeded random weights, and their inputs."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from bench.workloads import Workload


@dataclass
class Network:
    module: nn.Module
    inputs: dict[str, Tensor]
    # For each input, its shape with the sizes that may vary given by name.
    named_shapes: list[str]


class TextModel(nn.Module):
    """Gives a Hugging Face model positional inputs and its first output alone."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, mask: Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=mask, use_cache=False)[0]


class DecodingStep(nn.Module):
    """One new token against a cache. Returns the logits and that token's keys and values."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, input_ids: Tensor, mask: Tensor, keys: Tensor, values: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        from transformers import DynamicCache

        cache = DynamicCache()
        for layer, pair in enumerate(zip(keys.unbind(), values.unbind(), strict=True)):
            cache.update(*pair, layer)
        logits = self.model(input_ids=input_ids, attention_mask=mask, past_key_values=cache)[0]
        new_keys = torch.stack([layer.keys[:, :, -1] for layer in cache.layers])
        new_values = torch.stack([layer.values[:, :, -1] for layer in cache.layers])
        return logits, new_keys, new_values


@torch.no_grad()
def enliven_batch_norms(model: nn.Module, images: Tensor) -> None:
    """Gives fresh batch norms, which are identities or zero, what training would leave in them."""
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            # The norm that ends a residual branch starts at zero, and stays the smallest.
            norm.weight.clamp_(min=0.2).mul_(torch.rand_like(norm.weight) + 0.5)
            norm.bias.normal_(std=0.2)
            norm.momentum = 1.0
    model.train()(images)
    model.eval()


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(128, 256, num_layers=2, bidirectional=True, batch_first=True)

    def forward(self, frames: Tensor) -> Any:
        return self.lstm(frames)[0]


class FirstOutput(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, features: Tensor) -> Any:
        return self.model(features)[0]


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128)) -> None:
        super().__init__()
        self.down = nn.ModuleList(self._block(*pair) for pair in pairwise((3, *widths)))
        rising = list(pairwise(reversed(widths)))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, stride=2) for pair in rising)
        self.up = nn.ModuleList(self._block(*pair) for pair in rising)
        self.head = nn.Conv2d(widths[0], 2, 1)

    @staticmethod
    def _block(given: int, width: int) -> nn.Module:
        layers: list[nn.Module] = []
        for channels in (given, width):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Any:
        skipped: list[Tensor] = []
        for block in self.down:
            x = block(nn.functional.max_pool2d(x, 2) if skipped else x)
            skipped.append(x)
        for enlarge, block, skip in zip(self.enlarge, self.up, skipped[-2::-1], strict=True):
            x = block(torch.cat([skip, enlarge(x)], 1))
        return self.head(x)


TIMM_NAMES = {
    "resnet50": "resnet50",
    "mobilenet-v3": "mobilenetv3_large_100",
    "efficientnet-b0": "efficientnet_b0",
    "densenet121": "densenet121",
    "convnext-t": "convnext_tiny",
    "vit-base": "vit_base_patch16_224",
    "swin-t": "swin_tiny_patch4_window7_224",
}


def _image_network(workload: Workload) -> Network:
    import timm

    side, shape = workload.extent, "batch,3,height,width"
    model: nn.Module
    if workload.model == "unet":
        model = UNet()
    elif workload.model in ("vit-base", "swin-t"):
        model = timm.create_model(TIMM_NAMES[workload.model], img_size=side)
        shape = f"batch,3,{side},{side}"
    else:
        # ConvNeXt would start with blocks that add next to nothing.
        scales = {"ls_init_value": 0.5} if workload.model == "convnext-t" else {}
        model = timm.create_model(TIMM_NAMES[workload.model], **scales)
    if any(isinstance(module, nn.BatchNorm2d) for module in model.modules()):
        enliven_batch_norms(model, torch.randn(2, 3, side, side))
    return Network(model, {"images": torch.randn(workload.batch, 3, side, side)}, [shape])


def _lstm(workload: Workload) -> Network:
    frames = torch.randn(workload.batch, workload.extent, 128)
    return Network(Recurrent(), {"frames": frames}, ["batch,steps,128"])


def _whisper_encoder(workload: Workload) -> Network:
    import transformers as hf

    # The default configuration is that of Whisper-tiny.
    config = hf.WhisperConfig(max_source_positions=workload.extent // 2)
    features = torch.randn(workload.batch, config.num_mel_bins, workload.extent)
    shape = f"batch,{config.num_mel_bins},{workload.extent}"
    return Network(FirstOutput(hf.WhisperModel(config).encoder), {"features": features}, [shape])


def _text_network(workload: Workload) -> Network:
    import transformers as hf

    if workload.model == "gpt2":
        model = hf.GPT2LMHeadModel(hf.GPT2Config())
    elif workload.model == "gpt2-two-layers":
        model = hf.GPT2Model(hf.GPT2Config(n_layer=2))
    elif workload.model == "minilm":
        config = hf.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
        model = hf.BertModel(config, add_pooling_layer=False)
    else:
        model = hf.BertModel(hf.BertConfig(), add_pooling_layer=False)
    ids = torch.randint(model.config.vocab_size, (workload.batch, workload.extent))
    inputs = {"input_ids": ids, "mask": torch.ones_like(ids)}
    return Network(TextModel(model), inputs, ["batch,seq", "batch,seq"])


def _llama_step(workload: Workload) -> Network:
    """A Llama of 135 million parameters, with `extent` tokens in its cache."""
    import transformers as hf

    layers, heads, head_size = 30, 3, 64
    config = hf.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=layers,
        num_attention_heads=9,
        num_key_value_heads=heads,
        tie_word_embeddings=True,
    )
    batch, past = workload.batch, workload.extent
    inputs = {
        "input_ids": torch.randint(config.vocab_size, (batch, 1)),
        "mask": torch.ones(batch, past + 1, dtype=torch.int64),
        "keys": torch.randn(layers, batch, heads, past, head_size),
        "values": torch.randn(layers, batch, heads, past, head_size),
    }
    cached = f"{layers},batch,{heads},past,{head_size}"
    shapes = ["batch,1", "batch,total", cached, cached]
    return Network(DecodingStep(hf.LlamaForCausalLM(config)), inputs, shapes)


def build(workload: Workload) -> Network:
    torch.manual_seed(0)
    builders = {"llama-step": _llama_step, "lstm": _lstm, "whisper-encoder": _whisper_encoder}
    usual = _image_network if workload.takes_images else _text_network
    network = builders.get(workload.model, usual)(workload)
    # Fresh biases are all zero, which a runtime could exploit.
    for parameter in network.module.parameters():
        if parameter.dim() == 1:
            parameter.data.add_(torch.randn_like(parameter), alpha=0.02)
    network.module.eval()
    return network
