"""Runs kiln-compile as a child process, which keeps LLVM and its LibTorch out of this one."""

import os
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from kiln import _cuda, _flags, _tools
from kiln._examples import Examples, Parameters
from kiln._model import Model
from kiln._runtime import Error
from kiln._saving import save_export, save_script

Options = dict[str, list[str]]

_SCRIPT_IT = "script the model if the values must last between calls"


def compile(
    module_or_path: Any,
    example_inputs: Any = None,
    *,
    threads: int | None = None,
    device: Any = None,
    check_inputs: Any = None,
    dynamic_shapes: Any = None,
    **options: Any,
) -> Model:
    """Compiles a module, a function, an `ExportedProgram` or a file, and loads the result.

    `example_inputs` is a tensor, a tuple of arguments, or a dict of them by name. A module or a
    function is traced on it, and the trace is then checked across the bounds of any named sizes,
    or else on each item of the list `check_inputs`. With `dynamic_shapes`, as torch.export takes
    them, it is exported instead.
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
    spelled = _flags.all_values(options)
    compiler = _Compiler(spelled, threads, device)
    if isinstance(module_or_path, str | os.PathLike):
        _note_unused(check_inputs, dynamic_shapes)
        return compiler.compile_file(Path(module_or_path).absolute(), example_inputs)

    import torch

    if isinstance(module_or_path, torch.export.ExportedProgram):
        _note_unused(check_inputs, dynamic_shapes)
        return compiler.compile_exported(module_or_path)
    spelled.setdefault("default_dtype", [str(torch.get_default_dtype())])
    if isinstance(module_or_path, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        _note_unused(check_inputs, dynamic_shapes)
        return compiler.compile_script(module_or_path, example_inputs)
    program = _cuda.program_on_cpu(module_or_path)
    if dynamic_shapes is None:
        return compiler.compile_by_tracing(program, example_inputs, check_inputs)
    _note_unused(check_inputs)
    return compiler.compile_by_exporting(program, example_inputs, dynamic_shapes)


def _note_unused(check_inputs: Any, dynamic_shapes: Any = None) -> None:
    if dynamic_shapes is not None:
        raise Error(
            "dynamic_shapes needs a module or a function; name this model's sizes with `input`"
        )
    if check_inputs is not None and len(check_inputs):
        _warn(["check_inputs is not used: only a trace is compared with its Python original"])


def _is_exported(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False
    return any(name.endswith(("/archive_format", "_exported_program.json")) for name in names)


def _warn(messages: list[str]) -> None:
    """From a function that `compile` calls."""
    for message in messages:
        warnings.warn(message, stacklevel=4)


class _Compiler:
    def __init__(self, options: Options, threads: int | None, device: int | None) -> None:
        self._options = options
        self._threads = threads
        self._device = device
        self._method = options.get("method", ["forward"])[-1]
        self._constants = [entry.partition("=")[0] for entry in options.get("const", [])]

    def compile_file(self, path: Path, example_inputs: Any) -> Model:
        if example_inputs is None or _is_exported(path):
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

    def compile_exported(self, exported: Any) -> Model:
        from kiln._containers import Containers

        model = self._run(exported, save_export)
        model._containers = Containers.of(exported.call_spec.out_spec, exported.call_spec.in_spec)
        model._persistent = frozenset(exported.state_dict)
        return model

    def compile_by_exporting(self, given: Any, example_inputs: Any, dynamic_shapes: Any) -> Model:
        from kiln._exporting import export

        if len(self._options.pop("method", [])) > 1:
            raise Error("only one method can be exported; script the model to compile several")
        exported = export(given, self._method, example_inputs, dynamic_shapes)
        self._options.setdefault("input", exported.inputs)
        model = self.compile_exported(exported.program)
        if exported.examples:
            self._note_fixed(model, exported.examples, ignored=())
        return model

    def compile_by_tracing(self, given: Any, example_inputs: Any, check_inputs: Any) -> Model:
        from kiln._containers import Containers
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
        model._containers = trace.result and Containers.of(trace.result)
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
        self._note_fixed(model, examples, ignored=() if used else values)
        return model

    def _note_fixed(self, model: Model, examples: Examples, ignored: Collection[str]) -> None:
        """Lets the model be called as its original is."""
        # With several methods, the examples are those of the last.
        method = model.describe()["methods"][-1]
        inputs = {spec["argument"].partition(".")[0] for spec in method["inputs"]}
        fixed = examples.fixed(inputs, self._constants, ignored)
        # An input may have been given the name of another argument.
        if fixed.values and not any(spec["name"] in fixed.values for spec in method["inputs"]):
            model._fixed[method["name"]] = fixed.joined(model._fixed.get(method["name"]))

    def _run(self, source: Any, save: Callable[[Any, str], None] = save_script) -> Model:
        """`source` is a path, or what `save` writes to one."""
        with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
            if not isinstance(source, Path):
                save(
                    source,
                    saved := os.path.join(
                        folder, "model.pt2" if save is save_export else "model.pt"
                    ),
                )
                source = Path(saved)
            artifact = Path(folder, "model.kiln")
            _tools.compile_file(source, _flags.spell(self._options), artifact)
            return Model(artifact, self._threads, device=self._device)
