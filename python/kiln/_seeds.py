"""Gives a model one sequence of random numbers, whichever contexts its calls borrow."""

import itertools
import operator
import secrets
from typing import Any

from kiln import _runtime
from kiln._contexts import Call
from kiln._runtime import Error


class Seeds:
    def __init__(self, seed: int | None = None) -> None:
        """Without a seed each call gets a new one, so the children of a fork differ too."""
        self._seed = None if seed is None else operator.index(seed)
        if not -(2**63) <= (self._seed or 0) < 2**64:
            raise Error(f"a seed must fit in 64 bits, and {seed} does not")
        self._calls = itertools.count()

    def before(self, call: Call) -> Call:
        def seeded(context: _runtime.Context, method: int, arrays: list[Any]) -> list[Any]:
            seed = secrets.randbits(64) if self._seed is None else self._seed % 2**64
            context.seed(seed, next(self._calls))
            return call(context, method, arrays)

        return seeded
