"""Times whole calls beside PyTorch's, and the kernels within one."""

import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor

from bench.gpu.case import DEVICE, Case
from bench.gpu.runtime import Model

Call = Callable[[], object]
ROUNDS, MOST_CALLS_IN_ROUND, SECONDS_IN_ROUND = 7, 50, 0.05
PROFILED_CALLS = 5


def milliseconds(calls: dict[str, Call]) -> dict[str, float]:
    """The median of each, from interleaved rounds after one to warm up."""
    times: dict[str, list[float]] = defaultdict(list)
    for is_counted in [False] + [True] * ROUNDS:
        for name, call in calls.items():
            end = time.perf_counter() + SECONDS_IN_ROUND
            for _ in range(MOST_CALLS_IN_ROUND):
                start = time.perf_counter()
                call()
                times[name] += [time.perf_counter() - start] * is_counted
                if start > end:
                    break
    return {name: 1e3 * statistics.median(each) for name, each in times.items()}


def pytorch_calls(case: Case) -> dict[str, Call]:
    """As Kiln's do, they copy the inputs to the GPU and an fp32 result back."""
    dtype = case.precision.dtype
    module = case.on_device(dtype)
    if any(x.dim() == 4 for x in case.inputs.values()) and dtype != torch.float32:
        module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    result = torch.empty(case.expected.shape, pin_memory=DEVICE == "cuda")

    def call_of(model: Callable[..., Tensor]) -> Call:
        def call() -> None:
            moved = (x.to(DEVICE, non_blocking=True) for x in case.inputs.values())
            result.copy_(
                model(*(x.to(dtype) if x.is_floating_point() else x for x in moved)).float()
            )

        # CUDA graphs are recorded in the second call.
        for _ in range(3):
            call()
        return call

    calls = {"eager": call_of(module)}
    if DEVICE == "cuda":
        calls["torch.compile"] = call_of(torch.compile(module, mode="reduce-overhead"))
    return calls


def trace_launches(model: Model) -> list[list[tuple[str, float]]]:
    """For some calls, each launch and the microseconds from the end of the one before to its own.

    Launches overlap, so this is less than one takes alone.
    """
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(PROFILED_CALLS):
            model.run()
    events = [e for e in profiler.events() if e.device_type.name == "CUDA"]
    kernels = sorted(
        (e for e in events if not e.name.startswith("Mem")), key=lambda e: e.time_range.end
    )
    calls, count = [], len(kernels) // PROFILED_CALLS
    for first in range(0, len(kernels), count):
        own = kernels[first : first + count]
        ends = [own[0].time_range.start, *(kernel.time_range.end for kernel in own)]
        names = [re.sub(r"_(with_.*|step\d+)$", "", kernel.name) for kernel in own]
        calls.append([(name, ends[i + 1] - ends[i]) for i, name in enumerate(names)])
    return calls


def kernel_microseconds(model: Model) -> dict[str, float]:
    """What each kernel adds to a call."""
    if model.is_simulated:
        calls = [model.profile()]
    else:
        # The second call makes a graph.
        model.run()
        calls = trace_launches(model)
    totals: dict[str, float] = defaultdict(float)
    name = ""
    for launch in zip(*calls, strict=True):
        # With another of its schedules, a matmul might do this work in its own launch.
        if not (name.startswith("matmul") and launch[0][0].startswith(("normalize", "softmax"))):
            name = launch[0][0]
        totals[name] += statistics.median(time for _, time in launch)
    return totals
