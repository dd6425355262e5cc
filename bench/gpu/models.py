"""BERT-base, ResNet-50 and a decoder in plain PyTorch, with weights and inputs from a seed."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, relu, scaled_dot_product_attention, silu

Inputs = dict[str, Tensor]
VOCABULARY = 30522


class EncoderLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.first_norm, self.second_norm = (nn.LayerNorm(width, 1e-12) for _ in range(2))

    def forward(self, x: Tensor, mask: Tensor) -> Any:
        query, key, value = (
            project(x).unflatten(-1, (-1, 64)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        attended = scaled_dot_product_attention(query, key, value, mask)
        x = self.first_norm(x + self.mix(attended.transpose(1, 2).flatten(2)))
        return self.second_norm(x + self.down(gelu(self.up(x))))


class Bert(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(VOCABULARY, width), nn.Embedding(512, width)
        self.norm = nn.LayerNorm(width, 1e-12)
        self.layers = nn.ModuleList(EncoderLayer(width) for _ in range(layers))

    def forward(self, ids: Tensor, mask: Tensor) -> Any:
        x = self.norm(self.words(ids) + self.positions.weight[: ids.size(1)])
        for layer in self.layers:
            x = layer(x, mask[:, None, None])
        return x


def convolution(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Module:
    layer, norm = (
        nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False),
        nn.BatchNorm2d(outputs),
    )
    # This keeps the activations of a deep, untrained network within the range of fp16.
    nn.init.kaiming_normal_(layer.weight)
    nn.init.uniform_(norm.weight, 0.4, 0.9)
    nn.init.normal_(norm.bias, std=0.1)
    return nn.Sequential(layer, norm)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.narrow, self.middle = (
            convolution(inputs, width, 1),
            convolution(width, width, 3, stride),
        )
        self.widen = convolution(width, 4 * width, 1)
        fits = inputs == 4 * width and stride == 1
        self.shortcut = nn.Identity() if fits else convolution(inputs, 4 * width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return relu(self.shortcut(x) + self.widen(relu(self.middle(relu(self.narrow(x))))))


def resnet(width: int, depths: tuple[int, ...]) -> nn.Module:
    layers = [convolution(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    channels = width
    for stage, depth in enumerate(depths):
        for block in range(depth):
            layers.append(Bottleneck(channels, width << stage, 2 if stage and not block else 1))
            channels = 4 * width << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


class DecoderLayer(nn.Module):
    """Llama's, for one new token. Three heads share each head of the cache."""

    def __init__(self, heads: int, past: int) -> None:
        super().__init__()
        width = 64 * heads
        self.query, self.mix = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(width, width // 3, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(width, width * 8 // 3, bias=False) for _ in range(2))
        self.down = nn.Linear(width * 8 // 3, width, bias=False)
        self.first_norm, self.second_norm = (nn.RMSNorm(width, 1e-5) for _ in range(2))
        # As parameters, the bundle can leave them out.
        self.keys, self.values = (
            nn.Parameter(torch.randn(1, heads // 3, past, 64)) for _ in range(2)
        )

    def forward(self, x: Tensor, angles: Tensor) -> Any:
        def rotated(heads: Tensor) -> Tensor:
            low, high = heads.chunk(2, -1)
            return heads * angles.cos() + torch.cat([-high, low], -1) * angles.sin()

        normed = self.first_norm(x)
        query, key, value = (
            project(normed).unflatten(-1, (-1, 64)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        key, value = torch.cat([self.keys, rotated(key)], 2), torch.cat([self.values, value], 2)
        attended = scaled_dot_product_attention(rotated(query), key, value, enable_gqa=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        normed = self.second_norm(x)
        return x + self.down(silu(self.gate(normed)) * self.up(normed))


class Decoder(nn.Module):
    def __init__(self, heads: int, layers: int, past: int) -> None:
        super().__init__()
        self.words, self.norm = nn.Embedding(VOCABULARY, 64 * heads), nn.RMSNorm(64 * heads, 1e-5)
        self.layers = nn.ModuleList(DecoderLayer(heads, past) for _ in range(layers))

    def forward(self, ids: Tensor, angles: Tensor) -> Any:
        x = self.words(ids)
        for layer in self.layers:
            x = layer(x, angles)
        return self.norm(x) @ self.words.weight.T


def text(batch: int, length: int) -> Inputs:
    return {
        "ids": torch.randint(VOCABULARY, (batch, length)),
        "mask": torch.arange(length) < length - 3 * torch.arange(1, batch + 1)[:, None],
    }


def token() -> Inputs:
    return {"ids": torch.randint(VOCABULARY, (1, 1)), "angles": torch.randn(32).repeat(2)}


def images(batch: int, side: int) -> Inputs:
    return {"input": torch.randn(batch, 3, side, side)}


MODELS: dict[str, Callable[[], tuple[nn.Module, Inputs]]] = {
    "bert-base": lambda: (Bert(768, 12), text(1, 128)),
    "bert-8x512": lambda: (Bert(768, 12), text(8, 512)),
    "resnet50": lambda: (resnet(64, (3, 4, 6, 3)), images(1, 224)),
    "resnet50-32": lambda: (resnet(64, (3, 4, 6, 3)), images(32, 224)),
    "decoder": lambda: (Decoder(9, 30, 1023), token()),
    "bert-tiny": lambda: (Bert(64, 1), text(1, 12)),
    "resnet-tiny": lambda: (resnet(8, (1, 1)), images(1, 24)),
    "decoder-tiny": lambda: (Decoder(3, 1, 9), token()),
}


def build(name: str, seed: int) -> tuple[nn.Module, Inputs]:
    torch.manual_seed(seed)
    module, inputs = MODELS[name]()
    return module.eval(), inputs
