"""One line on a terminal's standard error that says how far the hosts have come."""

import os
import sys
import time
from collections import Counter
from collections.abc import Collection

from hostundo.undo.cli.output.hosts import fold, state_of
from hostundo.undo.cli.output.terminal import is_lively, show
from hostundo.undo.model import Report, printable

_ERASE = "\r\033[K"


class Progress:
    def __init__(self, doing: str, total: int) -> None:
        self._doing, self._total = doing, total
        self._states: Counter[str] = Counter()
        self._start = time.monotonic()
        self._drawn = ""

    def count(self, report: Report) -> None:
        self._states[state_of(report)] += 1

    def draw(self, busy: Collection[str]) -> None:
        if not is_lively(sys.stderr):
            return
        head = f"{self._doing} {self._states.total()}/{self._total}"
        parts = [f"{head} ({time.monotonic() - self._start:.0f} s)"]
        parts += [f"{number} {state}" for state, number in self._states.items()]
        parts += [f"at work: {', '.join(fold(busy))}"] if busy else []
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        self._write(printable(", ".join(parts))[: width - 1])

    def say(self, text: str) -> None:
        self.erase()
        show([("~", text)], sys.stderr)

    def erase(self) -> None:
        self._write("")

    def _write(self, line: str) -> None:
        if line != self._drawn:
            print(_ERASE + line, end="", file=sys.stderr, flush=True)
            self._drawn = line
