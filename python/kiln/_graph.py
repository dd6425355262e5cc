"""A model that the compiler has taken part of the way."""

import functools
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kiln import _flags, _stages, _tools
from kiln._arguments import Spec
from kiln._ir import Op, Value, read_module
from kiln._model import Model
from kiln._origin import Origin
from kiln._runtime import Error
from kiln._scratch import Scratch
from kiln._sizes import UNBOUNDED

_REPEATS = ("kiln.broadcast", "kiln.reshape")


class Graph:
    """The IR that `kiln.graph` stopped at. It never changes, and `kiln.compile` resumes from it."""

    stage: str
    module: Op
    """The root of the IR, which holds the parameters and the methods."""

    def __init__(self, folders: list[Scratch], plugins: Mapping[str, Any]) -> None:
        """The first of `folders` has the IR, and the last its weights. `plugins` is the option
        that loads the dialects which it may use."""
        self._folders = folders
        self._path = _ir_in(folders[0])
        self._plugins = plugins
        printed = _optimize(self._path, *_spelled(plugins), "--kiln-describe-graph")
        described, _, self._text = printed.partition("\n")
        description = json.loads(described)
        self.stage, self.module = description["stage"], read_module(description)
        self._origin = Origin()
        self._pending: dict[str, Any] = {}

    @staticmethod
    def _compiled(
        source: Path, flags: list[str], stage: str, plugins: Mapping[str, Any]
    ) -> "Graph":
        folder = Scratch()
        _tools.compile_file(source, [*flags, f"--emit={_stages.EMIT[stage]}"], _ir_in(folder))
        graph = Graph([folder], plugins)
        if stage == "ts" != graph.stage:
            raise Error(f"this IR is at the stage {graph.stage!r}, and cannot go back to 'ts'")
        return graph

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<kiln.Graph of {len(self.ops)} ops, at the stage {self.stage!r}>"

    @functools.cached_property
    def methods(self) -> Mapping[str, Op]:
        return {
            op.attributes["sym_name"]: op
            for op in self.module.regions[0].ops
            if op.name in ("func.func", "exec.program")
            and op.attributes.get("sym_visibility", "public") == "public"
        }

    @functools.cached_property
    def ops(self) -> tuple[Op, ...]:
        """The ops that have results, in order, with those in branches, loops and functions."""
        return tuple(op for op in self.module.walk() if op.results)

    @property
    def inputs(self) -> tuple[Value, ...]:
        """Those of `forward`, or else of the first method."""
        return self._default.regions[0].arguments

    @property
    def outputs(self) -> tuple[Value, ...]:
        return self._default.regions[0].ops[-1].operands

    @property
    def _default(self) -> Op:
        return self.methods.get("forward") or next(iter(self.methods.values()))

    @functools.cached_property
    def weights(self) -> tuple[Value, ...]:
        """What the rest of the graph reads of the parameters, after all that needs no input."""
        from_parameters: set[Value] = set()
        weights = {}
        for op in self.module.walk():
            read = [value for value in op.operands if value in from_parameters]
            if not op.results or not op.results[0].is_constant:
                weights.update(dict.fromkeys(map(_unrepeated, read)))
            elif read or op.name == "kiln.read":
                from_parameters.update(op.results)
        return tuple(weights)

    def fold(self, values: Iterable[Value] | None = None) -> dict[Value, Any]:
        """Computes constant values, by default `weights`, as NumPy arrays. `bf16` becomes `f32`."""
        if self.stage != "kiln":
            raise Error(f"weights are folded at the stage 'kiln', not at {self.stage!r}")
        wanted = list(dict.fromkeys(self.weights if values is None else values))
        own = {value for op in self.ops for value in op.results}
        for value in wanted:
            if not value.is_constant:
                raise Error(f"cannot fold {value!r}: it depends on an input or on a named size")
            if value not in own:
                raise Error(f"cannot fold {value!r}: it belongs to another graph")
        if not wanted:
            return {}
        numbers = ",".join(str(value._number) for value in wanted)
        with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
            extracted, artifact = Path(folder, "fold.mlir"), Path(folder, "fold.kiln")
            extract = f"--kiln-extract-weights=values={numbers}"
            _optimize(self._path, *_spelled(self._plugins), extract, "-o", extracted)
            _tools.compile_file(extracted, [], artifact)
            arrays = Model(artifact)()
        return dict(zip(wanted, arrays if len(wanted) > 1 else [arrays], strict=True))

    def run(self, *passes: str, **options: Any) -> "Graph":
        """The graph after some of kiln-opt's passes, such as "kiln-simplify=trace"."""
        folder = Scratch()
        options = _stages.joined({**self._plugins, "extern": self._pending.get("extern")}, options)
        flags = [*_spelled(options), *(f"--{name.lstrip('-')}" for name in passes)]
        _optimize(self._path, *flags, "--mlir-print-debuginfo", "-o", _ir_in(folder))
        graph = Graph([folder, self._folders[-1]], {"plugin": options["plugin"]})
        graph._origin, graph._pending = self._origin, self._pending
        return graph

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes bytecode for a name that ends in `.mlirbc`, and else text with a weights file."""
        _tools.compile_file(
            self._path, [*_spelled(self._plugins), "--emit=ir"], Path(path).absolute()
        )

    def _describe_methods(self) -> list[Spec]:
        """The part of `Model.describe` that says what each method takes."""
        bounds = self.module.attributes.get("kiln.bounds", {})
        described: list[Spec] = []
        for name, method in self.methods.items():
            values = method.regions[0].arguments
            labels = method.attributes.get("arg_attrs", [{}] * len(values))
            inputs = [
                {
                    "name": (own := label.get("kiln.name", f"input{index}")),
                    "argument": label.get("kiln.path", own),
                    "shape": value.shape or (),
                }
                for index, (value, label) in enumerate(zip(values, labels, strict=True))
            ]
            names = dict.fromkeys(size for value in values for size in value.shape or ())
            sizes = [
                dict(zip(("min", "max"), bounds.get(size, (0, UNBOUNDED)), strict=True), name=size)
                for size in names
                if str(size).isidentifier()
            ]
            described.append({"name": name, "inputs": inputs, "sizes": sizes})
        return described


def _ir_in(folder: Scratch) -> Path:
    return folder.path / "graph.mlir"


def _spelled(options: Mapping[str, Any]) -> list[str]:
    return _flags.spell(_flags.all_values(options))


def _optimize(*arguments: str | Path) -> str:
    return _tools.run("kiln-opt", list(arguments))


def _unrepeated(value: Value) -> Value:
    """A bias is of more use without the broadcast that fits it to a batch."""
    found = value
    while value.op and value.op.name in _REPEATS:
        is_broadcast, value = value.op.name == "kiln.broadcast", value.op.operands[0]
        if is_broadcast:
            found = value
    return found
