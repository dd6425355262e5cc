"""Lends the runtime's contexts to calls."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

from kiln import _runtime
from kiln._limits import Limits
from kiln._runtime import Error

# Runs a method, by its number, on arrays.
Call = Callable[[_runtime.Context, int, list[Any]], list[Any]]

# More than can run at once are worth keeping only while a burst of calls lasts.
_MOST_IDLE = os.cpu_count() or 1


class ForkSafeLock:
    """Has a `lock` that is free in the child of a fork, where the thread that held it is gone.

    Use `lock` itself in a `with`: Ctrl-C could come between a wrapper and its release.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.was_held_at_fork = False
        _LOCKS.add(self)

    def renew(self) -> None:
        self.was_held_at_fork |= self.lock.locked()
        self.lock = threading.Lock()


def _renew_locks() -> None:
    for lock in _LOCKS:
        lock.renew()


_LOCKS: weakref.WeakSet[ForkSafeLock] = weakref.WeakSet()
os.register_at_fork(after_in_child=_renew_locks)


class ContextPool:
    """One set of weights. Each call under way has a context of its own."""

    def __init__(self, model: _runtime.Model, limits: Limits) -> None:
        self.model = model
        self._limits = limits
        self._idle: list[_runtime.Context] = []

    def run(self, call: Call, method: int, arrays: list[Any]) -> list[Any]:
        # pop and append are atomic, so calls take no lock.
        try:
            context = self._idle.pop()
        except IndexError:
            context = None
        context = context or self._limits.context_for(self.model)
        try:
            return call(context, method, arrays)
        finally:
            if len(self._idle) < _MOST_IDLE:
                self._idle.append(context)

    def reset_state(self) -> None:
        """There is none."""

    def trim(self) -> None:
        self._idle = []


class StatefulContext:
    """One set of weights. State lives in a context, so calls take turns with a single one."""

    def __init__(self, model: _runtime.Model, limits: Limits) -> None:
        self.model = model
        self._limits = limits
        self._context: _runtime.Context | None = None
        self._turn = ForkSafeLock()

    def run(self, call: Call, method: int, arrays: list[Any]) -> list[Any]:
        with self._turn.lock:
            if self._turn.was_held_at_fork:
                raise Error("the process forked in the middle of a call; call reset_state() first")
            self._context = self._context or self._limits.context_for(self.model)
            return call(self._context, method, arrays)

    def reset_state(self) -> None:
        with self._turn.lock:
            if self._turn.was_held_at_fork:
                self._context, self._turn.was_held_at_fork = None, False
            if self._context:
                self._context.reset_state()

    def trim(self) -> None:
        """It need not wait for its turn."""
        if context := self._context:
            context.trim()


Contexts = ContextPool | StatefulContext
