"""Random programs against eager PyTorch.

A long run: `./dev python test/python/test_random_programs.py --count 2000 [--target cuda-sim]`.
With `--depth 100` the programs are long chains, each of which must compile within a time limit.
"""

import argparse
import re
import sys
import tempfile
import warnings
from collections import Counter

import pytest
import torch
from deep_programs import generate_deep
from limits import check_within
from oracle import check, failures
from random_programs import Program, Statement, generate, is_sound

BATCH = 20
SECONDS_PER_STEP = 0.3
NAMED_SIZES = [
    [{"n": 5, "m": 18}, {"n": 1, "m": 3}, {"n": 16, "m": 1}],
    [{"n": 8, "m": 3}, {"n": 0, "m": 3}, {"n": 3, "m": 35}],
]


def verdict(message):
    if re.search("CUDA failed|simulator cannot", message):
        return "crashed"
    if status := re.search(r"exit status (-?\d+)", message):
        return "refused" if status[1] == "1" else "crashed"
    return "refused" if message.startswith("Error: ") else "wrong"


def shrink(program, failing):
    """The smallest program found that `failing`, which filters a list of programs, lets through."""
    while found := failing(list(filter(is_sound, program.smaller()))):
        program = min(found, key=lambda each: (len(each.statements), len(each.outputs)))
    return program


def run(seeds, target="cpu", shrinks=True):
    """Yields a verdict and a report for each program that fails."""

    def messages(programs):
        cases = {i: program.case() for i, program in enumerate(programs)}
        return failures(cases, flags=[f"--target={target}"]) if cases else {}

    for batch in sorted({seed // BATCH for seed in seeds}):
        members = [seed for seed in seeds if seed // BATCH == batch]
        programs = [generate(seed, NAMED_SIZES[batch % 2]) for seed in members]
        for index, message in messages(programs).items():
            kind, program = verdict(message), programs[index]
            if shrinks and kind != "refused":
                program = shrink(
                    program,
                    lambda all_, kind=kind: [
                        all_[i] for i, text in messages(all_).items() if verdict(text) == kind
                    ],
                )
                message = messages([program]).get(0, message)
            yield kind, f"{kind}: seed {members[index]}\n{program}{message[:1500]}\n"


def run_deep(seeds, depth, target="cpu"):
    """As `run`, for chains of `depth` steps. One that compiles too slowly counts as crashed."""
    for seed in seeds:
        program = generate_deep(seed, depth)
        try:
            check_within(SECONDS_PER_STEP * depth, program.case(), flags=[f"--target={target}"])
        except Exception as error:
            kind = verdict(f"{type(error).__name__}: {error}")
            yield kind, f"{kind}: seed {seed}\n{program}{str(error)[:1500]}\n"


@pytest.mark.parametrize("seed", range(3))
def test_deep_programs(seed):
    reports = [report for _, report in run_deep([seed], depth=100)]
    assert not reports, reports[0]


def test_random_programs():
    seeds = range(2 * BATCH)
    found = list(run(seeds))
    reports = "\n".join(report for _, report in found)
    assert all(kind == "refused" for kind, _ in found), reports
    assert len(found) <= 0.05 * len(seeds), reports


def test_a_broadcast_size_broadcasts_again():
    def program(x):
        return torch.where(x > 0, x.diagonal(), x.diagonal())

    check(program, torch.randn(7, 5), script=True, shapes=["m,n"], also=[(torch.randn(1, 16),)])


def test_shrinking_keeps_only_what_the_failure_needs():
    lines = {"v0": "x0 + 1", "v1": "x0 * 2", "v2": "v0.sin()", "v3": "v2 + v1"}
    statements = tuple(Statement(f"{name} = {text}", name) for name, text in lines.items())
    program = Program(((torch.ones(2),),), ("2",), statements, ("v3", "v1"))
    small = shrink(program, lambda programs: [p for p in programs if "sin" in p.source()])
    assert small.statements == statements[::2]
    assert generate(7, NAMED_SIZES[0]).source() == generate(7, NAMED_SIZES[0]).source()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--depth", type=int, help="make chains of this many steps")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--no-shrink", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    counts = Counter()
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        seeds = range(options.first, options.first + options.count)
        if options.depth:
            reports = run_deep(seeds, options.depth, options.target)
        else:
            reports = run(seeds, options.target, not options.no_shrink)
        for kind, report in reports:
            counts[kind] += 1
            print(report, flush=True)
    print(f"{options.count - counts.total()} of {options.count} match; {dict(counts)}")
    return counts["wrong"] + counts["crashed"] > 0 or counts["refused"] > 0.05 * options.count


if __name__ == "__main__":
    sys.exit(main())
