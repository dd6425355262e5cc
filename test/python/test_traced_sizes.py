"""In a trace, sizes are 0-dim tensors, and code may do any arithmetic on them."""

import json
import random

import pytest
import torch
import torch.nn.functional as F
from oracle import Case, check_all, compile_program, record, run_tool

# Every value is exact in f32, so the trace's arithmetic and Python's agree.
STEPS = ["{} + w", "{} - 3", "h - {}", "{} * 2", "{} * 0.5", "{} / 4", "{} // 2", "{} % 4", "-{}"]
STEPS += ["{} // -2.0", "abs({})", "{}.clamp(min=0)", "{}.clamp(max=w)", "{}.float()", "{}.long()"]
STEPS += ["({} / 2).ceil()", "({} / 4).floor()", "torch.max({}, h)", "torch.fmod({}, 3)"]
STEPS += ["torch.div({}, 2, rounding_mode='trunc')", "torch.where({} > 4, h, w)"]


def random_formula(generator):
    formula = "h"
    for step in generator.choices(STEPS, k=generator.randint(1, 5)):
        formula = step.format(f"({formula})")
    return formula


def program_of(formula):
    def program(x):
        value = eval(formula, {"torch": torch, "h": x.size(0), "w": x.size(1)})
        return x * value, F.pad(x, (0, abs(value).long()))

    return program


def pad_to_keep_size(x):
    """TensorFlow's SAME padding for a window of 3 and a stride of 2, as timm traces it."""
    total = torch.clamp(((x.size(1) / 2).ceil() - 1) * 2 + 3 - x.size(1), min=0)
    return F.pad(x, (total // 2, total - total // 2))


@pytest.mark.parametrize("shape", [None, "h,w"])
def test_random_formulas(shape, count=30):
    generator = random.Random(0)
    formulas = [random_formula(generator) for _ in range(count)]
    programs = {formula: program_of(formula) for formula in formulas}
    programs |= {"same": pad_to_keep_size, "root": lambda x: x / x.size(1) ** 0.5}
    x = torch.randn(5, 8)
    others = [(torch.randn(size),) for size in [(1, 3), (14, 7)]] if shape else []
    cases = {
        name: Case(record(program, (x,)), x, shapes=[shape], also=others)
        for name, program in programs.items()
    }
    check_all(cases)


def test_formulas_of_fixed_sizes_give_fixed_sizes():
    compiled = compile_program(pad_to_keep_size, torch.randn(5, 8))
    description = json.loads(run_tool("kiln-run", compiled.path, "--describe").stdout)
    assert description["outputs"][0]["shape"] == [5, 9]
