"""How kiln.ray's replicas form batches of their requests."""

import asyncio
import math
import threading

import kiln
import pytest
from kiln._gathering import Gatherer, check_batching


def answers(gatherer, *requests):
    async def ask():
        return await asyncio.gather(*map(gatherer.answer, requests), return_exceptions=True)

    return asyncio.run(asyncio.wait_for(ask(), 30))


def test_a_full_batch_does_not_wait():
    gatherer = Gatherer(lambda batch: [batch] * len(batch), 2, 3600)
    assert answers(gatherer, *"abcd") == [["a", "b"]] * 2 + [["c", "d"]] * 2


@pytest.mark.parametrize("batch_wait", [0, 0.01])
def test_a_lone_request_is_answered(batch_wait):
    assert answers(Gatherer(lambda batch: [2 * n for n in batch], 8, batch_wait), 21) == [42]


def test_a_failure_spoils_its_request_or_its_batch_and_no_more():
    gatherer = Gatherer(lambda batch: [KeyError() if n < 0 else 6 // n for n in batch], 2, 3600)
    kinds = [KeyError, int, ZeroDivisionError, ZeroDivisionError, int, int]
    assert list(map(type, answers(gatherer, -1, 1, 0, 1, 2, 3))) == kinds


def test_requests_gather_while_a_batch_runs_and_may_be_cancelled():
    started, may_end, batches = threading.Event(), threading.Event(), []

    def run(batch):
        batches.append(batch)
        started.set()
        may_end.wait(30)
        return batch

    async def ask(gatherer):
        running = asyncio.create_task(gatherer.answer("a"))
        await asyncio.to_thread(started.wait, 30)
        first, dropped, last = (asyncio.create_task(gatherer.answer(name)) for name in "bcd")
        await asyncio.sleep(0)
        running.cancel()
        dropped.cancel()
        may_end.set()
        return [await first, await last]

    assert asyncio.run(ask(Gatherer(run, 8, 0))) == ["b", "d"]
    assert batches == [["a"], ["b", "d"]]


@pytest.mark.parametrize(
    ("size", "wait", "name"),
    [(size, 0, "max_batch_size") for size in (0, 1.5, "8")]
    + [(1, wait, "batch_wait") for wait in (-1, math.nan, math.inf, None)],
)
def test_bad_settings_are_refused(size, wait, name):
    with pytest.raises(kiln.Error, match=name):
        check_batching(size, wait)
