"""Prints results as Markdown tables."""

from statistics import geometric_mean, median

from bench.measure import Result, Timing
from bench.runtimes import PEERS


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [[cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in rows]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def time_ratio(timing: Timing, base: Timing) -> float:
    """Compares within each round, so that the machine's drift cancels."""
    return median(ours / theirs for ours, theirs in zip(timing.rounds, base.rounds, strict=True))


def timings(result: Result, threads: int) -> str:
    base = result.timings[0]
    ratio_title = f"Time / {base.runtime}"
    rows = [["Runtime", "Median ms", "Range", ratio_title, "Share of peak", "Error", "Setting"]]
    for timing in result.timings:
        seconds = median(timing.rounds)
        rows.append(
            [
                timing.runtime,
                f"{seconds * 1e3:.2f}",
                f"{min(timing.rounds) * 1e3:.2f} to {max(timing.rounds) * 1e3:.2f}",
                f"{time_ratio(timing, base):.2f}",
                f"{result.flops / seconds / result.peak:.0%}",
                f"{timing.error:.0e}",
                timing.setting,
            ]
        )
    return (
        f"{result.workload}, {result.flops / 1e9:.2f} GFLOP, {threads} threads, "
        f"FMA peak {result.peak / 1e9:.0f} GFLOP/s\n\n{table(rows)}"
    )


def footprints(result: Result) -> str:
    def megabytes(count: int) -> str:
        return f"{count / 1e6:.0f} MB"

    rows = [
        ["Runtime", "Source", "Artifact", "Compile", "Compile memory", "First result", "Run memory"]
    ]
    for runtime, footprint in result.footprints.items():
        memory = footprint.compiling.peak_bytes
        rows.append(
            [
                runtime,
                megabytes(footprint.source_bytes),
                megabytes(footprint.artifact_bytes),
                f"{footprint.compiling.seconds:.1f} s",
                f"{megabytes(memory)} ({memory / footprint.source_bytes:.2f} x source)",
                f"{footprint.first_run.seconds * 1e3:.0f} ms "
                f"(LibTorch: {footprint.libtorch_first_run.seconds * 1e3:.0f} ms)",
                megabytes(footprint.first_run.peak_bytes),
            ]
        )
    return table(rows)


def summary(results: list[Result]) -> str:
    """Kiln's speed over that of each workload's fastest peer. Empty unless both ran."""
    speedups = {}
    for result in results:
        by_name = {timing.runtime: timing for timing in result.timings}
        peers = [by_name[peer] for peer in PEERS if peer in by_name]
        if peers and "kiln" in by_name:
            speedups[str(result.workload)] = min(time_ratio(p, by_name["kiln"]) for p in peers)
    if not speedups:
        return ""
    speedups["geometric mean"] = geometric_mean(speedups.values())
    rows = [[name, f"{speedup:.2f}"] for name, speedup in speedups.items()]
    return table([["Workload", "Kiln's speed / fastest peer's"], *rows])
