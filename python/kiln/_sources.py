"""Takes each kind of model that a user may give to a file and flags for the compiler."""

import os
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Generic, TypeVar

from kiln import _cuda, _flags
from kiln._arguments import Spec
from kiln._examples import Examples, Parameters
from kiln._graph import Graph
from kiln._origin import Origin
from kiln._runtime import Error
from kiln._saving import save_export, save_script

Options = dict[str, list[str]]
Product = TypeVar("Product")
Build = Callable[[Path, list[str]], tuple[Product, list[Spec]]]

_SCRIPT_IT = "script the model if the values must last between calls"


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
    """From a function that `Reader.read` calls."""
    for message in messages:
        warnings.warn(message, stacklevel=5)


class Reader(Generic[Product]):
    """`build` takes a file and flags, and also describes the methods of what it makes."""

    def __init__(self, options: Options, build: Build[Product]) -> None:
        self.origin = Origin()
        self._options = options
        self._build = build
        self._methods: list[Spec] = []
        self._method = options.get("method", ["forward"])[-1]
        self._constants = [entry.partition("=")[0] for entry in options.get("const", [])]

    def read(
        self, source: Any, example_inputs: Any, check_inputs: Any, dynamic_shapes: Any
    ) -> Product:
        example_inputs, check_inputs = _cuda.on_cpu(example_inputs), _cuda.on_cpu(check_inputs)
        if isinstance(source, Graph):
            _note_unused(check_inputs, dynamic_shapes)
            self.origin = source._origin
            return self._run(source._path)
        if isinstance(source, str | os.PathLike):
            _note_unused(check_inputs, dynamic_shapes)
            return self._read_file(Path(source).absolute(), example_inputs)

        import torch

        if isinstance(source, torch.export.ExportedProgram):
            _note_unused(check_inputs, dynamic_shapes)
            return self._read_exported(source)
        self._options.setdefault("default_dtype", [str(torch.get_default_dtype())])
        if isinstance(source, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            _note_unused(check_inputs, dynamic_shapes)
            return self._read_script(source, example_inputs)
        program = _cuda.program_on_cpu(source)
        if dynamic_shapes is None:
            return self._read_by_tracing(program, example_inputs, check_inputs)
        _note_unused(check_inputs)
        return self._read_by_exporting(program, example_inputs, dynamic_shapes)

    def _read_file(self, path: Path, example_inputs: Any) -> Product:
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

    def _read_script(self, script: Any, example_inputs: Any) -> Product:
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

    def _read_exported(self, exported: Any) -> Product:
        from kiln._containers import Containers

        product = self._run(exported, save_export)
        self.origin.containers = Containers.of(
            exported.call_spec.out_spec, exported.call_spec.in_spec
        )
        self.origin.persistent = frozenset(exported.state_dict)
        return product

    def _read_by_exporting(self, given: Any, example_inputs: Any, dynamic_shapes: Any) -> Product:
        from kiln._exporting import export

        if len(self._options.pop("method", [])) > 1:
            raise Error("only one method can be exported; script the model to compile several")
        exported = export(given, self._method, example_inputs, dynamic_shapes)
        self._options.setdefault("input", exported.inputs)
        product = self._read_exported(exported.program)
        if exported.examples:
            self._note_fixed(exported.examples, ignored=())
        return product

    def _read_by_tracing(self, given: Any, example_inputs: Any, check_inputs: Any) -> Product:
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
        product = self._run_with(trace.script, inputs_of(program.examples.values), program.examples)
        self.origin.persistent = frozenset(getattr(given, "state_dict", dict)())
        self.origin.containers = trace.result and Containers.of(trace.result)
        if cases == []:
            return product
        check, method = TraceCheck(program, trace.script), self._methods[0]
        if cases:
            _warn(check.on_inputs(cases))
        elif method["sizes"]:
            _warn(check.over_sizes(method, self._options.get("dim", [])))
        else:
            _warn(check.on_examples(trace.effects))
        return product

    def _run_with(self, source: Any, values: dict[str, Any], examples: Examples) -> Product:
        """`values` are the examples of the arguments that `source` has."""
        used = _flags.follow_examples(self._options, values)
        _flags.add_examples(self._options, values, by_name=True)
        product = self._run(source)
        self._note_fixed(examples, ignored=() if used else values)
        return product

    def _note_fixed(self, examples: Examples, ignored: Collection[str]) -> None:
        """Lets the model be called as its original is."""
        # With several methods, the examples are those of the last.
        method = self._methods[-1]
        inputs = {spec["argument"].partition(".")[0] for spec in method["inputs"]}
        fixed = examples.fixed(inputs, self._constants, ignored)
        # An input may have been given the name of another argument.
        if fixed.values and not any(spec["name"] in fixed.values for spec in method["inputs"]):
            self.origin.fixed[method["name"]] = fixed

    def _run(self, source: Any, save: Callable[[Any, str], None] = save_script) -> Product:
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
            product, self._methods = self._build(source, _flags.spell(self._options))
            return product
