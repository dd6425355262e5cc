"""Chooses the next token inside the model, so that a call returns one number."""

from torch import Tensor, nn


def choose(logits: Tensor, temperature: float, top_k: int, top_p: float) -> Tensor:
    """Draws among the `top_k` likeliest tokens, and of those the fewest that make up `top_p`."""
    if temperature <= 0:
        return logits.argmax()
    best, tokens = logits.topk(min(top_k, logits.size(0)))
    chances = (best / temperature).softmax(0)
    chances = chances.masked_fill(chances.cumsum(0) - chances > top_p, 0)
    return tokens[chances.multinomial(1)][0]


class Sampler(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, tokens: Tensor, start: int, temperature: float, top_k: int, top_p: float
    ) -> Tensor:
        return choose(self.model(tokens, start), temperature, top_k, top_p)
