"""Measures one workload: checks every runtime's outputs, then times them in interleaved rounds."""

import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from bench import tools
from bench.runtimes import KILN_VARIANTS, ONNX_PEERS, peer_settings
from bench.worker import BenchError, Worker
from bench.workloads import Workload

# Random weights magnify rounding far more than trained ones do.
MAX_ERRORS = {"original": 1e-3, "fp16": 1e-2, "bf16": 1e-1, "int8": 0.3, "int4": 1.0}
AUDITION_ROUNDS = 3
START_UP_ROUNDS = 3


@dataclass(frozen=True)
class Options:
    runtimes: list[str]
    threads: int
    rounds: int
    round_seconds: float
    kiln_flags: list[str]
    footprint: bool
    precision: str

    def precision_of(self, runtime: str) -> str:
        variant = KILN_VARIANTS.get(runtime)
        return (variant and variant.precision) or self.precision


@dataclass(frozen=True)
class Footprint:
    source_bytes: int
    artifact_bytes: int
    compiling: tools.Cost
    first_run: tools.Cost
    libtorch_first_run: tools.Cost


@dataclass
class Timing:
    runtime: str
    setting: str
    error: float
    # The median time of a run, in each round.
    rounds: list[float]


@dataclass
class Result:
    workload: Workload
    flops: int
    peak: float = 0.0
    timings: list[Timing] = field(default_factory=list)
    footprints: dict[str, Footprint] = field(default_factory=dict)


def _interleave(workers: list[Worker], rounds: int, seconds: float) -> list[list[float]]:
    """The machine's speed drifts, so workers take turns, and each round starts with another."""
    medians: list[list[float]] = [[] for _ in workers]
    for first in range(rounds):
        for turn in range(len(workers)):
            index = (first + turn) % len(workers)
            medians[index].append(median(workers[index].time_round(seconds)))
    return medians


def _start_fastest(
    runtime: str, settings: list[str], workload: Workload, options: Options, stack: ExitStack
) -> list[Worker]:
    """One worker, or none for a peer that cannot run the model in any setting."""
    # A peer's narrow settings compete whatever their error, which the report gives.
    is_bounded = runtime in KILN_VARIANTS or options.precision == "original"
    bound = MAX_ERRORS[options.precision_of(runtime)] if is_bounded else sys.float_info.max
    workers = []
    for setting in settings:
        try:
            worker = Worker(runtime, setting, workload, options.threads)
        except BenchError as error:
            if runtime in KILN_VARIANTS:
                raise
            print(f"warning: {workload}: {error}, and is left out", file=sys.stderr)
            continue
        stack.callback(worker.close)
        if not worker.error <= bound:
            raise BenchError(f"{runtime} is wrong: error {worker.error:.2g}, more than {bound:g}")
        workers.append(worker)
    if len(workers) < 2:
        return workers
    times = [min(rounds) for rounds in _interleave(workers, AUDITION_ROUNDS, options.round_seconds)]
    fastest = workers.pop(times.index(min(times)))
    for worker in workers:
        worker.close()
    return [fastest]


def _first_runs(workload: Workload, artifact: Path, threads: int) -> tuple[tools.Cost, tools.Cost]:
    """Kiln's and LibTorch's, in the round with the median ratio."""
    rounds = [
        (tools.run_once(workload, artifact, threads), tools.run_libtorch_once(workload, threads))
        for _ in range(START_UP_ROUNDS)
    ]
    return sorted(rounds, key=lambda pair: pair[0].seconds / pair[1].seconds)[len(rounds) // 2]


def measure(workload: Workload, options: Options) -> Result:
    facts = tools.export(workload, not ONNX_PEERS.isdisjoint(options.runtimes), options.precision)
    result = Result(workload, facts["flops"])
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = []
        for runtime in options.runtimes:
            if variant := KILN_VARIANTS.get(runtime):
                artifact = scratch / f"{runtime}.kiln"
                variant = replace(variant, precision=options.precision_of(runtime))
                compiling = tools.compile_variant(
                    workload, variant, facts["named_shapes"], options.kiln_flags, artifact
                )
                if options.footprint:
                    result.footprints[runtime] = Footprint(
                        (workload.folder / "model.pt").stat().st_size,
                        artifact.stat().st_size,
                        compiling,
                        *_first_runs(workload, artifact, options.threads),
                    )
                settings = [str(artifact)]
            else:
                settings = peer_settings(runtime, workload, options.precision)
            workers += _start_fastest(runtime, settings, workload, options, stack)

        peaks = [tools.fma_peak(options.threads) for _ in range(2)]
        medians = _interleave(workers, options.rounds, options.round_seconds)
        peaks += [tools.fma_peak(options.threads) for _ in range(2)]

    result.peak = max(peaks)
    for worker, rounds in zip(workers, medians, strict=True):
        setting = "" if worker.runtime in KILN_VARIANTS else worker.setting
        result.timings.append(Timing(worker.runtime, setting, worker.error, rounds))
    return result
