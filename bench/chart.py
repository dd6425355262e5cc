"""Draws results as an SVG bar chart."""

from bench.measure import Result
from bench.report import time_ratio

LABELS_WIDTH, BAR_WIDTH, BAR_HEIGHT, GAP = 250, 400, 14, 12


def draw(results: list[Result]) -> str:
    """A bar per runtime, for its speed relative to that of the workload's first."""
    speeds = [[1 / time_ratio(t, r.timings[0]) for t in r.timings] for r in results]
    scale = BAR_WIDTH / max(map(max, speeds))
    shapes = []
    top = GAP
    for result, row in zip(results, speeds, strict=True):
        shapes.append(f'<text x="8" y="{top + 11}" font-weight="bold">{result.workload}</text>')
        for timing, speed in zip(result.timings, row, strict=True):
            colour = "#c2410c" if timing is result.timings[0] else "#94a3b8"
            end, baseline = LABELS_WIDTH + round(speed * scale), top + 11
            shapes += [
                f'<text x="{LABELS_WIDTH - 6}" y="{baseline}" text-anchor="end">'
                f"{timing.runtime}</text>",
                f'<path d="M{LABELS_WIDTH} {top}H{end}v{BAR_HEIGHT - 2}H{LABELS_WIDTH}" '
                f'fill="{colour}"/>',
                f'<text x="{end + 4}" y="{baseline}">{speed:.2f}</text>',
            ]
            top += BAR_HEIGHT
        top += GAP
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABELS_WIDTH + BAR_WIDTH + 40}" '
        f'height="{top}" font-family="sans-serif" font-size="11">\n'
        f'<rect width="100%" height="100%" fill="white"/>\n{"".join(shapes)}\n</svg>\n'
    )
