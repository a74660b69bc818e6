"""Works on many hosts at once, and keeps Ctrl-C from losing track of any."""

import signal
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import gevent

from hostundo.deploy.fleet.progress import Progress
from hostundo.undo.cli.target import Reports
from hostundo.undo.model import Report, count

MOST_AT_ONCE = 256
_TICK = 0.2
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class HostPool:
    """In its `with` block, Ctrl-C starts no new host. The next one stops waiting for the rest.

    With `patience` 0, as for work that changes nothing, the first one stops waiting too.
    """

    def __init__(self, progress: Progress, patience: int) -> None:
        self.interrupts = 0
        self.reports: Reports = {}
        self.busy: dict[str, gevent.Greenlet] = {}  # after the block: those given up on
        self._waiting: deque[tuple[str, Callable[[str], Report]]] = deque()
        self._progress = progress
        self._patience = patience
        self._told = False

    def __enter__(self) -> "HostPool":
        self._handlers: list[Any] = [signal.signal(each, self._interrupt) for each in _SIGNALS]
        return self

    def __exit__(self, *_: object) -> None:
        gevent.killall(list(self.busy.values()), block=False)
        self._progress.erase()
        for number, handler in zip(_SIGNALS, self._handlers, strict=True):
            signal.signal(number, handler)

    def _interrupt(self, *_: object) -> None:
        self.interrupts += 1

    def start(self, names: Sequence[str], work: Callable[[str], Report]) -> None:
        self._waiting += [(name, work) for name in names]

    def wait(self, is_overdue: Callable[[str], bool] = lambda name: False) -> None:
        """Until every host has its report, or is overdue. Work on those carries on."""
        busy, waiting = self.busy, self._waiting
        while self.interrupts <= self._patience:
            while waiting and len(busy) < MOST_AT_ONCE and not self.interrupts:
                name, work = waiting.popleft()
                busy[name] = gevent.spawn(work, name)
            awaited = [greenlet for name, greenlet in busy.items() if not is_overdue(name)]
            if not awaited and (self.interrupts or not waiting):
                return
            self._show()
            gevent.wait(awaited or list(busy.values()), timeout=_TICK)
            for name in [name for name, greenlet in busy.items() if greenlet.ready()]:
                self.reports[name] = busy.pop(name).get()
                self._progress.count(self.reports[name])

    def _show(self) -> None:
        if self.interrupts and not self._told:
            self._told = True
            self._progress.say(
                f"Interrupted. Waiting for {count(len(self.busy), 'host')} to finish; "
                "Ctrl-C again stops waiting."
            )
        self._progress.draw(self.busy)
