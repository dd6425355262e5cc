"""A Llama that keeps its keys and values in its buffers, written for `torch.jit.script`.

Its parameters have the names that `transformers` gives them.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Shape:
    """The defaults are those of SmolLM2-135M."""

    vocabulary: int = 49152
    width: int = 576
    inner: int = 1536
    layers: int = 30
    heads: int = 9
    key_heads: int = 3
    rope_base: float = 100_000.0
    epsilon: float = 1e-5
    positions: int = 2048

    @property
    def depth(self) -> int:
        return self.width // self.heads


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


class Attention(nn.Module):
    keys: Tensor
    values: Tensor

    def __init__(self, shape: Shape, cache: torch.dtype) -> None:
        super().__init__()
        self.depth = shape.depth
        self.q_proj = nn.Linear(shape.width, shape.width, bias=False)
        self.k_proj = nn.Linear(shape.width, shape.key_heads * shape.depth, bias=False)
        self.v_proj = nn.Linear(shape.width, shape.key_heads * shape.depth, bias=False)
        self.o_proj = nn.Linear(shape.width, shape.width, bias=False)
        for name in ("keys", "values"):
            empty = torch.zeros(shape.key_heads, shape.positions, shape.depth, dtype=cache)
            self.register_buffer(name, empty, persistent=False)

    def by_head(self, x: Tensor) -> Tensor:
        return torch.unflatten(x, 1, (-1, self.depth)).transpose(0, 1)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, visible: Tensor) -> Tensor:
        count, end = visible.shape
        queries = rotate(self.by_head(self.q_proj(x)), cos, sin)
        self.keys.narrow(1, end - count, count).copy_(
            rotate(self.by_head(self.k_proj(x)), cos, sin)
        )
        self.values.narrow(1, end - count, count).copy_(self.by_head(self.v_proj(x)))
        keys, values = self.keys.narrow(1, 0, end).float(), self.values.narrow(1, 0, end).float()
        mixed = functional.scaled_dot_product_attention(
            queries, keys, values, visible, enable_gqa=True
        )
        result: Tensor = self.o_proj(mixed.transpose(0, 1).flatten(1))
        return result


class FeedForward(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(shape.width, shape.inner, bias=False)
        self.up_proj = nn.Linear(shape.width, shape.inner, bias=False)
        self.down_proj = nn.Linear(shape.inner, shape.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.down_proj(functional.silu(self.gate_proj(x)) * self.up_proj(x))
        return result


class Layer(nn.Module):
    def __init__(self, shape: Shape, cache: torch.dtype) -> None:
        super().__init__()
        self.input_layernorm = nn.RMSNorm(shape.width, shape.epsilon)
        self.self_attn = Attention(shape, cache)
        self.post_attention_layernorm = nn.RMSNorm(shape.width, shape.epsilon)
        self.mlp = FeedForward(shape)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, visible: Tensor) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), cos, sin, visible)
        result: Tensor = x + self.mlp(self.post_attention_layernorm(x))
        return result


class Llama(nn.Module):
    cos: Tensor
    sin: Tensor

    def __init__(self, shape: Shape, cache: torch.dtype) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(shape.vocabulary, shape.width)
        self.layers = nn.ModuleList(Layer(shape, cache) for _ in range(shape.layers))
        self.norm = nn.RMSNorm(shape.width, shape.epsilon)
        rates = 1 / shape.rope_base ** (torch.arange(0, shape.depth, 2) / shape.depth)
        angles = torch.outer(torch.arange(shape.positions), rates).repeat(1, 2)
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)

    def forward(self, tokens: Tensor, start: int) -> Tensor:
        """The logits of what follows `tokens`, which come after the first `start` of the cache."""
        count = tokens.size(0)
        assert start >= 0, "the start is negative"
        assert start + count <= self.cos.size(0), "the cache is full"
        cos, sin = self.cos.narrow(0, start, count), self.sin.narrow(0, start, count)
        visible = torch.arange(start + count) <= torch.arange(count)[:, None] + start
        x = self.embed_tokens(tokens)
        for layer in self.layers:
            x = layer(x, cos, sin, visible)
        return functional.linear(self.norm(x[-1]), self.embed_tokens.weight)
