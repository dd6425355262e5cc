"""Chooses the sizes at which a trace is checked, for as long as time allows. Needs torch."""

import enum
import itertools
import math
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from kiln._decisions import Decision, Line, Recorder, turns
from kiln._named_sizes import NamedSizes, spell
from kiln._sizes import UNBOUNDED, Point
from kiln._tracing import Program

SECONDS = 4.0
# Guesses stop early, since a size with no upper bound can use up any time.
_SHARE_FOR_GUESSES = 0.4
# Stands in for a missing upper bound.
_LARGE_SIZE = 4100
_MOST_SWEPT_SIZES = 4096
_MOST_CORNERS = 16
# How far a check may go beyond the sizes that have been timed.
_LARGEST_STEP = 8


class _Reason(enum.IntEnum):
    """Why a point is wanted, most pressing first."""

    BRANCH = enum.auto()
    BOUND = enum.auto()
    GUESS = enum.auto()


@dataclass
class _Goal:
    point: Point
    reason: _Reason
    place: str = ""
    """The source line that goes another way there."""

    def __str__(self) -> str:
        return spell(self.point) + (f", where {self.place} goes another way" if self.place else "")


def _growth(point: Point, start: Point) -> float:
    return math.prod(max(1, point[name] / max(1, start[name])) for name in point)


class SizeSearch:
    """`check` takes values for the arguments, their sizes, and the source line that led to them.

    It returns False if the program rejects the values.
    """

    def __init__(
        self, program: Program, sizes: NamedSizes, check: Callable[[dict[str, Any], str, str], bool]
    ) -> None:
        self._program, self._sizes, self._check = program, sizes, check
        self._deadline = time.monotonic() + SECONDS
        self._goals: list[_Goal] = []
        self._accepted: dict[tuple[int, ...], bool] = {}
        self._timings: list[tuple[Point, float]] = []
        self._followed: set[tuple[Any, ...]] = set()
        self._numbers: dict[str, list[Decision]] = {}

    def run(self) -> list[str]:
        """Returns what could not be checked."""
        start = self._sizes.clamp(self._sizes.example)
        if not self._try_second_size(start):
            fixed = all(low == high for low, high in self._sizes.bounds.values())
            return [] if fixed else ["found no second size at which to check the trace"]
        self._add_bounds(start)
        unchecked = []
        if not self._add_turns(self._sizes.example):
            unchecked.append("could not look for the trace's branches in a few seconds")
        while self._goals and self._advance():
            pass
        missed = [goal for goal in self._goals if goal.reason != _Reason.GUESS]
        if places := dict.fromkeys(str(goal) for goal in missed):
            unchecked.append(f"could not check the trace in a few seconds at {'; '.join(places)}")
        return [*unchecked, *self._sweep(start)]

    def _try_second_size(self, start: Point) -> bool:
        """Takes whatever time it takes. Sizes that were equal in the example move apart."""
        for factor, step in [(1, 1), (2, 0), (1, -1), (1, 0)]:
            moved = {name: start[name] * factor + step * i for i, name in enumerate(start, 1)}
            point = self._sizes.clamp(moved)
            if point != self._sizes.example and self._try_near(point):
                return True
        return any(
            self._try_near(point)
            for name in start
            if (point := self._sizes.clamp(start | {name: start[name] + 1})) != start
        )

    def _add_bounds(self, start: Point) -> None:
        """Each bound alone, and then the corners."""
        ends = {}
        for name, (low, high) in self._sizes.bounds.items():
            is_bounded = high != UNBOUNDED
            ends[name] = low, (high if is_bounded else start[name] * 4)
            self._add(start | {name: low}, _Reason.BOUND)
            if is_bounded:
                self._add(start | {name: high}, _Reason.BOUND)
            else:
                self._add(start | {name: max(_LARGE_SIZE, ends[name][1])}, _Reason.GUESS)
        declared = {n: high for n, (_, high) in self._sizes.bounds.items() if high != UNBOUNDED}
        self._add(start | declared, _Reason.BOUND)
        for corner in itertools.islice(itertools.product(*ends.values()), _MOST_CORNERS):
            self._add(dict(zip(ends, corner, strict=True)), _Reason.GUESS)

    def _add(self, point: Point, reason: _Reason, place: str = "") -> None:
        point = self._sizes.clamp(point)
        is_known = any(goal.point == point and goal.reason <= reason for goal in self._goals)
        if point != self._sizes.example and not is_known:
            self._goals.append(_Goal(point, reason, place))

    def _add_turns(self, start: Point) -> bool:
        """Follows each named size away from `start`, to where a decision made there changes.

        False if time ran out.
        """
        if time.monotonic() + self._timings[0][1] > self._deadline:
            return False
        recorder = Recorder()
        sources_at = self._program.trace_sources(recorder, self._sizes.inputs(start))
        if sources_at is None or not recorder.decisions:
            return True
        for name, (low, high) in self._sizes.bounds.items():
            if time.monotonic() > self._deadline:
                return False
            size = start[name]
            for other in sorted({size * 2, size + 1, size // 2} - {size, 0}, reverse=True):
                if sources := sources_at(self._sizes.inputs(start | {name: other})):
                    line = Line(size, recorder.sources, other, sources)
                    for decision, sizes in turns(recorder.decisions, line, low, high):
                        self._add_turn(decision, [start | {name: each} for each in sizes], name)
                    break
        return True

    def _add_turn(self, decision: Decision, points: list[Point], name: str) -> None:
        if not decision.is_branch:
            self._numbers.setdefault(name, []).append(decision)
            return
        for i, point in enumerate(points):
            self._add(point, _Reason.GUESS if i % 2 else _Reason.BRANCH, decision.place)

    def _advance(self) -> bool:
        """Checks the most pressing goal within reach, or else takes a step towards one."""
        self._goals.sort(key=lambda goal: (goal.reason, math.prod(goal.point.values())))
        for goal in self._goals:
            if self._is_settled(goal.point) or self._has_time_for(goal.point, goal.reason):
                self._goals.remove(goal)
                self._reach(goal)
                return True
            if goal.reason == _Reason.BRANCH and self._step_towards(goal):
                return True
        return any(self._step_towards(goal) for goal in self._goals)

    def _reach(self, goal: _Goal) -> None:
        reached = self._try_near(goal.point, goal.place)
        # The other side of a branch that did no harm may have branches of its own.
        side = goal.place, *(size > self._sizes.example[n] for n, size in goal.point.items())
        if reached and goal.place and side not in self._followed and self._has_time_for(reached):
            self._followed.add(side)
            self._add_turns(reached)

    def _step_towards(self, goal: _Goal) -> bool:
        """Time is hard to foresee from far smaller sizes."""
        point = goal.point
        known = min((timed for timed, _ in self._timings), key=lambda at: _growth(point, at))
        grown = [name for name in point if point[name] > known[name]]
        for name in grown:
            step = {n: min(point[n], known[n]) for n in point}
            step[name] = min(point[name], max(1, known[name]) * 2)
            if not self._is_settled(step) and self._has_time_for(step, goal.reason):
                self._try_near(step)
                return True
        return False

    def _sweep(self, start: Point) -> Iterator[str]:
        """Python may do anything with a size that it holds as a number, so all are suspect."""
        plans = {name: self._sweep_order(name, start[name]) for name in self._numbers}
        for sizes in itertools.zip_longest(*plans.values()):
            for name, size in zip(plans, sizes, strict=True):
                if size is not None and self._has_time_for(point := start | {name: size}):
                    self._try(point, self._numbers[name][0].place)
        for name, decisions in self._numbers.items():
            low, high = self._sizes.bounds[name]
            done = sum(self._is_settled(start | {name: size}) for size in plans[name])
            if done <= high - low:
                yield (
                    f"{decisions[0].place} takes a number that depends on {name} into Python, "
                    f"and the trace was checked at only {done} values of {name}"
                )

    def _sweep_order(self, name: str, start: int) -> list[int]:
        low, high = self._sizes.bounds[name]
        constants = {each for decision in self._numbers[name] for each in decision.constants}
        hints = sorted(each + offset for each in constants for offset in (-1, 0, 1))
        sizes = range(low, (max(start, _LARGE_SIZE) if high == UNBOUNDED else high) + 1)
        spread = random.Random(0).sample(sizes, min(len(sizes), _MOST_SWEPT_SIZES))
        return [size for size in dict.fromkeys([*hints, *spread]) if low <= size <= high]

    def _has_time_for(self, point: Point, reason: _Reason = _Reason.BOUND) -> bool:
        """Supposes that time grows with the square of each size, as attention's does."""
        left = self._deadline - time.monotonic()
        if reason == _Reason.GUESS:
            left -= SECONDS * (1 - _SHARE_FOR_GUESSES)
        return left > 0 and any(
            (growth := _growth(point, timed)) <= _LARGEST_STEP and seconds * growth**2 <= left
            for timed, seconds in reversed(self._timings)
        )

    def _is_settled(self, point: Point) -> bool:
        return tuple(point.values()) in self._accepted

    def _try_near(self, point: Point, place: str = "") -> Point | None:
        """A point that was checked: this one or, if the program rejects it, one nearby."""
        for points in itertools.chain([[point]], self._sizes.neighbours(point)):
            if accepted := [near for near in points if self._try(near, place)]:
                return accepted[0]
            if self._timings and time.monotonic() > self._deadline:
                break
        return None

    def _try(self, point: Point, place: str) -> bool:
        key = tuple(point.values())
        if key not in self._accepted:
            began = time.monotonic()
            inputs = self._sizes.inputs(point)
            self._accepted[key] = any(self._check(values, spell(point), place) for values in inputs)
            if self._accepted[key]:
                self._timings.append((point, time.monotonic() - began))
        return self._accepted[key]
