"""The outcomes for each entry and dtype, and the list of expected refusals."""

import collections
from pathlib import Path

from conformance.batches import can_be_exported, judge
from conformance.samples import DTYPES, samples_of

BATCH_SIZE = 150
OUTCOMES = ("matched", "random", "refused", "wrong", "crashed", "untraceable")
REFUSALS = Path(__file__).with_name("refusals.txt")
HEADER = """\
# The OpInfo entries that Kiln refuses, and in which dtypes; `?` marks some samples, not all.
# `./dev python test/python/conformance --update` writes this file.
"""


def measure(cases, limit=None, **options):
    """Yields a record for each (entry, dtype) pair, once all its samples are judged."""
    records, pending = [], []
    # A batch with a refused sample is compiled again, so those that are expected go together.
    refusals = expected_refusals()
    cases = sorted(cases, key=lambda case: case in refusals)
    for position, (name, dtype) in enumerate(cases, 1):
        samples = samples_of(name, dtype, limit)
        record = dict.fromkeys(OUTCOMES, 0) | {"entry": name, "dtype": dtype, "messages": []}
        records.append(record)
        usable = [s for s in samples if options.get("via", "jit") == "jit" or can_be_exported(s)]
        record["untraceable"] = len(samples) - len(usable)
        pending += usable
        if len(pending) < BATCH_SIZE and position < len(cases):
            continue
        by_case = {(record["entry"], record["dtype"]): record for record in records}
        parts = max(round(len(pending) / BATCH_SIZE), 1)
        for part in range(parts):
            batch = pending[part * len(pending) // parts : (part + 1) * len(pending) // parts]
            for sample, outcome, message in judge(batch, **options):
                record = by_case[sample.entry.full_name, sample.dtype_name]
                record[outcome] += 1
                if outcome not in ("matched", "random") and record[outcome] <= 3:
                    record["messages"].append(f"{outcome}: {sample.describe()}: {message}")
        yield records
        records, pending = [], []


def refusal_mark(record):
    compiles = record["matched"] + record["random"]
    return record["dtype"] + ("?" if compiles else "") if record["refused"] else None


def expected_refusals():
    lines = [line.split() for line in REFUSALS.read_text().splitlines() if line[0] != "#"]
    return {(name, mark.rstrip("?")): mark for name, *marks in lines for mark in marks}


def update_refusals(records):
    marks = expected_refusals() | {(r["entry"], r["dtype"]): refusal_mark(r) for r in records}
    by_entry = collections.defaultdict(list)
    for name, dtype in sorted(marks, key=lambda case: (case[0], list(DTYPES).index(case[1]))):
        if marks[name, dtype]:
            by_entry[name].append(marks[name, dtype])
    REFUSALS.write_text(HEADER + "".join(f"{name} {' '.join(m)}\n" for name, m in by_entry.items()))


def faults(records):
    return [
        f"{record['entry']} {record['dtype']}: {text}"
        for record in records
        for text in record["messages"]
        if text.startswith(("wrong", "crashed"))
    ]


def problems(records, is_complete):
    """What is wrong, crashed, or not refused as listed. Some samples cannot prove a `?` wrong."""
    expected, found = expected_refusals(), faults(records)
    for record in records:
        case = f"{record['entry']} {record['dtype']}"
        mark, listed = refusal_mark(record), expected.get((record["entry"], record["dtype"]))
        is_open = not is_complete and (
            (listed or "").endswith("?") or not any(record[o] for o in OUTCOMES[:3])
        )
        if mark != listed and not is_open:
            reasons = [text for text in record["messages"] if text.startswith("refused")]
            found.append(f"{case}: {reasons[0] if reasons else 'not refused'}, listed as {listed}")
    return found


def summary(records):
    """A Markdown table, with a row for each dtype."""
    lines = ["| dtype | entries | that match in full | " + " | ".join(OUTCOMES) + " |"]
    lines.append("|---" * (3 + len(OUTCOMES)) + "|")
    for dtype in DTYPES:
        own = [r for r in records if r["dtype"] == dtype and any(r[o] for o in OUTCOMES[:-1])]
        whole = sum(not any(r[o] for o in OUTCOMES[1:-1]) for r in own)
        totals = [sum(r[o] for r in records if r["dtype"] == dtype) for o in OUTCOMES]
        if own:
            lines.append("| " + " | ".join(map(str, [dtype, len(own), whole, *totals])) + " |")
    return "\n".join(lines)
