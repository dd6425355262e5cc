"""What each call of a model may use."""

import math
import numbers
import operator
import sys
from dataclasses import dataclass

from kiln import _runtime
from kiln._runtime import Error


@dataclass(frozen=True)
class Limits:
    """The fields are named as `kiln.load` names them. None is no limit."""

    threads: int | None = None
    timeout: float | None = None
    memory_limit: int | None = None

    def __post_init__(self) -> None:
        for name, unit in [("timeout", "seconds"), ("memory_limit", "bytes")]:
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Real) and float(value) > 0):
                raise Error(f"{name} must be a positive number of {unit} or None, not {value!r}")

    @property
    def thread_count(self) -> int:
        """As the runtime takes it."""
        return 0 if self.threads is None else operator.index(self.threads)

    def context_for(self, model: _runtime.Model) -> _runtime.Context:
        most_bytes = math.ceil(min(self.memory_limit or 0, sys.maxsize))
        return _runtime.Context(model, self.thread_count, float(self.timeout or 0), most_bytes)
