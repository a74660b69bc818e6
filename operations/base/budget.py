"""Limits the processor time and memory that reading one template or archive may take.

The work stays in this process, where a template can reach its host and no fork slows it down.
A timer's signal ends work that takes too long, and the kernel refuses it memory past a limit.
Both are lifted whenever another greenlet, and so another host, has its turn.
"""

import os
import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from threading import get_native_id
from time import monotonic, thread_time
from typing import Any

from greenlet import getcurrent, settrace  # type: ignore[import-untyped]

from hostundo.undo.model import in_units

SECONDS = 1.0
MEMORY = 192 << 20
_TICK = 0.02

_open: dict[object, "Budget | None"] = {}  # by the greenlet that it limits
_earlier_tracer: Any = None


class OutOfTime(BaseException):
    """It is no Exception, so that the library which is at work cannot catch it and carry on."""


OVERRUNS = (OutOfTime, MemoryError)


def overrun(error: BaseException) -> str:
    """Says which limit one of OVERRUNS stands for."""
    if isinstance(error, OutOfTime):
        return f"over the limit of {SECONDS:g} s of processor time"
    return f"over the limit of {in_units(MEMORY)} of memory"


class Budget:
    """Its `with` block raises one of OVERRUNS past a limit. Only the main thread can be limited."""

    def __init__(self) -> None:
        self._left, self.memory = SECONDS, MEMORY
        self.deadline: float | None = None  # None while it is paused
        self._usual = resource.getrlimit(resource.RLIMIT_DATA)

    def __enter__(self) -> "Budget":
        global _earlier_tracer
        if not _hears_ticks(get_native_id()):
            return self
        if not _open:
            _earlier_tracer = settrace(_on_switch)
            signal.setitimer(signal.ITIMER_VIRTUAL, _TICK, _TICK)
        _open[getcurrent()] = self
        self.resume()
        return self

    def __exit__(self, *_: object) -> None:
        self.pause()
        if _open.pop(getcurrent(), None) and not _open:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            settrace(_earlier_tracer)

    def pause(self) -> None:
        deadline, self.deadline = self.deadline, None
        if deadline is not None:
            resource.setrlimit(resource.RLIMIT_DATA, self._usual)
            self._left = deadline - thread_time()

    def resume(self) -> None:
        self.limit_memory()
        self.deadline = thread_time() + self._left

    def limit_memory(self) -> None:
        soft, hard = self._usual
        if used := _memory_in_use(monotonic() // _TICK):
            limit = used + self.memory
            limit = limit if soft == resource.RLIM_INFINITY else min(soft, limit)
            resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


def allow(seconds: float) -> None:
    """Add what the next piece of work may need. Of unused time, at most SECONDS is kept."""
    if (budget := _open.get(getcurrent())) and budget.deadline is not None:
        budget.deadline = min(budget.deadline, thread_time() + SECONDS) + seconds


def spend(seconds: float, memory: int = 0) -> None:
    """Charge the budget for work that it did not measure, or with less than zero, pay it back."""
    if (budget := _open.get(getcurrent())) and budget.deadline is not None:
        budget.deadline -= seconds
        if memory:
            budget.memory -= memory
            budget.limit_memory()


@contextmanager
def unlimited() -> Iterator[None]:
    """Runs our own work, which a template asked for, outside that template's budget."""
    budget = _open.get(getcurrent())
    if budget:
        budget.pause()
        _open[getcurrent()] = None  # so that a switch to this greenlet does not resume it
    try:
        yield
    finally:
        if budget:
            _open[getcurrent()] = budget
            budget.resume()


@cache
def _hears_ticks(thread: int) -> bool:
    try:
        signal.signal(signal.SIGVTALRM, _on_tick)
    except ValueError:  # Python gives signals only to the main thread
        return False
    return True


@lru_cache(1)
def _memory_in_use(tick: float) -> int | None:
    """It is read once a tick, since reading it takes longer than most templates do."""
    with suppress(FileNotFoundError), open("/proc/self/statm", "rb", buffering=0) as statm:
        return int(statm.read(256).split()[5]) * resource.getpagesize()
    return None  # only Linux enforces the limit


def _on_tick(*_: object) -> None:
    budget = _open.get(getcurrent())
    if budget and budget.deadline is not None and thread_time() > budget.deadline:
        budget.__exit__()  # first, since the signal may have interrupted the block's own exit
        raise OutOfTime


def _on_switch(event: str, greenlets: Any) -> None:
    origin, target = greenlets
    if budget := _open.get(origin):
        budget.pause()
    if budget := _open.get(target):
        budget.resume()
    if _earlier_tracer:
        _earlier_tracer(event, greenlets)


def _lift_in_child() -> None:
    """A program that a template starts, as for a fact of this machine, gets the usual limits."""
    for budget in filter(None, _open.values()):
        budget.pause()
    _open.clear()


os.register_at_fork(after_in_child=_lift_in_child)
