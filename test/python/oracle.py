"""Compiles PyTorch programs with Kiln and compares the results with eager PyTorch.

    check(lambda x: x.relu(), torch.randn(3))
    check(module, x, shapes=["batch,8"], also=[(bigger_x,)], precision="fp16")
    refuses("no support for", torch.fft.rfft, torch.randn(8))

Many small cases share one compile, and a failure still names its case:

    check_all({"neg": Case(torch.neg, x), "loop": Case(loop, x, y, script=True)})
    test_unary = as_tests({...})  # the same, as one pytest test per case
"""

import functools
import importlib.util
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_map_only

DTYPE_NAMES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
# Both rtol and atol. Other dtypes must be exact.
TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 2e-2}
# Bounds on `scaled_error`.
MIXED_TOLERANCES = {"fp16": 5e-3, "bf16": 3e-2, "int8": 3e-2, "int4": 0.15}


def leaves(value, path=""):
    """The tensors in a nested value, depth first, by path. A Python scalar is a 0-dim tensor."""
    if value is None:
        return {}
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {p: t for key, item in items for p, t in leaves(item, f"{path}[{key!r}]").items()}
    return {path: torch.as_tensor(value, dtype=torch.float64 if type(value) is float else None)}


def scaled_error(actual, expected):
    """The largest absolute difference over the largest finite magnitude of `expected`."""
    actual, expected = actual.double(), expected.double()
    differs = ~torch.isclose(actual, expected, rtol=0, atol=0, equal_nan=True)
    if not differs.any():
        return 0.0
    worst = (actual - expected)[differs].abs().max()
    scale = expected.nan_to_num(nan=0, posinf=0, neginf=0).abs().max()
    return (worst / scale).nan_to_num(nan=torch.inf, posinf=torch.inf).item()


def assert_matches(actual, expected, *, precision="original", tolerance=None, name="result"):
    """Asserts that two nested values agree in structure, dtypes, shapes and values."""
    actual, expected = leaves(actual, name), leaves(expected, name)
    assert list(actual) == list(expected), f"got {list(actual)}, expected {list(expected)}"
    for path, want in expected.items():
        got = actual[path]
        assert got.dtype == want.dtype, f"{path} is {got.dtype}, expected {want.dtype}"
        assert got.shape == want.shape, f"{path} has {got.shape}, expected {want.shape}"
        if want.is_floating_point() and precision != "original":
            bound = MIXED_TOLERANCES[precision] if tolerance is None else tolerance
            error = scaled_error(got, want)
            assert error <= bound, f"{path} has error {error:.3g}, more than {bound:.3g}"
            continue
        bound = 0
        if want.is_floating_point():
            bound = TOLERANCES[want.dtype] if tolerance is None else tolerance
        torch.testing.assert_close(
            got, want, rtol=bound, atol=bound, equal_nan=True, msg=f"{path}: {{}}".format
        )


def run_tool(*command, status=0):
    """Runs a command, asserts its exit status, and returns the finished process."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=900)
    assert done.returncode == status, (
        f"exit status {done.returncode}, expected {status}: {shlex.join(words)}\n{done.stderr}"
    )
    return done


def _copy(inputs):
    """Programs may write to their inputs, so every run gets its own."""
    return tree_map_only(
        torch.Tensor, lambda t: t.detach().clone(memory_format=torch.contiguous_format), inputs
    )


def record(program, inputs, script=False):
    """Traces or scripts a function or module. What is TorchScript already stays as it is."""
    if isinstance(program, torch.nn.Module):
        program.eval()
    if isinstance(program, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        return program
    if script:
        return torch.jit.script(program)
    if not isinstance(program, torch.nn.Module):
        # The tracer wants a named Python function, which builtins and partials are not.
        function = program

        def program(*inputs):
            return function(*inputs)

    with torch.no_grad():
        return torch.jit.trace(program, _copy(tuple(inputs)), strict=False, check_trace=False)


def input_flags(inputs, shapes=None):
    """`--input` options named in0, in1, ... An entry of `shapes` replaces that tensor's sizes."""
    tensors = list(leaves(inputs).values())
    flags = []
    for i, (tensor, shape) in enumerate(zip(tensors, shapes or [None] * len(tensors), strict=True)):
        sizes = ",".join(map(str, tensor.shape)) if shape is None else shape
        flags.append(f"--input=in{i}:{sizes}:{DTYPE_NAMES[tensor.dtype]}")
    return flags


def _compile_command(program, inputs, *, script=False, shapes=None, flags=(), precision="original"):
    """Saves the program. Returns the command that compiles it, and the path of the artifact."""
    folder = Path(tempfile.mkdtemp())
    source, artifact = folder / "model.pt", folder / "model.kiln"
    record(program, inputs, script).save(str(source))
    flags = [str(flag) for flag in flags]
    if not any(flag.startswith(("--input", "--example-inputs")) for flag in flags):
        flags += input_flags(inputs, shapes)
    if precision != "original":
        flags.append(f"--precision={precision}")
    return ["kiln-compile", source, *flags, "-o", artifact], artifact


@dataclass
class Compiled:
    """An artifact, and all that the compiler printed. Calling it runs the artifact."""

    path: Path
    log: str

    @functools.cached_property
    def model(self):
        import kiln

        return kiln.load(str(self.path))

    def __call__(self, *inputs):
        return self.model(*leaves(inputs).values())


def compile_program(program, *inputs, **options):
    """Compiles a function or module for inputs like these.

    Options: `script` (else traced), `shapes` (such as ["batch,8", None]), `precision`, and `flags`
    for kiln-compile. Flags that describe the inputs replace the generated `--input`s.
    """
    command, artifact = _compile_command(program, inputs, **options)
    done = run_tool(*command)
    return Compiled(artifact, done.stdout + done.stderr)


def compare(compiled, program, *inputs, **bounds):
    """Runs both once, and asserts equal results and equal writes to the inputs."""
    ours, theirs = _copy(inputs), _copy(inputs)
    with torch.no_grad():
        expected = program(*theirs)
    assert_matches(compiled(*ours), expected, **bounds)
    assert_matches(ours, theirs, name="inputs", **bounds)


def check(program, *inputs, also=(), precision="original", tolerance=None, **options):
    """Compiles, then compares on `inputs` and on each tuple in `also`. Returns the artifact."""
    compiled = compile_program(program, *inputs, precision=precision, **options)
    for arguments in (inputs, *also):
        compare(compiled, program, *arguments, precision=precision, tolerance=tolerance)
    return compiled


def refuses(pattern, program, *inputs, **options):
    """Asserts exit status 1, a message that matches, and no output file. Returns the message."""
    command, artifact = _compile_command(program, inputs, **options)
    message = run_tool(*command, status=1).stderr
    assert re.search(pattern, message), f"no match for {pattern!r} in:\n{message}"
    written = [path.name for path in artifact.parent.iterdir() if path.suffix != ".pt"]
    assert not written, f"a refused compile left {written}"
    return message


class Case:
    """A program and its tensor inputs. The keywords are those of `check`.

    Cases in one compile share their named sizes, and `also` must be as long in each that has it.
    """

    def __init__(self, program, *inputs, script=False, shapes=None, also=(), tolerance=None):
        self.program = program
        self.input_sets = [inputs, *also]
        self.script = script
        self.shapes = shapes or [None] * len(inputs)
        self.tolerance = tolerance

    def inputs(self, run):
        return self.input_sets[min(run, len(self.input_sets) - 1)]


def join(cases):
    """One scripted module that takes the inputs of all cases and returns a result for each."""
    groups = [[f"in{i}_{j}" for j in range(len(case.inputs(0)))] for i, case in enumerate(cases)]
    arguments = "".join(f", {name}" for group in groups for name in group)
    calls = "".join(f"self.case{i}({', '.join(group)}), " for i, group in enumerate(groups))
    # TorchScript reads a class's source from its file.
    path = Path(tempfile.mkdtemp()) / "joined.py"
    path.write_text(
        "import torch\n"
        "class Joined(torch.nn.Module):\n"
        f"    def forward(self{arguments}):\n"
        f"        return ({calls})\n"
    )
    spec = importlib.util.spec_from_file_location("joined", path)
    source = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(source)
    joined = source.Joined()
    for i, case in enumerate(cases):
        setattr(joined, f"case{i}", record(case.program, case.inputs(0), case.script))
    return torch.jit.script(joined)


def _run_joined(cases, **options):
    """For each run, each case's result and its inputs afterwards."""
    first = [case.inputs(0) for case in cases]
    shapes = [shape for case in cases for shape in case.shapes]
    compiled = compile_program(join(cases), *first, shapes=shapes, **options)
    runs = []
    for run in range(max(len(case.input_sets) for case in cases)):
        inputs = _copy([case.inputs(run) for case in cases])
        runs.append(list(zip(compiled(*inputs), inputs, strict=True)))
    return runs


def failures(cases, *, flags=(), precision="original"):
    """Checks a dict of named cases in one compile. Returns a message for each that fails.

    A compile or run that fails as a whole is halved until the cases at fault stand alone.
    """
    try:
        runs = _run_joined(list(cases.values()), flags=flags, precision=precision)
    except Exception as error:
        if len(cases) == 1:
            return dict.fromkeys(cases, f"{type(error).__name__}: {error}")
        items, middle = list(cases.items()), len(cases) // 2
        found = {}
        for half in (items[:middle], items[middle:]):
            found |= failures(dict(half), flags=flags, precision=precision)
        return found or dict.fromkeys(cases, f"fails only together with the others: {error}")

    found = {}
    for run, results in enumerate(runs):
        for (name, case), (actual, ours) in zip(cases.items(), results, strict=True):
            theirs = _copy(case.inputs(run))
            with torch.no_grad():
                expected = case.program(*theirs)
            bounds = {"precision": precision, "tolerance": case.tolerance}
            try:
                assert_matches(actual, expected, **bounds)
                assert_matches(ours, theirs, name="inputs", **bounds)
            except AssertionError as error:
                found.setdefault(name, str(error))
    return found


def check_all(cases, **options):
    """Asserts that a dict of named cases has no `failures`."""
    assert cases, "there are no cases"
    found = failures(cases, **options)
    details = "".join(f"\n\n{name}: {message}" for name, message in found.items())
    assert not found, f"{len(found)} of {len(cases)} cases fail:{details}"


def as_tests(cases, **options):
    """A pytest function with a test per named case. The first to run compiles them all."""
    found = functools.cache(lambda: failures(cases, **options))

    @pytest.mark.parametrize("name", list(cases))
    def test(name):
        if name in found():
            pytest.fail(found()[name], pytrace=False)

    return test
