"""A host's engine as the controller sees it: one exchange for a whole request."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from hostundo.facts.transport import wire
from hostundo.facts.transport.guard import guarded
from hostundo.facts.transport.payload import Payload
from hostundo.undo.model import REVERSIBLE, HostundoError, Report, Request
from hostundo.undo.runtime.guard import WINDOW

Lines = Callable[[], Iterator[str]]
RequestLines = Callable[[bool], Iterator[str]]

_NOT_OURS = HostundoError(
    "a file that is shared with another name has drifted, and only that spec has its content",
    code="conflict",
    fix="apply the other spec first; `hostundo check` shows the file",
)


class Engine:
    """A way to reach a host supplies `run`, and `fresh_login` if it is remote."""

    # Seconds for a host that is out of reach after a change to roll back and answer again.
    return_patience: float = WINDOW + 30

    lacks_engine = False  # on its disk, as far as we know; a wrong guess costs only time
    _python = ""

    @property
    def remote(self) -> bool:
        """Whether a change to the host could cut us off from it."""
        return False

    @property
    def variables(self) -> Mapping[str, Any]:
        """What templates may use for this host."""
        return {}

    @property
    def login(self) -> Mapping[str, str]:
        """What is known of how we logged in: the `method`, and the public `key`."""
        return {}

    def run(self, command: str, lines: Lines) -> tuple[str, str]:
        """Run a shell command as root with that input, and return its output and its errors."""
        raise NotImplementedError

    def exchange(self, lines: RequestLines) -> tuple[str, str]:
        """Hand a request to the engine. `lines` is told whether that is running already."""
        return self.run(wire.COMMAND, lambda: lines(False))

    def fresh_login(self) -> AbstractContextManager["Engine"]:
        """The same host over a new connection. Raises HostundoError if there is none to be had."""
        raise NotImplementedError

    def change(
        self, request: Request, payload: Payload | None = None, asked_for: Collection[str] = ()
    ) -> Report:
        """Like `call`, for any request that may change the host.

        A remote change is guarded, unless the request has `guard: False` or the host's data has
        `hostundo_guard=False`: it stays only if a fresh login confirms it. Its report then has
        `guard`: "confirmed", "fired" or "unknown".
        """
        host = self.variables.get("host")
        if host is not None and host.data.get("hostundo_guard") is False:
            request = {**request, "guard": False}
        if not self.remote or request.get("dry"):
            return self.call(request, payload, asked_for)
        return guarded(self, request, lambda sent: self.call(sent, payload, asked_for))

    def glance(self, request: Request, payload: Payload | None = None) -> Report:
        """The request's plan, or just "planned" if an engine's presence or absence shows it."""
        planned: Report = {"action": request["action"], "outcome": "planned"}
        dry: Request = {**request, "dry": True}
        payload = payload or Payload()
        lines = self._lines(dry, payload, ())
        if request["action"] == "apply":
            answer = self._ask(dry, lines)
            certain = answer == 0  # it was never prepared
        elif request["action"] == "reset" and not request.get("name"):
            answer = self._ask(dry, lambda running: lines(True) if running else iter([wire.PROBE]))
            certain, self.lacks_engine = answer != 0, answer == 0
        else:
            return self.call(dry, payload)
        if isinstance(answer, int):
            return planned if certain else self.call(dry, payload)
        return self.call(dry, payload) if _wants_more(answer) else answer

    def call(
        self, request: Request, payload: Payload | None = None, asked_for: Collection[str] = ()
    ) -> Report:
        """The host's report. It never raises for a host's failure: the report tells of it.

        If the host lacks the engine, or contents that it needs, they are sent with the request
        again. Passing a plan's `missing` as `asked_for` saves that second exchange.
        """
        payload, sent = payload or Payload(), set(asked_for)
        dry = bool(request.get("dry"))
        installs = request["action"] in REVERSIBLE and not dry
        while True:
            if self.lacks_engine and installs:
                sent |= payload.libraries
            report = self._ask(request, self._lines(request, payload, sent))
            if isinstance(report, int):
                continue
            if installs and report["outcome"] == "done":
                self.lacks_engine = False
            if not _wants_more(report, dry=dry):
                return report
            lacking = set(filter(payload.has, report["missing"])) - sent
            if not lacking:
                return wire.failed(request, _NOT_OURS) if report["outcome"] == "planned" else report
            sent |= lacking

    def _lines(self, request: Request, payload: Payload, sent: Collection[str]) -> RequestLines:
        def lines(running: bool) -> Iterator[str]:
            whole = self.lacks_engine and not running
            return wire.request_lines(
                request, payload, sent, with_engine=whole, python=self._python
            )

        return lines

    def _ask(self, request: Request, lines: RequestLines) -> Report | int:
        """If no engine took the request, the size of the one that the host has."""
        try:
            output, errors = self.exchange(lines)
        except HostundoError as error:
            return wire.lost(request, str(error))
        if other := re.search(rf"(?m)^{wire.NO_ENGINE} (\d+) (\S+)", output):
            self._python, self.lacks_engine = other[2], True
            return int(other[1])
        return wire.read_report(request, output, errors)


def _wants_more(report: Report, *, dry: bool = True) -> bool:
    """Whether contents that the host lacks have kept it from answering in full."""
    answered = "run" in report or (dry and report["outcome"] == "planned")
    return bool(report.get("missing")) and not answered
