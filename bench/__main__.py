"""Times Kiln beside eager PyTorch, frozen TorchScript, ONNX Runtime and other peers."""

import argparse
import os
import shlex
import sys
from pathlib import Path

from bench import chart, report, tools, workloads
from bench.measure import MAX_ERRORS, Options, measure
from bench.runtimes import KILN_VARIANTS, ONNX_PEERS, PEERS, QUICK_PEERS
from bench.worker import BenchError


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        metavar="MODEL[:SIZE]",
        default=workloads.DEFAULT,
        help=f"`all`, or any of {', '.join(workloads.MODELS)}, with an optional size such as "
        f"bert-base:1x4 or resnet50:8x160 (default: {' '.join(workloads.DEFAULT)})",
    )
    parser.add_argument(
        "--runtimes",
        default=",".join(["kiln", *QUICK_PEERS]),
        help=f"`all` for every peer, or a list from {', '.join([*KILN_VARIANTS, *PEERS])}; "
        "times are relative to the first (default: %(default)s)",
    )
    parser.add_argument(
        "--precision",
        choices=list(MAX_ERRORS),
        default="original",
        help="for Kiln; each peer takes the fastest that it has, down to this (default: original)",
    )
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("--threads", type=positive, default=cores, help="(default: %(default)s)")
    parser.add_argument("--rounds", type=positive, default=9, help="(default: %(default)s)")
    parser.add_argument(
        "--round-seconds", type=float, default=0.3, help="a runtime's turn (default: %(default)s)"
    )
    parser.add_argument(
        "--kiln-flags", default="", help="for kiln-compile, as in --kiln-flags='--cpu x86-64-v3'"
    )
    parser.add_argument(
        "--footprint",
        action="store_true",
        help="also report compile time, start-up time, peak memory and artifact size",
    )
    parser.add_argument(
        "--export-only", action="store_true", help="write the model files and print their folders"
    )
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the speeds")
    return parser


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    runtimes = ["kiln", *PEERS] if args.runtimes == "all" else args.runtimes.split(",")
    if unknown := [name for name in runtimes if name not in [*KILN_VARIANTS, *PEERS]]:
        parser.error(f"no runtime named {unknown[0]}")
    try:
        names = workloads.ALL if args.models == ["all"] else args.models
        chosen = [workloads.Workload.parse(name) for name in names]
    except ValueError as error:
        parser.error(str(error))
    flags = shlex.split(args.kiln_flags)
    options = Options(
        runtimes,
        args.threads,
        args.rounds,
        args.round_seconds,
        flags,
        args.footprint,
        args.precision,
    )

    status = 0
    results = []
    for workload in chosen:
        try:
            if args.export_only:
                tools.export(workload, not ONNX_PEERS.isdisjoint(runtimes), args.precision)
                print(workload.folder)
                continue
            results.append(result := measure(workload, options))
        except BenchError as error:
            print(f"error: {workload}: {error}", file=sys.stderr)
            status = 1
            continue
        print(report.timings(result, options.threads), flush=True)
        if result.footprints:
            print(report.footprints(result), flush=True)
    print(report.summary(results), end="")
    if args.chart and results:
        args.chart.write_text(chart.draw(results))
    return status


if __name__ == "__main__":
    sys.exit(main())
