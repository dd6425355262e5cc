"""Answers a question with SmolLM2-135M-Instruct, compiled with its cache of keys and values.

./dev python examples/generate/generate.py "Why is the sky blue?" --precision int8
"""

import argparse
import sys
import time
import warnings
from collections.abc import Iterator

import kiln
import torch
import transformers
from llama import Llama, Shape

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def compile_published(precision: str) -> kiln.Model:
    published = transformers.AutoModel.from_pretrained(MODEL, dtype=torch.float32)
    module = Llama(Shape(), cache=torch.float32 if precision == "original" else torch.float16)
    module.load_state_dict(published.state_dict())
    warnings.simplefilter("ignore")
    script = torch.jit.script(module.eval())
    return kiln.compile(script, (torch.tensor([0]), 0), input=["tokens:count"], precision=precision)


def greedy(model: kiln.Model, prompt: list[int], most: int, stop: int) -> Iterator[int]:
    tokens, start = prompt, 0
    for _ in range(most):
        chosen = int(model(tokens, start).argmax())
        if chosen == stop:
            return
        yield chosen
        tokens, start = [chosen], start + len(tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="Why is the sky blue?")
    parser.add_argument(
        "--precision", default="original", choices=["original", "fp16", "bf16", "int8", "int4"]
    )
    parser.add_argument("--tokens", type=int, default=100, help="the most to make")
    options = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    chat = [{"role": "user", "content": options.question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    room = Shape().positions - len(prompt)
    if room <= 0:
        sys.exit(f"error: the question takes {len(prompt)} tokens, which fill the cache")
    model = compile_published(options.precision)

    began = time.perf_counter()
    answer = list(greedy(model, prompt, min(options.tokens, room), tokenizer.eos_token_id))
    seconds = time.perf_counter() - began
    print(tokenizer.decode(answer))
    print(f"{len(answer)} tokens in {seconds:.2f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
