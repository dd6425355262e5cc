"""Runs an artifact on a Ray cluster: over a dataset, or behind Ray Serve."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray
from ray import serve
from starlette.requests import Request
from starlette.responses import Response

from kiln import _tools
from kiln._batching import Arrays, Batcher, Layout
from kiln._gathering import Gatherer, check_batching
from kiln._model import Borrowed, Model, Path
from kiln._runtime import Error, Timeout

__all__ = ["deployment", "predict", "release"]

_NAMESPACE = "kiln"


def predict(
    dataset: Any,
    artifact: Path,
    *,
    batch_size: int = 64,
    pad: Mapping[str, float] | None = None,
    method: str | None = None,
    load: Mapping[str, Any] | None = None,
    num_cpus: float = 1,
    workers: int | None = None,
    **ray_options: Any,
) -> Any:
    """Adds a column for each output to a Ray dataset that has one for each input.

    `pad` has the value that fills each input up, where its rows differ in a named size. Each of
    `workers` has `num_cpus` threads; by default there are as many as the cluster has room for.
    `load` has options of `kiln.load`, and `ray_options` go to `map_batches`.
    """
    job = _Job(Layout(_describe(artifact), method, pad or {}), load or {})
    pool = ray.data.ActorPoolStrategy(size=workers)
    return dataset.map_batches(
        _Predictor,
        fn_constructor_args=(_Stored(ray.put(_contents(artifact))), job),
        batch_size=batch_size,
        batch_format="numpy",
        compute=pool,
        num_cpus=num_cpus,
        **ray_options,
    )


def deployment(
    artifact: Path,
    *,
    max_batch_size: int = 32,
    batch_wait: float = 0.0,
    pad: Mapping[str, float] | None = None,
    method: str | None = None,
    load: Mapping[str, Any] | None = None,
    num_cpus: float = 1,
    **serve_options: Any,
) -> Any:
    """An application for `serve.run`. A request is one row: a dict, or over HTTP a JSON object.

    Requests that arrive while a batch runs form the next, which waits `batch_wait` seconds for
    more. `pad` and `load` are as for `predict`, and `serve_options` go to `serve.deployment`.
    """
    check_batching(max_batch_size, batch_wait)
    job = _Job(Layout(_describe(artifact), method, pad or {}), load or {})
    contents = _contents(artifact)
    name = _keeper_name(contents)
    keeper = _Keeper.options(  # type: ignore[attr-defined]
        name=name, namespace=_NAMESPACE, lifetime="detached", get_if_exists=True
    ).remote()
    ray.get(keeper.keep.remote([ray.put(contents)]))
    actor_options = {"num_cpus": num_cpus} | serve_options.pop("ray_actor_options", {})
    # One batch runs while the next gathers.
    options = {"name": "Model", "max_ongoing_requests": 2 * max_batch_size} | serve_options
    deployed = serve.deployment(_Replica, ray_actor_options=actor_options, **options)
    return deployed.bind(name, job, max_batch_size, batch_wait)


def release(artifact: Path) -> None:
    """Drops the copy that `deployment` left on the cluster. No new replica can then start."""
    ray.kill(_keeper(_keeper_name(_contents(artifact))))


def _describe(artifact: Path) -> Any:
    """Without loading it, since it may be for other machines than this."""
    return json.loads(_tools.run("kiln-run", [os.path.abspath(artifact), "--describe"]))


def _contents(artifact: Path) -> Any:
    return np.memmap(artifact, mode="r").view(np.ndarray)


def _keeper_name(contents: Any) -> str:
    return f"artifact-{hashlib.sha256(contents).hexdigest()}"


def _keeper(name: str) -> Any:
    try:
        return ray.get_actor(name, namespace=_NAMESPACE)
    except ValueError:
        raise Error("the cluster does not have this artifact; deploy it again") from None


@dataclass(frozen=True)
class _Stored:
    """An artifact in Ray's object store, which copies it to a node once, into shared memory."""

    reference: Any

    def load(self, options: Mapping[str, Any]) -> Model:
        cpus = ray.get_runtime_context().get_assigned_resources().get("CPU", 0)
        return Model(Borrowed(ray.get(self.reference)), **{"threads": max(1, int(cpus)), **options})


@dataclass(frozen=True)
class _Job:
    layout: Layout
    load_options: Mapping[str, Any]

    def start(self, artifact: _Stored) -> Batcher:
        return Batcher(artifact.load(self.load_options), self.layout)


@ray.remote(num_cpus=0)
class _Keeper:
    """Owns an artifact, since replicas outlive the process that deployed them."""

    def __init__(self) -> None:
        self._stored: _Stored | None = None

    def keep(self, references: list[Any]) -> None:
        self._stored = self._stored or _Stored(ray.put(ray.get(references[0])))

    def stored(self) -> _Stored | None:
        return self._stored


class _Predictor:
    def __init__(self, artifact: _Stored, job: _Job) -> None:
        self._layout = job.layout
        self._batcher = job.start(artifact)

    def __call__(self, columns: Arrays) -> Arrays:
        rows = zip(*columns.values(), strict=True)
        read = [self._layout.read(dict(zip(columns, row, strict=True))) for row in rows]
        results = list(map(_unless_error, self._batcher.run(read)))
        added = {name: [result[name] for result in results] for name in self._layout.outputs}
        return {**columns, **{name: _column(arrays) for name, arrays in added.items()}}


def _column(arrays: list[Any]) -> Any:
    return np.stack(arrays) if len({array.shape for array in arrays}) == 1 else arrays


def _unless_error(result: Arrays | Error) -> Arrays:
    if isinstance(result, Error):
        raise result
    return result


class _Replica:
    def __init__(self, keeper: str, job: _Job, max_batch_size: int, batch_wait: float) -> None:
        self._layout = job.layout
        batcher = job.start(ray.get(_keeper(keeper).stored.remote()))
        self._gatherer = Gatherer(batcher.run, max_batch_size, batch_wait)

    async def __call__(self, request: Request | Mapping[str, Any]) -> Any:
        if not isinstance(request, Request):
            return await self._answer(request)
        try:
            outputs = await self._answer(await request.json())
        except (Error, ValueError) as error:
            return _json({"error": str(error)}, status=504 if isinstance(error, Timeout) else 400)
        return _json({name: array.tolist() for name, array in outputs.items()}, status=200)

    async def _answer(self, row: Any) -> Any:
        if not isinstance(row, Mapping):
            raise Error(f"a request maps input names to values, and is no {type(row).__name__}")
        return await self._gatherer.answer(self._layout.read(row))


def _json(body: Mapping[str, Any], status: int) -> Response:
    """Starlette's own response refuses infinities, which a model may well return."""
    return Response(json.dumps(body), status, media_type="application/json")
