"""The decoder of `examples/generate`."""

import sys
from pathlib import Path

import kiln
import pytest
import torch
from oracle import assert_matches, run_tool
from toy import raises

from examples.generate.llama import Llama, Shape
from examples.generate.sampling import choose

SCRIPT = Path(__file__).parents[2] / "examples/generate/generate.py"


@pytest.mark.parametrize(
    ("precision", "cache"), [("original", torch.float32), ("fp16", torch.float16)]
)
def test_a_small_decoder_keeps_its_cache(precision, cache):
    shape = Shape(vocabulary=50, width=96, inner=64, layers=2, heads=6, key_heads=2, positions=300)
    module = Llama(shape, cache).eval().requires_grad_(False)
    examples = torch.tensor([0]), 0
    fast = kiln.compile(torch.jit.script(module), examples, input=["tokens:n"], precision=precision)
    for start, count in [(0, 9), (9, 1), (10, 280), (290, 1), (291, 2), (4, 1)]:
        tokens = torch.randint(50, (count,))
        assert_matches(fast(tokens, start), module(tokens, start), precision=precision)
    with raises("the cache is full"):
        fast(tokens, 300)


def test_tokens_are_drawn_from_the_likeliest():
    logits = torch.tensor([0.1, 0.4, 0.05, 0.3, 0.15]).log()
    fast = kiln.compile(torch.jit.script(choose), (logits, 1.0, 1, 1.0))
    fast.manual_seed(0)
    for settings, weights in {
        (0.0, 5, 1.0): [0, 1, 0, 0, 0],
        (1.0, 9, 1.0): [0.1, 0.4, 0.05, 0.3, 0.15],
        (0.5, 2, 1.0): [0, 0.16, 0, 0.09, 0],
        (1.0, 5, 0.75): [0, 0.4, 0, 0.3, 0.15],
    }.items():
        counts = torch.stack([fast(logits, *settings) for _ in range(4000)]).bincount(minlength=5)
        assert (counts / 4000).tolist() == pytest.approx(
            [weight / sum(weights) for weight in weights], rel=0.2
        )


@pytest.mark.pretrained
def test_the_greedy_text_is_that_of_transformers():
    import transformers

    name, question = "HuggingFaceTB/SmolLM2-135M-Instruct", "Why is the sky blue?"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    chat = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    made = model.generate(**prompt, max_new_tokens=100, do_sample=False)
    text = tokenizer.decode(made[0, prompt["input_ids"].size(1) :], skip_special_tokens=True)
    assert run_tool(sys.executable, SCRIPT, question).stdout == text + "\n"


@pytest.mark.pretrained
def test_a_seed_repeats_a_sampled_text():
    command = sys.executable, SCRIPT, "Tell me a story.", "--temperature=1", "--tokens=30"
    first, again, other = (run_tool(*command, f"--seed={seed}").stdout for seed in (1, 1, 2))
    assert first == again != other
