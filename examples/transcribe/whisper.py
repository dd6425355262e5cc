"""Whisper from samples to tokens, written for `torch.jit.script`.

Its parameters have the names that `transformers` gives them.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

RATE = 16_000


@dataclass(frozen=True)
class Shape:
    """The defaults are those of Whisper-tiny."""

    vocabulary: int = 51865
    bands: int = 80
    width: int = 384
    layers: int = 4
    heads: int = 6
    frames: int = 1500
    positions: int = 448


class Attention(nn.Module):
    """Attends to the keys and values that it has been told to remember."""

    keys: Tensor
    values: Tensor

    def __init__(self, shape: Shape, room: int) -> None:
        super().__init__()
        self.depth = shape.width // shape.heads
        self.q_proj = nn.Linear(shape.width, shape.width)
        self.k_proj = nn.Linear(shape.width, shape.width, bias=False)
        self.v_proj = nn.Linear(shape.width, shape.width)
        self.out_proj = nn.Linear(shape.width, shape.width)
        for name in ("keys", "values"):
            self.register_buffer(name, torch.zeros(shape.heads, room, self.depth), persistent=False)

    def by_head(self, x: Tensor) -> Tensor:
        return torch.unflatten(x, 1, (-1, self.depth)).transpose(0, 1)

    def remember(self, x: Tensor, start: int) -> None:
        self.keys.narrow(1, start, x.size(0)).copy_(self.by_head(self.k_proj(x)))
        self.values.narrow(1, start, x.size(0)).copy_(self.by_head(self.v_proj(x)))

    def forward(self, x: Tensor, end: int) -> Tensor:
        mixed = functional.scaled_dot_product_attention(
            self.by_head(self.q_proj(x)), self.keys.narrow(1, 0, end), self.values.narrow(1, 0, end)
        )
        result: Tensor = self.out_proj(mixed.transpose(0, 1).flatten(1))
        return result


class Layer(nn.Module):
    def __init__(self, shape: Shape, room: int) -> None:
        super().__init__()
        self.self_attn_layer_norm = nn.LayerNorm(shape.width)
        self.self_attn = Attention(shape, room)
        self.final_layer_norm = nn.LayerNorm(shape.width)
        self.fc1 = nn.Linear(shape.width, 4 * shape.width)
        self.fc2 = nn.Linear(4 * shape.width, shape.width)

    def attend(self, x: Tensor, start: int) -> Tensor:
        normal = self.self_attn_layer_norm(x)
        self.self_attn.remember(normal, start)
        result: Tensor = x + self.self_attn(normal, start + x.size(0))
        return result

    def feed_forward(self, x: Tensor) -> Tensor:
        result: Tensor = x + self.fc2(functional.gelu(self.fc1(self.final_layer_norm(x))))
        return result

    def forward(self, x: Tensor, start: int) -> Tensor:
        return self.feed_forward(self.attend(x, start))


class DecoderLayer(Layer):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, shape.positions)
        self.frames = shape.frames
        self.encoder_attn_layer_norm = nn.LayerNorm(shape.width)
        self.encoder_attn = Attention(shape, shape.frames)

    def listen(self, heard: Tensor) -> None:
        self.encoder_attn.remember(heard, 0)

    def forward(self, x: Tensor, start: int) -> Tensor:
        x = self.attend(x, start)
        x = x + self.encoder_attn(self.encoder_attn_layer_norm(x), self.frames)
        return self.feed_forward(x)


class Encoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.conv1 = nn.Conv1d(shape.bands, shape.width, 3, padding=1)
        self.conv2 = nn.Conv1d(shape.width, shape.width, 3, stride=2, padding=1)
        self.embed_positions = nn.Embedding(shape.frames, shape.width)
        self.layers = nn.ModuleList(Layer(shape, shape.frames) for _ in range(shape.layers))
        self.layer_norm = nn.LayerNorm(shape.width)

    def forward(self, bands: Tensor) -> Tensor:
        x = functional.gelu(self.conv2(functional.gelu(self.conv1(bands))))
        x = x.t() + self.embed_positions.weight
        for layer in self.layers:
            x = layer(x, 0)
        result: Tensor = self.layer_norm(x)
        return result


class Decoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(shape.vocabulary, shape.width)
        self.embed_positions = nn.Embedding(shape.positions, shape.width)
        self.layers = nn.ModuleList(DecoderLayer(shape) for _ in range(shape.layers))
        self.layer_norm = nn.LayerNorm(shape.width)

    def forward(self, token: Tensor, position: int) -> Tensor:
        """The logits of what follows one token."""
        x = (self.embed_tokens(token) + self.embed_positions.weight[position])[None]
        for layer in self.layers:
            x = layer(x, position)
        return functional.linear(self.layer_norm(x[0]), self.embed_tokens.weight)


class Whisper(nn.Module):
    window: Tensor
    filters: Tensor
    banned: Tensor

    def __init__(self, shape: Shape, filters: Tensor, banned: Tensor, stop: int) -> None:
        """`banned` has two rows of flags: for the first token that is made, and for later ones."""
        super().__init__()
        self.encoder = Encoder(shape)
        self.decoder = Decoder(shape)
        self.samples, self.positions, self.stop = 320 * shape.frames, shape.positions, stop
        self.register_buffer("window", torch.hann_window(400), persistent=False)
        self.register_buffer("filters", filters, persistent=False)
        self.register_buffer("banned", banned, persistent=False)

    def log_mel(self, samples: Tensor) -> Tensor:
        assert samples.size(0) <= self.samples, "the recording is too long"
        padded = functional.pad(samples, (0, self.samples - samples.size(0)))
        spectrum = torch.stft(padded, 400, 160, window=self.window, return_complex=True)
        levels = (self.filters @ spectrum[:, :-1].abs() ** 2).clamp(min=1e-10).log10()
        return (torch.maximum(levels, levels.max() - 8) + 4) / 4

    def forward(self, samples: Tensor, prompt: Tensor) -> Tensor:
        """The greedy tokens that follow `prompt`, for a recording at `RATE`."""
        heard = self.encoder(self.log_mel(samples))
        for layer in self.decoder.layers:
            layer.listen(heard)  # type: ignore[operator]
        given = prompt.size(0)
        tokens = functional.pad(prompt, (0, self.positions - given))
        count = 1
        while count < self.positions and int(tokens[count - 1]) != self.stop:
            logits = self.decoder(tokens[count - 1], count - 1)
            if count >= given:
                banned = self.banned[min(count - given, 1)]
                tokens[count] = logits.masked_fill(banned, -torch.inf).argmax()
            count += 1
        return tokens[given:count]
