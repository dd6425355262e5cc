"""Runs kiln-compile as a child process, which keeps LLVM and its LibTorch out of this one."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from kiln import _cuda, _flags, _stages, _tools
from kiln._arguments import Spec
from kiln._extern import use_kernels
from kiln._graph import Graph
from kiln._limits import Limits
from kiln._model import Model
from kiln._scratch import Scratch
from kiln._sources import Reader


def compile(
    module_or_path: Any,
    example_inputs: Any = None,
    *,
    threads: int | None = None,
    device: Any = None,
    timeout: float | None = None,
    memory_limit: int | None = None,
    check_inputs: Any = None,
    dynamic_shapes: Any = None,
    **options: Any,
) -> Model:
    """Compiles a module, a function, an `ExportedProgram`, a file or a graph, and loads it.

    `example_inputs` is a tensor, a tuple of arguments, or a dict of them by name. A module or a
    function is traced on it, and the trace is then checked across the bounds of any named sizes,
    or else on each item of the list `check_inputs`. With `dynamic_shapes`, as torch.export takes
    them, it is exported instead.
    `options` are kiln-compile's, as in `precision="fp16"`. With a `device`, or with examples on a
    GPU, the target is that GPU. `threads`, `timeout` and `memory_limit` are for each call of the
    result, as in `kiln.load`.
    """
    named = {"threads": threads, "timeout": timeout, "memory_limit": memory_limit, "device": device}
    options |= {name: value for name, value in named.items() if value is not None}
    options = _with_pending(module_or_path, options)
    *bounds, device = (options.pop(name, None) for name in named)
    limits = Limits(*bounds)
    if device is None and options.get("target") in (None, "cuda"):
        device = _cuda.device_of(example_inputs)
    if device is not None:
        device = _cuda.number_of(device)
        options["target"] = options.get("target") or "cuda"
        options["gpu_arch"] = options.get("gpu_arch") or _cuda.architecture_of(device)

    def build(source: Path, flags: list[str]) -> tuple[Model, list[Spec]]:
        with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
            artifact = Path(folder, "model.kiln")
            _tools.compile_file(source, flags, artifact)
            model = Model(artifact, device=device, kernels=options.get("kernels"), **vars(limits))
        return model, model.describe()["methods"]

    reader = Reader(_flags.all_values(options), build)
    with use_kernels(options.get("kernels")):
        model = reader.read(module_or_path, example_inputs, check_inputs, dynamic_shapes)
    return reader.origin.teach(model)


def graph(
    module_or_path: Any,
    example_inputs: Any = None,
    *,
    stage: str = "kiln",
    check_inputs: Any = None,
    dynamic_shapes: Any = None,
    **options: Any,
) -> Graph:
    """Does as `compile` does, but stops after `stage`: "ts", "kiln" or "exec".

    Options that only a later stage reads are kept for when `compile` or `graph` resumes.
    """
    due, pending = _stages.split(_with_pending(module_or_path, options), stage)

    is_saved = isinstance(module_or_path, str | os.PathLike | Graph)
    plugins = _stages.joined(getattr(module_or_path, "_plugins", {}), due).get("plugin")

    def build(source: Path, flags: list[str]) -> tuple[Graph, list[Spec]]:
        if not is_saved:
            # The IR names this file, for `verify` to compare with.
            reader.origin.folder = Scratch()
            source = Path(shutil.move(source, reader.origin.folder.path))
        made = Graph._compiled(source, flags, stage, {"plugin": plugins})
        return made, made._describe_methods()

    reader = Reader(_flags.all_values(due), build)
    with use_kernels((due | pending).get("kernels")):
        made = reader.read(module_or_path, example_inputs, check_inputs, dynamic_shapes)
    made._origin, made._pending = reader.origin, pending
    return made


def _with_pending(source: Any, options: dict[str, Any]) -> dict[str, Any]:
    return _stages.joined(source._pending, options) if isinstance(source, Graph) else options
