"""Runs kiln-compile as a child process, which keeps LLVM and its LibTorch out of this one."""

import inspect
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kiln import _arrays, _tools
from kiln._arguments import leaves
from kiln._model import Model
from kiln._runtime import Error
from kiln._second_size import check_second_size


def compile(
    module_or_path: Any, example_inputs: Any = None, *, threads: int | None = None, **options: Any
) -> Model:
    """Compiles a module, a function, or a TorchScript or IR file, and loads the result.

    `example_inputs` is a tensor, a tuple of arguments, or a dict of them by name. What is not yet
    TorchScript is traced on it, and then checked at a second value of any named sizes.
    `options` are kiln-compile's, as in `precision="fp16"`.
    """
    compiler, environment = _tools.locate("kiln-compile")
    if example_inputs is not None and not isinstance(example_inputs, tuple | list | Mapping):
        example_inputs = (example_inputs,)
    with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
        if isinstance(module_or_path, str | os.PathLike):
            source, script = Path(module_or_path).absolute(), None
        else:
            source, script = Path(folder, "model.pt"), _record(module_or_path, example_inputs)
            script.save(str(source))

        # An --input or --const belongs to the --method before it.
        flags = list(_flags("method", options.pop("method", None)))
        if example_inputs is not None and "input" not in options:
            script = _load_script(source) if script is None else script
            method = flags[-1].partition("=")[2] if flags else "forward"
            flags += _input_flags(script, method, example_inputs)
        for name, value in options.items():
            flags += _flags(name, value)

        artifact = Path(folder, "model.kiln")
        _run([compiler, str(source), *flags, "-o", str(artifact)], environment)
        model = Model(artifact, threads)
    if script is not module_or_path and not isinstance(module_or_path, str | os.PathLike):
        if isinstance(example_inputs, Mapping):
            example_inputs = _in_order(example_inputs, _parameter_names(module_or_path))
        check_second_size(model, module_or_path, example_inputs)
    return model


def _run(command: list[str], environment: Mapping[str, str]) -> None:
    done = subprocess.run(
        command,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode < 0:
        raise Error(f"kiln-compile was ended by signal {-done.returncode}\n{done.stdout}".strip())
    if done.returncode:
        raise Error(done.stdout.strip())
    sys.stderr.write(done.stdout)


def _record(program: Any, examples: Any) -> Any:
    import torch
    from torch.utils._pytree import tree_map_only

    if isinstance(program, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        return program
    if examples is None:
        raise Error("tracing needs example_inputs")
    by_name = isinstance(examples, Mapping)
    # Copies, because the program may write to its inputs.
    copies = tree_map_only(
        (torch.Tensor, np.ndarray),
        lambda value: torch.as_tensor(value).detach().clone(),
        _in_order(examples, _parameter_names(program)) if by_name else tuple(examples),
    )
    inputs = {"example_kwarg_inputs" if by_name else "example_inputs": copies}
    return torch.jit.trace(program, **inputs, strict=False, check_trace=False)


def _parameter_names(program: Any) -> list[str]:
    return list(inspect.signature(getattr(program, "forward", program)).parameters)


def _in_order(examples: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    """In the order of the arguments, which a trace assumes when it records their types."""
    return {name: examples[name] for name in names if name in examples} | dict(examples)


def _load_script(path: Path) -> Any:
    import torch

    try:
        return torch.jit.load(path, map_location="cpu")
    except (RuntimeError, ValueError, OSError):
        return None  # The compiler says better what is wrong with the file.


def _input_flags(script: Any, method: str, examples: Any) -> Iterator[str]:
    """Names each input after its argument, so that the model can be called as the original is."""
    if not isinstance(examples, Mapping) and script is None:
        for i, (_, value) in enumerate(leaves(examples, "")):
            yield f"--input=input{i}:{_type_of(value, f'input {i}')}"
        return
    names = _argument_names(script, method)
    if not isinstance(examples, Mapping):
        if len(examples) > len(names):
            raise Error(f"{method!r} takes {names}, but got {len(examples)} example inputs")
        examples = dict(zip(names, examples, strict=False))
    for name, example in _in_order(examples, names).items():
        for path, value in leaves(example, name):
            if value is None or isinstance(value, str):
                yield f"--const={path}={value}"
            else:
                yield f"--input={path}={path}:{_type_of(value, repr(path))}"


def _argument_names(script: Any, method: str) -> list[str]:
    if script is None:
        return []
    if hasattr(script, "schema"):  # A function has no `self`.
        return [argument.name for argument in script.schema.arguments]
    if not script._c._has_method(method):
        raise Error(f"the model has no method {method!r}, only {script._c._method_names()}")
    return [argument.name for argument in script._c._get_method(method).schema.arguments[1:]]


def _type_of(value: Any, label: str) -> str:
    if isinstance(value, int | float):
        return ""  # 0-dim, with the dtype that the argument calls for.
    array = _arrays.dense(value, f"example {label}")
    return f"{','.join(map(str, array.shape))}:{_arrays.dtype_name(array.dtype)}"


def _flags(name: str, value: Any) -> Iterator[str]:
    """A list repeats the flag, and a dict gives `--flag KEY=VALUE` for each of its items."""
    flag = "--" + name.replace("_", "-")
    if isinstance(value, Mapping):
        for key, item in value.items():
            text = "..".join(map(str, item)) if name == "dim" and isinstance(item, tuple) else item
            yield f"{flag}={key}={text}"
    elif isinstance(value, list | tuple):
        yield from (f"{flag}={item}" for item in value)
    elif value is not None:
        yield f"{flag}={str(value).lower() if isinstance(value, bool) else value}"
