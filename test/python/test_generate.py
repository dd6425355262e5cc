"""The decoder of `examples/generate`."""

import sys
from pathlib import Path

import kiln
import pytest
import torch
from oracle import assert_matches, run_tool
from toy import raises

from examples.generate.llama import Llama, Shape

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
