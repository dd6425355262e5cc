"""Gathers an event loop's requests into batches, which run on a thread of their own."""

import asyncio
import contextlib
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from kiln._runtime import Error

_Waiting = tuple[Any, "asyncio.Future[Any]"]
Run = Callable[[list[Any]], Sequence[Any]]


class Gatherer:
    """`run` gives an answer or an exception for each request of a batch.

    `serve.batch` starts each batch from the event loop, so the model would idle while that is busy.
    """

    def __init__(self, run: Run, max_batch_size: int, batch_wait: float) -> None:
        self._run, self._max_batch_size, self._batch_wait = run, max_batch_size, batch_wait
        self._waiting = queue.SimpleQueue[_Waiting]()
        threading.Thread(target=self._work, name="kiln-batches", daemon=True).start()

    async def answer(self, request: Any) -> Any:
        future = asyncio.get_running_loop().create_future()
        self._waiting.put((request, future))
        return await future

    def _work(self) -> None:
        while True:
            if batch := [each for each in self._next_batch() if not each[1].cancelled()]:
                requests, futures = zip(*batch, strict=True)
                futures[0].get_loop().call_soon_threadsafe(
                    _deliver, futures, self._answers(list(requests))
                )

    def _next_batch(self) -> list[_Waiting]:
        batch = [self._waiting.get()]
        deadline = time.monotonic() + self._batch_wait
        with contextlib.suppress(queue.Empty):
            while len(batch) < self._max_batch_size:
                batch.append(self._waiting.get(timeout=max(0, deadline - time.monotonic())))
        return batch

    def _answers(self, requests: list[Any]) -> Sequence[Any]:
        try:
            return self._run(requests)
        except Exception as error:
            return [error] * len(requests)


def check_batching(max_batch_size: int, batch_wait: float) -> None:
    if not isinstance(max_batch_size, int) or max_batch_size < 1:
        raise Error(f"max_batch_size must be a whole number from 1 up, not {max_batch_size!r}")
    if not isinstance(batch_wait, int | float) or not 0 <= batch_wait <= threading.TIMEOUT_MAX:
        raise Error(f"batch_wait must be a number of seconds from 0 up, not {batch_wait!r}")


def _deliver(futures: Sequence["asyncio.Future[Any]"], answers: Sequence[Any]) -> None:
    for future, answer in zip(futures, answers, strict=True):
        if not future.cancelled():
            (future.set_exception if isinstance(answer, Exception) else future.set_result)(answer)
