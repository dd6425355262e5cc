"""`torch.compile(model, backend="kiln")`. PyTorch finds this module through an entry point."""

import tempfile
import warnings
import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch.fx import GraphModule

from kiln import _cuda, _flags, _graph_cache, _tools, _watching
from kiln._contexts import ForkSafeLock
from kiln._fx_program import FxProgram, weight_name
from kiln._fx_results import Results
from kiln._limits import Limits
from kiln._model import Model, _load_bytes
from kiln._runtime import Error
from kiln._saving import save_export

# A tensor that changes before so many calls in a row is no weight.
_RESTLESS = 3

_warned: set[str] = set()


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """`options` are those of `kiln.compile`, and `strict`. A `mode` is ignored."""
    settings = _Settings.of(options or {})
    tensors = list(filter(torch.is_tensor, example_inputs))
    if device := next((t.device for t in tensors if not (t.is_cpu or t.is_cuda)), None):
        settings.give_up(f"it has a tensor on {device}")
        return graph.forward
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        settings.give_up("it needs gradients; call the model under torch.no_grad()")
        return graph.forward

    def compile_inference(aten: GraphModule, _: Sequence[Any]) -> Any:
        return _CompiledGraph(aten, settings)

    def refuse_training(aten: GraphModule, _: Sequence[Any]) -> Any:
        settings.give_up("it needs gradients")
        return make_boxed_func(aten.forward)

    return aot_autograd(
        fw_compiler=refuse_training,
        inference_compiler=compile_inference,
        keep_inference_input_mutations=True,
    )(graph, example_inputs)


@dataclass(frozen=True)
class _Settings:
    flags: dict[str, list[str]]
    limits: Limits
    strict: bool

    @staticmethod
    def of(options: Mapping[str, Any]) -> "_Settings":
        flags = dict(options)
        limits = Limits(**{field.name: flags.pop(field.name, None) for field in fields(Limits)})
        strict = flags.pop("strict", False)
        settings = _Settings(_flags.all_values(flags), limits, bool(strict))
        # A mistyped option must not look like a graph that Kiln refuses.
        if settings.flags:
            _tools.check_flags(_flags.spell(settings.flags))
        return settings

    def give_up(self, reason: str) -> None:
        if self.strict:
            raise Error(f"Kiln cannot compile a graph: {reason}")
        if reason not in _warned:
            _warned.add(reason)
            warnings.warn(f"Kiln leaves a graph to PyTorch: {reason}", stacklevel=1)


@dataclass
class _Binding:
    """A model with one module's weights. A graph serves every module of its class."""

    model: Model
    program: FxProgram
    digests: dict[int, bytes]
    epoch: int
    """When `digests` were last known to hold."""
    storages: list[Any]
    """Weak references, which drop the binding along with a weight."""


class _CompiledGraph:
    """An ATen graph, whose weights come as arguments. It is compiled on its first call."""

    _boxed_call = True

    def __init__(self, graph: GraphModule, settings: _Settings) -> None:
        self._graph = graph
        self._settings = settings
        self._results = Results(graph)
        facts: Any = torch._guards.TracingContext.get().fw_metadata
        examples = [node.meta.get("val") for node in graph.graph.find_nodes(op="placeholder")]
        self._weights = [
            i
            for i in facts.static_input_indices
            if not facts.input_info[i].mutates_data
            and all(isinstance(size, int) for size in examples[i].shape)
        ]
        self._default_dtype = torch.get_default_dtype()
        self._artifacts: dict[tuple[int, ...], tuple[FxProgram, bytes]] = {}
        self._bindings: dict[tuple[int, ...], _Binding] = {}
        self._changes: Counter[int] = Counter()
        self._restless: set[int] = set()
        self._is_refused = False
        self._lock = ForkSafeLock()

    def __call__(self, arguments: list[Any]) -> Any:
        weights = [arguments[i] for i in self._weights]
        places = _watching.places_of(weights)
        binding = self._bindings.get(places)
        if binding and _watching.are_unchanged(
            [arguments[i] for i in binding.digests], binding.epoch
        ):
            self._changes.clear()
        elif not self._is_refused:
            with self._lock.lock:
                binding = self._bind_or_give_up(arguments, places)
        if binding is None or self._is_refused:
            return self._graph(*arguments)
        if binding.model._seeds:
            binding.model.manual_seed(int(torch.randint(2**63 - 1, (), device="cpu")))
        outputs = binding.model(*binding.program.inputs_from(arguments))
        return self._results.assemble(arguments, outputs)

    def _bind_or_give_up(self, arguments: list[Any], places: tuple[int, ...]) -> _Binding | None:
        try:
            return self._bind(arguments, places)
        except Error as error:
            self._settings.give_up(str(error).removeprefix("error: "))
            self._is_refused = True
            return None

    def _bind(self, arguments: list[Any], places: tuple[int, ...]) -> _Binding:
        found = {
            i: _watching.digest_of(arguments[i]) for i in self._weights if i not in self._restless
        }
        digests = {i: digest for i, digest in found.items() if digest is not None}
        binding = self._bindings.get(places)
        if binding:
            changed = [i for i in digests if binding.digests.get(i) != digests[i]]
            self._changes = Counter({i: self._changes[i] + 1 for i in changed})
            self._restless |= {i for i in changed if self._changes[i] >= _RESTLESS}
            digests = {i: digest for i, digest in digests.items() if i not in self._restless}
        if not binding or binding.digests != digests:
            program, model = self._load(arguments, digests)

            def forget(_: Any, bindings: Any = self._bindings) -> None:
                bindings.pop(places, None)

            storages = [weakref.ref(arguments[i].untyped_storage(), forget) for i in digests]
            binding = self._bindings[places] = _Binding(model, program, digests, 0, storages)
        binding.epoch = _watching.epoch
        return binding

    def _load(self, arguments: list[Any], digests: dict[int, bytes]) -> tuple[FxProgram, Model]:
        device = _cuda.device_of(arguments)
        if tuple(digests) not in self._artifacts:
            program = FxProgram(self._graph, self._results.computed, list(digests))
            self._artifacts[tuple(digests)] = (
                program,
                self._compile(program, arguments, digests, device),
            )
        program, artifact = self._artifacts[tuple(digests)]
        limits = self._settings.limits
        limits = replace(limits, threads=limits.threads or torch.get_num_threads())
        kernels = self._settings.flags.get("kernels")
        model = _load_bytes(artifact, device=device, kernels=kernels, **vars(limits))
        weights = {weight_name(i): _watching.copy_of(arguments[i]) for i in digests}
        with warnings.catch_warnings(action="ignore"):
            model.load_state_dict(weights)
        return program, model

    def _compile(
        self, program: FxProgram, arguments: list[Any], digests: dict[int, bytes], gpu: int | None
    ) -> bytes:
        """The artifact, without its weights."""
        flags = {"default_dtype": [str(self._default_dtype)]} | self._settings.flags
        if gpu is not None:
            flags = (
                _flags.all_values({"target": "cuda", "gpu_arch": _cuda.architecture_of(gpu)})
                | flags
            )
        # Only calibration and checks look at the weights' values.
        values = list(digests.values()) if flags.keys() & {"calibrate", "verify"} else []
        key = _graph_cache.key_of([*program.contents(), *values], flags)
        if cached := _graph_cache.read(key):
            return cached
        with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
            source, artifact = Path(folder, "graph.pt2"), Path(folder, "graph.kiln")
            save_export(
                program.export({i: _watching.copy_of(arguments[i]) for i in digests}), str(source)
            )
            _tools.compile_file(source, _flags.spell(flags), artifact)
            model = Model(artifact, 1, device=gpu, kernels=flags.get("kernels"))
            model.save(artifact, weights=False)
            return _graph_cache.write(key, artifact.read_bytes())
