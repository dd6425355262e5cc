"""Every promoting operator against eager PyTorch, over all pairs of dtypes and operand kinds.

The usual run takes a seeded sample. `--exhaustive` takes every combination.
"""

import importlib.util
import itertools
import random
import re
import tempfile
from pathlib import Path

import pytest
import torch
from oracle import DTYPE_NAMES, assert_matches, compile_program, input_flags, record, run_tool

OPERATORS = """
    A + B; A - B; A * B; A / B; A // B; A % B; A ** B; torch.fmod(A, B); torch.rsub(A, B)
    torch.add(A, B, alpha=2); torch.sub(A, B, alpha=2); torch.add(A, B, alpha=0.5)
    torch.div(A, B, rounding_mode='trunc'); torch.div(A, B, rounding_mode='floor')
    torch.true_divide(A, B); torch.atan2(A, B); torch.hypot(A, B); torch.copysign(A, B)
    torch.xlogy(A, B); torch.maximum(A, B); torch.minimum(A, B); torch.fmax(A, B); torch.fmin(A, B)
    A == B; A != B; A < B; A <= B; A > B; A >= B; A & B; A | B; A ^ B; A << B; A >> B
    torch.logical_and(A, B); torch.logical_or(A, B); torch.logical_xor(A, B)
    torch.where(mask, A, B); torch.clamp(A, min=B); torch.clamp(A, max=B); torch.clamp(A, B, B)
    A.masked_fill(mask, B); torch.cat([A, B]); torch.stack([A, B])
    torch.addcmul(A, B, B); torch.addcdiv(A, A, B)
    A.clone().add_(B); A.clone().sub_(B); A.clone().mul_(B); A.clone().div_(B); A.clone().pow_(B)
    A.clone().floor_divide_(B); A.clone().remainder_(B); A.clone().fmod_(B); A.clone().lt_(B)
    A.clone().bitwise_and_(B); A.clone().clamp_(min=B); A.clone().copy_(B); A.clone().fill_(B)
"""
TEMPLATES = [template.strip() for template in re.split("[;\n]", OPERATORS) if template.strip()]
# Expressions to a program: for types alone, and for values.
TYPE_BATCH, VALUE_BATCH = 4000, 300


def sample_values(dtype):
    """Exact in every dtype and never zero, so that no rounding or division blurs a result."""
    if dtype == torch.bool:
        return torch.tensor([True, True, True])
    if dtype.is_floating_point:
        return torch.tensor([2.5, -1.5, 4.0], dtype=dtype)
    return torch.tensor([3, 5, 2] if dtype == torch.uint8 else [3, -5, 2], dtype=dtype)


INPUTS = {"mask": torch.tensor([True, False, True])}
for _dtype, _name in DTYPE_NAMES.items():
    INPUTS[f"vector_{_name}"] = sample_values(_dtype)
    INPUTS[f"zero_dim_{_name}"] = sample_values(_dtype)[0].clone()
INPUTS["vector_bool"][1] = False
TENSORS = list(INPUTS)[1:]
OPERANDS = [*TENSORS, "True", "2", "1.5"]


def define(expressions):
    """A function of INPUTS that returns every expression. TorchScript reads it from its file."""
    path = Path(tempfile.mkdtemp()) / "promoting.py"
    results = "".join(f"        {expression},\n" for expression in expressions)
    path.write_text(f"import torch\ndef program({', '.join(INPUTS)}):\n    return (\n{results})\n")
    spec = importlib.util.spec_from_file_location("promoting", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.program


def outcome(expression):
    """Eager PyTorch's result, or the error with which it refuses."""
    try:
        return eval(expression, {"torch": torch}, INPUTS)
    except Exception as error:
        return error


def expressions(config, sample_size):
    combinations = [
        re.sub(r"\b[AB]\b", lambda letter, a=a, b=b: a if letter[0] == "A" else b, template)
        for template, a, b in itertools.product(TEMPLATES, OPERANDS, OPERANDS)
        if a in TENSORS or ("A." not in template and (b in TENSORS or "torch." in template))
    ]
    if config.getoption("--exhaustive"):
        return combinations
    return random.Random(sample_size).sample(combinations, sample_size)


def names_in(expression):
    return sorted(set(re.findall(r"\w+", expression)) & set(INPUTS))


def recorded(expression, script):
    """The expression alone as TorchScript, or None where TorchScript has no overload for it."""
    names = names_in(expression)
    try:
        if script:
            source = f"def program({', '.join(names)}):\n    return {expression}\n"
            return torch.jit.CompilationUnit(source).program
        program = eval(f"lambda {', '.join(names)}: {expression}", {"torch": torch})
        return record(program, [INPUTS[name] for name in names])
    except RuntimeError:
        return None


def can_be_recorded(expression, script):
    """TorchScript lacks some overloads on Python scalars, and reads others unlike eager PyTorch."""
    if not re.search(r"\b(True|2|1\.5)\b", expression.split("alpha")[0]):
        return True
    if not script:
        return bool(names_in(expression) and recorded(expression, script))
    try:
        result = recorded(expression, script)(*(INPUTS[name] for name in names_in(expression)))
        assert_matches(result, outcome(expression))
    except (AssertionError, RuntimeError, TypeError):
        return False
    return torch.is_tensor(result)


def accepted(candidates, script):
    valid = [text for text in candidates if torch.is_tensor(outcome(text))]
    return [text for text in valid if can_be_recorded(text, script)]


def batches(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def imported(batch, script):
    folder = Path(tempfile.mkdtemp())
    inputs = tuple(INPUTS.values())
    record(define(batch), inputs, script).save(str(folder / "model.pt"))
    run_tool("kiln-import", folder / "model.pt", *input_flags(inputs), "-o", folder / "model.mlir")
    return folder / "model.mlir"


@pytest.mark.parametrize("script", [False, True], ids=["traced", "scripted"])
def test_result_dtypes(script, pytestconfig):
    wrong = []
    for batch in batches(accepted(expressions(pytestconfig, 3000), script), TYPE_BATCH):
        passes = ["--kiln-infer-types", "--kiln-promote-scalars", "--kiln-functionalize"]
        text = run_tool("kiln-opt", imported(batch, script), *passes).stdout
        assert not re.search(r'"aten::\w+\.\w*Scalar', text)
        dtypes = re.findall(r"\], (\w+)>", re.search(r"\n +return .*", text)[0])
        for expression, got in zip(batch, dtypes, strict=True):
            if got != DTYPE_NAMES[outcome(expression).dtype]:
                wrong.append(f"{expression}: {got}, not {outcome(expression).dtype}")
    assert not wrong, f"{len(wrong)} are wrong:\n" + "\n".join(wrong)


@pytest.mark.parametrize("script", [False, True], ids=["traced", "scripted"])
def test_values(script, pytestconfig):
    wrong = []
    for batch in batches(accepted(expressions(pytestconfig, 250), script), VALUE_BATCH):
        compiled = compile_program(define(batch), *INPUTS.values(), script=script)
        for expression, got in zip(batch, compiled(*INPUTS.values()), strict=True):
            try:
                assert_matches(got, outcome(expression), name=expression)
            except AssertionError:
                wrong.append(f"{expression}: {got!r}, not {outcome(expression)!r}")
    assert not wrong, f"{len(wrong)} are wrong:\n" + "\n".join(wrong)


def is_type_error(expression):
    """Whether PyTorch refuses the dtypes. TorchScript turns `True` into 1, which may pass."""
    error = outcome(expression)
    is_about_types = isinstance(error, RuntimeError) and "ZeroDivision" not in str(error)
    return is_about_types and "True" not in expression


def test_what_pytorch_rejects_is_rejected(pytestconfig):
    """Each expression is a method of its own, which must be one that always fails."""
    texts = [text for text in expressions(pytestconfig, 1500) if is_type_error(text)]
    texts = [text for text in texts if recorded(text, script=True)]
    wrong = []
    for batch in batches(texts, 500):
        module, flags = torch.jit.script(type("Methods", (torch.nn.Module,), {})()), []
        for i, text in enumerate(batch):
            module.define(f"def m{i}({', '.join(['self', *names_in(text)])}):\n    return {text}\n")
            flags += [f"--method=m{i}", *input_flags([INPUTS[name] for name in names_in(text)])]
        folder = Path(tempfile.mkdtemp())
        module.save(str(folder / "model.pt"))
        run_tool("kiln-import", folder / "model.pt", *flags, "-o", folder / "model.mlir")
        errors = run_tool("kiln-opt", folder / "model.mlir", "--kiln-infer-types", status=1).stderr
        assert "no support" not in errors
        failing = set(re.findall(r"method 'm(\d+)' always fails", errors))
        wrong += [
            f"{text}: {outcome(text)}" for i, text in enumerate(batch) if str(i) not in failing
        ]
    assert texts
    assert not wrong, f"{len(wrong)} are accepted:\n" + "\n".join(wrong)
