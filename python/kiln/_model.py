"""A loaded artifact."""

import functools
import json
import numbers
import operator
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kiln import _arrays, _runtime
from kiln._arguments import FixedArguments, Signature, Spec
from kiln._contexts import ContextPool, Contexts, ForkSafeLock, StatefulContext
from kiln._results import result_builder
from kiln._runtime import Error

Path = str | os.PathLike[str]

_ACCEPTED_NUMBERS: dict[str, Any] = {
    "bool": bool | np.bool_,
    "int": numbers.Integral,
    "float": numbers.Real,
}


class _Method:
    def __init__(self, index: int, spec: Spec) -> None:
        self._index = index
        self._inputs: list[Spec] = spec["inputs"]
        self._written = [i for i, entry in enumerate(self._inputs) if entry["written"]]
        self._signature = Signature(spec)
        self._nest = result_builder(spec["result"])

    def call(self, contexts: Contexts, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        values = self._signature.flatten(args, kwargs)
        arrays = list(map(_input_array, values, self._inputs))
        for i in self._written:
            self._check_unshared(i, values, arrays)
        outputs = contexts.run(self._index, arrays, any(map(_arrays.is_torch, values)))
        for i in self._written:
            _arrays.write_back(values[i], arrays[i])
        return self._nest(iter(outputs))

    def _check_unshared(self, written: int, values: list[Any], arrays: list[Any]) -> None:
        """The runtime checks this too, but cannot see through a copy."""
        for other, value in enumerate(values):
            copied = values[written] is not arrays[written] or value is not arrays[other]
            if other != written and copied and _arrays.share_memory(values[written], value):
                raise Error(
                    f"the model writes to input {self._inputs[written]['name']!r}, "
                    f"which shares memory with input {self._inputs[other]['name']!r}"
                )


def _input_array(value: Any, spec: Spec) -> Any:
    label = f"input {spec['name']!r}"
    if spec["kind"] != "tensor" and isinstance(value, numbers.Number | np.bool_):
        if not isinstance(value, _ACCEPTED_NUMBERS[spec["kind"]]):
            raise Error(f"{label} must be {spec['kind']}, not {type(value).__name__}")
        number = value.item() if isinstance(value, np.generic) else value
        try:
            return np.array(number, _arrays.NUMPY_NAMES[spec["dtype"]])
        except OverflowError:
            raise Error(f"{label} is {value}, which does not fit {spec['dtype']}") from None
    if spec["written"] and isinstance(value, np.ndarray | np.generic) and not value.flags.writeable:
        raise Error(f"the model writes to {label}, which is read-only")
    return _arrays.dense(value, label)


class Model:
    """A compiled model, from `kiln.load` or `kiln.compile`. Any number of threads may call it."""

    def __init__(self, path: Path, threads: int | None = None) -> None:
        self._threads = 0 if threads is None else operator.index(threads)
        model = _runtime.Model.load(os.fsencode(path), self._threads)
        description = json.loads(model.describe())
        self._contexts_type = StatefulContext if description["state"] else ContextPool
        self._contexts: Contexts = self._contexts_type(model, self._threads)
        self._binding = ForkSafeLock()
        self._calibrated = description["calibrated"]
        self._methods = {m["name"]: _Method(i, m) for i, m in enumerate(description["methods"])}
        self._default = "forward" if "forward" in self._methods else next(iter(self._methods))
        self._fixed: dict[str, FixedArguments] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward`, or else the first method. Torch tensors in give torch tensors out."""
        return self._call(self._default, *args, **kwargs)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in self.__dict__.get("_methods", ()):
            raise AttributeError(f"the model has no attribute or compiled method {name!r}")
        return self.method(name)

    def __repr__(self) -> str:
        return f"<kiln.Model with the methods {list(self._methods)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the present weights, and the first state."""
        with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
            path = os.path.join(folder, "model.kiln")
            self.save(path)
            with open(path, "rb") as file:
                return _load_bytes, (file.read(), self._threads), {"_fixed": self._fixed}

    def reset_state(self) -> None:
        """Gives the buffers and attributes that methods change their first values again."""
        self._contexts.reset_state()

    def method(self, name: str) -> Callable[..., Any]:
        """A compiled method. `model.encode` is short for `model.method("encode")`."""
        if name not in self._methods:
            raise Error(f"the model has no method {name!r}, only {list(self._methods)}")
        return functools.partial(self._call, name)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        fixed = self._fixed.get(name)
        arguments = fixed.drop(args, kwargs) if fixed else (args, kwargs)
        return self._methods[name].call(self._contexts, *arguments)

    def describe(self) -> dict[str, Any]:
        """What `kiln-run --describe` prints."""
        description: dict[str, Any] = json.loads(self._contexts.model.describe())
        return description

    def save(self, path: Path, *, weights: bool = True) -> None:
        """Writes the artifact atomically, with its present weights or without any."""
        self._contexts.model.save(os.fsencode(path), weights)

    def load_state_dict(self, state_dict: Mapping[str, Any], *, prefix: str = "") -> None:
        """Replaces parameters. Calls under way keep the old ones, as do all after an error.

        The state starts afresh.
        `prefix` is what the model's names have in front of those in `state_dict`.
        """
        if not isinstance(state_dict, Mapping):
            raise Error(f"expected a state_dict, not {type(state_dict).__name__}")
        arrays = [_arrays.dense(value, f"parameter {name!r}") for name, value in state_dict.items()]
        with self._binding.lock:
            bound = self._contexts.model.bind(list(state_dict), arrays, prefix, self._threads)
            self._contexts = self._contexts_type(bound, self._threads)
        if self._calibrated:
            warnings.warn(
                "mixed precision was calibrated on the weights that the model was compiled with; "
                "its error bound may not hold for these",
                stacklevel=2,
            )


def _load_bytes(artifact: bytes, threads: int) -> Model:
    with tempfile.NamedTemporaryFile(prefix="kiln-") as file:
        file.write(artifact)
        file.flush()
        return Model(file.name, threads)


def load(path: Path, threads: int | None = None) -> Model:
    """Loads an artifact, which is code: load only what you trust.

    Each call of the model uses `threads` threads; by default, as many as the process may use.
    """
    return Model(path, threads)
