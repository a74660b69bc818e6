"""Answers requests: from the command on this host, or from a controller on standard input."""

import binascii
import json
import os
import signal
import sys
from contextlib import suppress

from hostundo.undo.actions.dispatch import dispatch, open_host
from hostundo.undo.engine.host import Host
from hostundo.undo.model import Report, Request, failure
from hostundo.undo.model.requests import ANSWERED_MARK, END_MARK, REPORT_MARK

_LINE = 32_000


def handle(request: Request, host: Host) -> Report:
    report = dispatch(request, host)
    _journal({"action": "guard", **report["undone"]} if "undone" in report else report)
    return report


def _journal(report: Report) -> None:
    """Every reset and its reversal, and every run that has deleted or rescued something."""
    notable = report["action"] == "reset" or any(map(report.get, ("deleted", "rescued", "account")))
    if notable and "run" in report:
        from hostundo.undo.cli import journal

        journal.write(report)


def outlive_the_terminal() -> None:
    """A run is finished even if the connection drops, or someone presses Ctrl-C."""
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)


def serve(engine: bytes) -> None:
    """Answer a controller's requests, until its input ends.

    Each is the engine's heading, the request, contents in pieces, and an end mark. Whoever started
    us has read the first heading.
    """
    while True:
        outlive_the_terminal()
        _answer(open_host(engine))
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a recording takes it over
        if not sys.stdin.buffer.readline():
            os._exit(0)  # tidying up the interpreter would only keep the controller waiting


def _answer(host: Host) -> None:
    asked, problem = sys.stdin.buffer.readline(), None
    for line in sys.stdin.buffer:
        name, _, piece = line.strip().partition(b" ")
        if name.decode() == END_MARK:
            break
        try:
            host.contents.receive(name.decode(), binascii.a2b_base64(piece))
        except (OSError, binascii.Error) as error:
            problem = failure(error)
    else:
        sys.exit("the request was cut short, so nothing was done")
    request: Request = json.loads(asked)
    report = {"action": request["action"], **problem} if problem else handle(request, host)
    host.contents.close()
    with suppress(OSError):
        # In short lines, since paramiko reads a long one in quadratic time.
        text = json.dumps(report, separators=(",", ":"))
        for start in range(0, len(text), _LINE):
            sys.stdout.write(f"\n{REPORT_MARK}{text[start : start + _LINE]}|")
        print(f"\n{ANSWERED_MARK}", flush=True)
