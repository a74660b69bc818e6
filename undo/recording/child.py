"""Runs the recorded command, and outlives whatever ends it."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from hostundo.undo.model import HostundoError, Report, Request, State
from hostundo.undo.store import places
from hostundo.undo.system.processes import start_time

OUTPUT_KEPT = 64 << 10


def require_runnable(command: Sequence[str]) -> None:
    from shutil import which

    if not which(command[0]):
        raise HostundoError(
            "the command's first word is not a program that can be run on this host",
            code="no-command",
            fix="check its spelling and mode; for a script or a pipeline use: -- sh -c '...'",
        )


class Child:
    """Once this object exists, a signal stops or prevents the command, and never stops us."""

    def __init__(self, *, attached: bool) -> None:
        self._attached = attached
        self._process: subprocess.Popen[bytes] | None = None
        self._interrupted = False
        # The terminal sends these two to the command itself.
        for number in (signal.SIGTERM, *((signal.SIGINT, signal.SIGHUP) if attached else ())):
            signal.signal(number, self._signalled)

    def _signalled(self, number: int, _: object) -> None:
        self._interrupted = True
        if self._process and number == signal.SIGTERM:
            self._process.terminate()

    def run(self, request: Request, started: Callable[[State], None]) -> Report:
        """Run the command, and report its `status` and `output`."""
        if self._interrupted:
            raise HostundoError("interrupted before the command was started", code="interrupted")
        streams: dict[str, Any] = {"stdout": 2} if request.get("quiet") else {}
        if not self._attached:
            kept = os.open(places.HOME, os.O_TMPFILE | os.O_RDWR, 0o600)
            streams = {"stdin": subprocess.DEVNULL, "stdout": kept, "stderr": kept}

        def announce() -> None:
            """The child notes its own pid before the command starts, in case we are killed."""
            with suppress(OSError):
                started({"pid": os.getpid(), "since": start_time(os.getpid())})

        process = self._process = subprocess.Popen(
            request["command"], umask=request.get("umask", -1), preexec_fn=announce, **streams
        )
        status = process.wait()
        ran: Report = {"status": status if status >= 0 else 128 - status}
        if not self._attached:
            start = max(os.fstat(kept).st_size - OUTPUT_KEPT, 0)
            ran["output"] = os.pread(kept, OUTPUT_KEPT, start).decode(errors="replace")
            os.close(kept)
        return ran


def is_running(process: State) -> bool:
    return process["since"] is not None and start_time(process["pid"]) == process["since"]
