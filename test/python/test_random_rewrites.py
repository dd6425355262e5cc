"""A random pattern matches itself at other shapes, and none of its mutants wrongly.

The replacement is the pattern, so a wrong match changes a result, and a right one does not.
"""

import random

import kiln
import pytest
import torch
import torch.nn.functional as F
from oracle import compare, compile_program
from test_python_rewrites import Cases, flags_of

STEPS = [
    *["{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} / ({b}.abs() + 1)", "torch.maximum({a}, {b})"],
    *["{a} * 2", "{a} / 2", "{a} + 2", "2 - {a}", "-{a}", "{a}.tanh()", "{a}.sin()"],
    *["{a}.mT", "{a}.flip(-1)", "{a}.flip(-2)", "{a}.roll(1, -1)", "{a} * {b}[..., :1]"],
    *["{a} - {b}.mean(-1, True)", "{a} - {b}.mean(-2, True)", "{a} - {b}.sum((-1, -2), True)"],
    *["{a}.softmax(-1)", "{a}.softmax(-2)", "{a}.cumsum(-1)", "{a}.cumsum(-2)", "{a} @ {b}"],
    *["F.layer_norm({a}, {a}.shape[-1:])", "F.rms_norm({a}, {a}.shape[-1:], eps=0.1)"],
    *["{a}.tril()", "{a}.triu()", "torch.where({a} < {b}, {a}, 2)"],
]


def random_step(rng, index):
    """It uses the step before it, so that no step is dead."""
    operands = [f"v{index + 1}", f"v{rng.randrange(index + 2)}"]
    step = rng.choice(STEPS)
    if "{b}" in step:
        rng.shuffle(operands)
    return step.format(a=operands[0], b=operands[1])


def function_of(steps):
    lines = [f"v{i + 2} = {step}" for i, step in enumerate(steps)]
    scope = {"torch": torch, "F": F}
    exec("\n    ".join(["def f(v0, v1):", *lines, f"return v{len(steps) + 1}.atan2(v0)"]), scope)
    return scope["f"]


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(2, 40))]
)
def test_a_random_pattern(seed):
    rng = random.Random(seed)
    steps = [random_step(rng, i) for i in range(5)]
    pattern = function_of(steps)
    rewrite = kiln.Rewrite(pattern, pattern, tuple(torch.randn(2, 2, 4, 4)), name="random")
    cases = [(pattern, *torch.randn(2, *shape)) for shape in [(3, 3), (3, 2, 5, 5)]]
    for index in [*range(len(steps))] * 4:
        mutant = [*steps[:index], random_step(rng, index), *steps[index + 1 :]]
        cases.append((function_of(mutant), *torch.randn(2, 3, 3)))
    model = Cases(cases)
    compiled = compile_program(model, *model.inputs, flags=flags_of([rewrite]))
    compare(compiled, model, *model.inputs)
    assert compiled.log.count("applied random") >= 2, steps
