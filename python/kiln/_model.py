"""A loaded artifact."""

import contextlib
import functools
import json
import os
import pickle
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kiln import _arrays, _cuda, _numbers, _runtime, _writes
from kiln._arguments import FixedArguments, Signature, Spec
from kiln._contexts import ContextPool, Contexts, ForkSafeLock, StatefulContext
from kiln._extern import Libraries, library_paths
from kiln._limits import Limits
from kiln._results import result_builder
from kiln._runtime import Error
from kiln._seeds import Seeds

Path = str | os.PathLike[str]


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` returns, as PyTorch's does."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class Borrowed(NamedTuple):
    """An artifact's bytes, as an array that never changes. A model reads them where they are."""

    contents: Any


class _Method:
    def __init__(self, index: int, spec: Spec, gpu: int | None) -> None:
        """`gpu` is the number of the GPU whose tensors the method takes, if there is one."""
        self._index = index
        self._gpu = gpu
        self._inputs: list[Spec] = spec["inputs"]
        self._labels = [f"input {spec['name']!r}" for spec in self._inputs]
        self._written = {
            i: self._labels[i] for i, spec in enumerate(self._inputs) if spec["written"]
        }
        self._signature = Signature(spec)
        self._nest = result_builder(spec["result"])

    def call(
        self,
        contexts: Contexts,
        seeds: Seeds | None,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        values = self._signature.flatten(args, kwargs)
        arrays = list(map(self._input_array, values, self._inputs, self._labels))
        for i, label in self._written.items():
            _writes.check_writable(values[i], label)
            self._check_unshared(i, values, arrays)
        for i, label in self._written.items():
            _writes.announce(values[i], label)
        on_gpu = self._gpu is not None and any(map(_arrays.is_cuda, arrays))
        call = _cuda.caller(self._gpu) if on_gpu else _call_on_host
        try:
            outputs = contexts.run(seeds.before(call) if seeds else call, self._index, arrays)
            self._write_back(values, arrays)
        except BaseException:
            # A signal's handler may raise once the state has changed, and the inputs must agree
            # with that. After a call that failed, the copies are as they were.
            self._write_back(values, arrays)
            raise
        return self._nest(iter(outputs))

    def _write_back(self, values: list[Any], arrays: list[Any]) -> None:
        for i in self._written:
            _writes.write_back(values[i], arrays[i])

    def _check_unshared(self, written: int, values: list[Any], arrays: list[Any]) -> None:
        """The runtime checks this too, but cannot see through a copy."""
        for other, value in enumerate(values):
            copied = values[written] is not arrays[written] or value is not arrays[other]
            if other != written and copied and _arrays.share_memory(values[written], value):
                raise Error(
                    f"the model writes to input {self._inputs[written]['name']!r}, "
                    f"which shares memory with input {self._inputs[other]['name']!r}"
                )

    def _input_array(self, value: Any, spec: Spec, label: str) -> Any:
        if _arrays.is_array(value):
            return _arrays.dense(value, label, self._gpu)
        if spec["kind"] != "tensor" and _numbers.is_number(value):
            return _numbers.scalar_input(value, spec, label)
        if isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic):
            return _numbers.tensor_input(value, spec["dtype"], label)
        return _arrays.dense(value, label)


def _call_on_host(context: _runtime.Context, method: int, arrays: list[Any]) -> list[Any]:
    return context.run(method, arrays, any(map(_arrays.is_torch, arrays)))


class Model:
    """A compiled model, from `kiln.load` or `kiln.compile`. Any number of threads may call it."""

    def __init__(
        self,
        path: Path | Borrowed,
        threads: int | None = None,
        *,
        device: Any = None,
        kernels: Libraries = None,
        timeout: float | None = None,
        memory_limit: int | None = None,
    ) -> None:
        self._limits = Limits(threads, timeout, memory_limit)
        self._device = None if device is None else _cuda.number_of(device)
        self._kernels = library_paths(kernels)
        libraries = [os.fsencode(library) for library in self._kernels]
        self._source = path
        settings = (self._limits.thread_count, self._device, libraries)
        model = (
            _runtime.Model.borrow(path.contents, *settings)
            if isinstance(path, Borrowed)
            else _runtime.Model.load(os.fsencode(path), *settings)
        )
        description = json.loads(model.describe())
        gpu = (self._device or 0) if description["target"]["name"] == "cuda" else None
        self._contexts_type = StatefulContext if description["state"] else ContextPool
        self._contexts: Contexts = self._contexts_type(model, self._limits)
        self._seeds = Seeds() if description["random"] else None
        self._binding = ForkSafeLock()
        self._calibrated = description["calibrated"]
        self._methods = {
            m["name"]: _Method(i, m, gpu) for i, m in enumerate(description["methods"])
        }
        self._default = "forward" if "forward" in self._methods else next(iter(self._methods))
        self._fixed = {
            m["name"]: FixedArguments.of_export(m) for m in description["methods"] if "fixed" in m
        }
        # The original's own types of containers, where `kiln.compile` has seen any.
        self._containers: Any = None
        # The names in the original's state_dict, where `kiln.compile` has seen it.
        self._persistent: frozenset[str] = frozenset()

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
        """A copy has the present weights, the first state, and no seed."""
        with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
            path = os.path.join(folder, "model.kiln")
            self.save(path)
            with open(path, "rb") as file:
                artifact = file.read()
        known: dict[str, Any] = {"_fixed": self._fixed, "_persistent": self._persistent}
        # A copy can do without a type that cannot be pickled, or imported where it is loaded.
        with contextlib.suppress(Exception):
            known["_containers"] = pickle.dumps(self._containers)
        options = {"device": self._device, "kernels": self._kernels, **vars(self._limits)}
        return functools.partial(_load_bytes, **options), (artifact,), known

    def __setstate__(self, known: dict[str, Any]) -> None:
        vars(self).update(known, _containers=None)
        with contextlib.suppress(Exception):
            self._containers = pickle.loads(known["_containers"])

    def reset_state(self) -> None:
        """Gives the buffers and attributes that methods change their first values again."""
        self._contexts.reset_state()

    def trim(self) -> None:
        """Gives back the idle contexts, working memory and threads. State and calls go on."""
        self._contexts.trim()
        _runtime.trim()

    def manual_seed(self, seed: int) -> None:
        """Makes the random numbers of the calls that follow repeatable."""
        seeds = Seeds(seed)
        self._seeds = self._seeds and seeds

    def method(self, name: str) -> Callable[..., Any]:
        """A compiled method. `model.encode` is short for `model.method("encode")`."""
        if name not in self._methods:
            raise Error(f"the model has no method {name!r}, only {list(self._methods)}")
        return functools.partial(self._call, name)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        own, fixed = self._containers, self._fixed.get(name)
        if own:
            args, kwargs = own.unwrap(args), own.unwrap(kwargs)
        arguments = fixed.drop(args, kwargs) if fixed else (args, kwargs)
        result = self._methods[name].call(self._contexts, self._seeds, *arguments)
        return own.wrap(result) if own else result

    def describe(self) -> dict[str, Any]:
        """What `kiln-run --describe` prints."""
        description: dict[str, Any] = json.loads(self._contexts.model.describe())
        return description

    def save(self, path: Path, *, weights: bool = True) -> None:
        """Writes the artifact atomically, with its present weights or without any."""
        self._contexts.model.save(os.fsencode(path), weights)

    def load_state_dict(
        self,
        state_dict: Mapping[str, Any],
        strict: bool | None = None,
        *,
        prefix: str = "",
        strip_prefix: str = "",
    ) -> IncompatibleKeys:
        """Replaces parameters. Calls under way keep the old ones, as do all after an error.

        By default a parameter that is left out gets a warning, and an unknown name is an error.
        With `strict=True` both are errors, and with `strict=False` both are only returned.
        `strip_prefix` is taken off the names in `state_dict`, and `prefix` is what the model's
        names have in front of them. The state starts afresh.
        """
        if not isinstance(state_dict, Mapping):
            raise Error(f"expected a state_dict, not {type(state_dict).__name__}")
        check = self._contexts.model.check_names(list(state_dict), strip_prefix, prefix)
        check.missing += [name for name in check.absent_buffers if name in self._persistent]
        unknown = set(check.unknown)
        if unknown and (strict is None or strict):
            raise Error(check.describe_unknown())
        if check.missing and strict:
            raise Error(check.describe_missing())
        known = [name for name in state_dict if name not in unknown]
        self._bind(
            [check.stripped(name) for name in known],
            [_arrays.dense_parameter(state_dict[name], f"parameter {name!r}") for name in known],
            prefix,
        )
        if unknown and not known:
            warnings.warn(f"nothing was bound: {check.describe_unknown()}", stacklevel=2)
        if check.missing and strict is None:
            warnings.warn(f"{check.describe_missing()}; the old values stay", stacklevel=2)
        if self._calibrated:
            warnings.warn(
                "mixed precision was calibrated on the weights that the model was compiled with; "
                "its error bound may not hold for these",
                stacklevel=2,
            )
        return IncompatibleKeys(check.missing, check.unknown)

    def _bind(self, names: list[str], arrays: list[Any], prefix: str) -> None:
        with self._binding.lock:
            bound = self._contexts.model.bind(names, arrays, prefix, self._limits.thread_count)
            self._contexts = self._contexts_type(bound, self._limits)


def _load_bytes(
    artifact: bytes, threads: int | None, device: int | None = None, **options: Any
) -> Model:
    with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
        path = os.path.join(folder, "model.kiln")
        try:
            with open(path, "wb") as file:
                file.write(artifact)
        except OSError as error:
            raise Error(f"cannot write {path!r}: {error.strerror}") from None
        return Model(path, threads, device=device, **options)


def load(
    path: Path,
    threads: int | None = None,
    *,
    device: Any = None,
    kernels: Libraries = None,
    timeout: float | None = None,
    memory_limit: int | None = None,
) -> Model:
    """Loads an artifact, which is code: load only what you trust.

    Each call of the model uses at most `threads` threads; by default, as many as the process may
    use. It raises `kiln.Timeout` after `timeout` seconds, and `kiln.Error` before it takes more
    than `memory_limit` bytes.
    A model for a GPU runs on `device`, such as `1` or `"cuda:1"`; by default, on the first.
    `kernels` are the shared libraries that define the model's external kernels.
    """
    return Model(
        path, threads, device=device, kernels=kernels, timeout=timeout, memory_limit=memory_limit
    )
