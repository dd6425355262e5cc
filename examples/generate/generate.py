"""Answers a question with SmolLM2-135M-Instruct, compiled with its cache of keys and values.

./dev python examples/generate/generate.py "Why is the sky blue?" --precision int8
./dev python examples/generate/generate.py "Tell me a story." --temperature 0.8 --seed 1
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
from sampling import Sampler

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def compile_published(precision: str) -> kiln.Model:
    published = transformers.AutoModel.from_pretrained(MODEL, dtype=torch.float32)
    module = Llama(Shape(), cache=torch.float32 if precision == "original" else torch.float16)
    module.load_state_dict(published.state_dict())
    warnings.simplefilter("ignore")
    script = torch.jit.script(Sampler(module).eval())
    examples = torch.tensor([0]), 0, 1.0, 1, 1.0
    return kiln.compile(script, examples, input=["tokens:count"], precision=precision)


def generate(
    model: kiln.Model, prompt: list[int], most: int, stop: int, **sampling: float
) -> Iterator[int]:
    tokens, start = prompt, 0
    for _ in range(most):
        chosen = int(model(tokens, start, **sampling))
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
    parser.add_argument(
        "--temperature", type=float, default=0.0, help="0 takes the likeliest token"
    )
    parser.add_argument("--top-k", type=int, default=50, help="draws among so many tokens")
    parser.add_argument("--top-p", type=float, default=1.0, help="and among this share of chance")
    parser.add_argument("--seed", type=int, help="makes the draws repeatable")
    options = parser.parse_args()
    if options.top_k < 1 or options.top_p < 0:
        parser.error("--top-k must be at least 1, and --top-p at least 0")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    chat = [{"role": "user", "content": options.question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    room = Shape().positions - len(prompt)
    if room <= 0:
        sys.exit(f"error: the question takes {len(prompt)} tokens, which fill the cache")
    model = compile_published(options.precision)
    if options.seed is not None:
        model.manual_seed(options.seed)
    sampling = {name: getattr(options, name) for name in ("temperature", "top_k", "top_p")}

    began = time.perf_counter()
    answer = list(
        generate(model, prompt, min(options.tokens, room), tokenizer.eos_token_id, **sampling)
    )
    seconds = time.perf_counter() - began
    print(tokenizer.decode(answer))
    print(f"{len(answer)} tokens in {seconds:.2f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
