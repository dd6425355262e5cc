"""Compares Kiln with eager PyTorch on PyTorch's own OpInfo samples."""

import argparse
import fnmatch
import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from conformance.results import faults, measure, problems, summary, update_refusals
from conformance.samples import DTYPES, entries


def parse_options():
    parser = argparse.ArgumentParser(prog="conformance", description=__doc__)
    parser.add_argument(
        "entries", nargs="*", default=["*"], help="names, or patterns such as 'nn.*'"
    )
    parser.add_argument("--dtype", action="append", choices=DTYPES, help="default: all four")
    parser.add_argument("--limit", type=int, help="at most this many samples of each entry")
    parser.add_argument(
        "--named-sizes", action="store_true", help="compile for sizes given at run time"
    )
    parser.add_argument(
        "--via", default="jit", choices=["jit", "export", "core"], help="how a sample is saved"
    )
    parser.add_argument("--target", default="cpu", help="as for kiln-compile")
    parser.add_argument("--results", type=Path, help="keeps the results, and resumes from them")
    parser.add_argument("--retry", action="store_true", help="with --results, repeat what failed")
    parser.add_argument("--seconds", type=float, help="start no batch after this long")
    parser.add_argument("--update", action="store_true", help="rewrite the list of refusals")
    return parser.parse_args()


def main():
    options, start = parse_options(), time.monotonic()
    names = [n for n in entries() if any(fnmatch.fnmatchcase(n, p) for p in options.entries)]
    cases = [(name, dtype) for dtype in options.dtype or DTYPES for name in names]
    known = {}
    if options.results and options.results.exists():
        known = {(r["entry"], r["dtype"]): r for r in json.loads(options.results.read_text())}
    remaining = [
        case
        for case in cases
        if case not in known or (options.retry and known[case]["wrong"] + known[case]["crashed"])
    ]
    route = {"flags": [f"--target={options.target}"], "via": options.via}
    for records in measure(remaining, options.limit, named_sizes=options.named_sizes, **route):
        known |= {(record["entry"], record["dtype"]): record for record in records}
        if options.results:
            options.results.write_text(json.dumps(list(known.values())))
        if options.seconds and time.monotonic() - start > options.seconds:
            break

    records = [known[case] for case in cases if case in known]
    if options.update:
        update_refusals(records)
    # The list holds the refusals of traces with fixed sizes.
    is_listed = options.via == "jit" and not options.named_sizes
    found = problems(records, not options.limit) if is_listed else faults(records)
    if len(records) < len(cases) or not cases:
        found.append(f"{len(records)} of {len(cases)} cases have run")
    print(*found, summary(records), sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
