"""Runs kiln-compile as a child process, which keeps LLVM and its LibTorch out of this one."""

import os
import subprocess
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any

from kiln import _cuda, _flags, _tools
from kiln._examples import Examples, Parameters
from kiln._model import Model
from kiln._runtime import Error
from kiln._saving import save_script

Options = dict[str, list[str]]

_SCRIPT_IT = "script the model if the values must last between calls"


def compile(
    module_or_path: Any,
    example_inputs: Any = None,
    *,
    threads: int | None = None,
    device: Any = None,
    check_inputs: Any = None,
    **options: Any,
) -> Model:
    """Compiles a module, a function, or a TorchScript or IR file, and loads the result.

    `example_inputs` is a tensor, a tuple of arguments, or a dict of them by name. What is not yet
    TorchScript is traced on it, and the trace is then checked across the bounds of any named sizes,
    or else on each item of the list `check_inputs`.
    `options` are kiln-compile's, as in `precision="fp16"`. With a `device`, or with examples on a
    GPU, the target is that GPU.
    """
    if device is None and options.get("target") in (None, "cuda"):
        device = _cuda.device_of(example_inputs)
    if device is not None:
        device = _cuda.number_of(device)
        options["target"] = options.get("target") or "cuda"
        options["gpu_arch"] = options.get("gpu_arch") or _cuda.architecture_of(device)
    example_inputs, check_inputs = _cuda.on_cpu(example_inputs), _cuda.on_cpu(check_inputs)
    spelled = {name: _flags.option_values(name, value) for name, value in options.items()}
    spelled = {name: values for name, values in spelled.items() if values}
    compiler = _Compiler(spelled, threads, device)
    if isinstance(module_or_path, str | os.PathLike):
        _note_unused(check_inputs)
        return compiler.compile_file(Path(module_or_path).absolute(), example_inputs)

    import torch

    spelled.setdefault("default_dtype", [str(torch.get_default_dtype())])
    if isinstance(module_or_path, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        _note_unused(check_inputs)
        return compiler.compile_script(module_or_path, example_inputs)
    return compiler.compile_by_tracing(
        _cuda.program_on_cpu(module_or_path), example_inputs, check_inputs
    )


def _note_unused(check_inputs: Any) -> None:
    if check_inputs is not None and len(check_inputs):
        _warn(["check_inputs is not used: TorchScript has no Python original to compare with"])


def _warn(messages: list[str]) -> None:
    """From a function that `compile` calls."""
    for message in messages:
        warnings.warn(message, stacklevel=4)


class _Compiler:
    def __init__(self, options: Options, threads: int | None, device: int | None) -> None:
        self._tool, self._environment = _tools.locate("kiln-compile")
        self._options = options
        self._threads = threads
        self._device = device
        self._method = options.get("method", ["forward"])[-1]
        self._constants = [entry.partition("=")[0] for entry in options.get("const", [])]

    def compile_file(self, path: Path, example_inputs: Any) -> Model:
        if example_inputs is None:
            return self._run(path)
        import torch

        try:
            script = torch.jit.load(path, map_location="cpu")
        except (RuntimeError, ValueError, OSError):
            # IR has its signature already. A plugin may know an archive's operators, or else the
            # compiler says better what is wrong with it.
            if zipfile.is_zipfile(path):
                examples = Examples(example_inputs, Parameters())
                _flags.add_examples(self._options, examples.values, by_name=False)
            return self._run(path)
        examples = Examples(example_inputs, Parameters.of_script(script, self._method))
        del script
        return self._run_with(path, examples.values, examples)

    def compile_script(self, script: Any, example_inputs: Any) -> Model:
        if example_inputs is None:
            return self._run(script)
        parameters = Parameters.of_script(script, self._method)
        examples = Examples(example_inputs, parameters)
        # A function loses its defaults when it is saved.
        if hasattr(script, "schema") and _flags.follow_examples(self._options, examples.values):
            self._options.setdefault("const", []).extend(
                f"{name}={_flags.literal(value)}"
                for name, value in parameters.defaults.items()
                if name not in examples.values and name not in self._constants
            )
        return self._run_with(script, examples.values, examples)

    def compile_by_tracing(self, given: Any, example_inputs: Any, check_inputs: Any) -> Model:
        from kiln._trace_check import TraceCheck, read_check_inputs
        from kiln._tracing import Program, inputs_of

        if len(self._options.get("method", [])) > 1:
            raise Error("only one method can be traced; script the model to compile several")
        program = Program(given, self._method, example_inputs)
        cases = None if check_inputs is None else read_check_inputs(check_inputs, program)
        trace = program.trace()
        if paths := trace.assigned:
            _warn([f"the model assigns to {paths}, which a trace does not record; {_SCRIPT_IT}"])
        model = self._run_with(trace.script, inputs_of(program.examples.values), program.examples)
        model._persistent = frozenset(getattr(given, "state_dict", dict)())
        if cases == []:
            return model
        check, method = TraceCheck(program, trace.script), model.describe()["methods"][0]
        if cases:
            _warn(check.on_inputs(cases))
        elif method["sizes"]:
            _warn(check.over_sizes(method, self._options.get("dim", [])))
        else:
            _warn(check.on_examples(trace.effects))
        return model

    def _run_with(self, source: Any, values: dict[str, Any], examples: Examples) -> Model:
        """`values` are the examples of the arguments that `source` has."""
        used = _flags.follow_examples(self._options, values)
        _flags.add_examples(self._options, values, by_name=True)
        model = self._run(source)
        # With several methods, the examples are those of the last.
        method = model.describe()["methods"][-1]
        inputs = {spec["argument"].partition(".")[0] for spec in method["inputs"]}
        fixed = examples.fixed(inputs, self._constants, ignored=() if used else values)
        # An input may have been given the name of another argument.
        if fixed.values and not any(spec["name"] in fixed.values for spec in method["inputs"]):
            model._fixed[method["name"]] = fixed
        return model

    def _run(self, source: Any) -> Model:
        """`source` is a path, or TorchScript."""
        with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
            if not isinstance(source, Path):
                save_script(source, saved := os.path.join(folder, "model.pt"))
                source = saved
            artifact = os.path.join(folder, "model.kiln")
            done = subprocess.run(
                [self._tool, source, *_flags.spell(self._options), "-o", artifact],
                env=self._environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
            if done.returncode:
                killed = f"kiln-compile was ended by signal {-done.returncode}\n"
                raise Error(((killed if done.returncode < 0 else "") + done.stdout).strip())
            remarks = done.stdout.splitlines(keepends=True)
            sys.stderr.writelines(line for line in remarks if not line.startswith("wrote "))
            return Model(artifact, self._threads, device=self._device)
