"""Runs one runtime in a process of its own, which is stopped while any other is timed.

So every runtime keeps its spinning thread pool, and no pool takes cycles from another.
"""

import ctypes
import multiprocessing
import os
import signal
import time
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from bench import runtimes
from bench.workloads import Workload

# TorchScript profiles a graph twice before it optimises it.
WARM_UP_RUNS = 3
MIN_RUNS_PER_ROUND = 3
PR_SET_PDEATHSIG = 1


class BenchError(Exception):
    """Something could not be measured."""


def output_error(result: Any, workload: Workload) -> float:
    """The largest difference from eager PyTorch over the largest magnitude, in the worst output."""
    outputs = result if isinstance(result, tuple | list) else [result]
    errors = []
    for output, reference in zip(outputs, workload.arrays("outputs").values(), strict=True):
        actual, expected = np.asarray(output), np.asarray(reference, dtype=np.float64)
        if (actual.shape, actual.dtype) != (reference.shape, reference.dtype):
            return float("inf")
        errors.append(np.abs(actual - expected).max() / np.abs(expected).max())
    return float(np.max(errors))


def time_round(run: runtimes.Runner, seconds: float) -> list[float]:
    run()  # Wakes the threads, and refills the caches that the last runtime took.
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < MIN_RUNS_PER_ROUND or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times


def _serve(pipe: Connection, runtime: str, setting: str, workload: Workload, threads: int) -> None:
    # A stopped process would otherwise outlive a parent that is killed.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    run = runtimes.load(runtime, setting, workload, threads)
    for _ in range(WARM_UP_RUNS):
        run()
    pipe.send(output_error(run(), workload))
    while True:
        pipe.send(time_round(run, pipe.recv()))


class Worker:
    def __init__(self, runtime: str, setting: str, workload: Workload, threads: int) -> None:
        self.runtime = runtime
        self.setting = setting
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        arguments = (far_end, runtime, setting, workload, threads)
        self._process = context.Process(target=_serve, args=arguments)
        self._process.start()
        far_end.close()
        self.error: float = self._receive_and_stop()

    def _signal(self, number: signal.Signals) -> None:
        assert self._process.pid is not None
        os.kill(self._process.pid, number)

    def _receive_and_stop(self) -> Any:
        try:
            message = self._pipe.recv()
        except EOFError:
            raise BenchError(f"{self.runtime} ({self.setting}) failed") from None
        self._signal(signal.SIGSTOP)
        return message

    def time_round(self, seconds: float) -> list[float]:
        self._signal(signal.SIGCONT)
        self._pipe.send(seconds)
        return list(self._receive_and_stop())

    def close(self) -> None:
        self._process.kill()
        self._process.join()
