"""Turns a request into a report. Every interface comes through here."""

from __future__ import annotations

import binascii
import json
import os
import signal
import sys
from contextlib import suppress
from functools import partial

from hostundo.undo import places, rescue
from hostundo.undo.errors import EXPECTED, HostundoError, explain
from hostundo.undo.host import Host, load
from hostundo.undo.resource import Report

Request = Report
REPORT_MARK = "hostundo-report "
ANSWERED_MARK = "hostundo-answered"
END_MARK = "end"
_LINE = 32_000

ACTIONS = {
    "apply": "actions.apply:apply",
    "boot": "actions.boot:boot",
    "check": "actions.check:check",
    "confirm": "actions.guard:confirm",
    "cleanup": "actions.cleanup:cleanup",
    "diff": "actions.snapshot:diff",
    "facts": "actions.facts:facts",
    "guard": "actions.guard:fire",
    "log": "actions.status:log",
    "record": "actions.record:record",
    "reset": "actions.reset:reset",
    "rollback": "actions.rollback:rollback",
    "snapshot": "actions.snapshot:snapshot",
    "status": "actions.status:status",
    "verdict": "actions.guard:verdict",
    "warm-up": "actions.warm_up:warm_up",
}


def handle(request: Request, host: Host) -> Report:
    """With `dry` set, an action that would change the host only reports its plan."""
    os.umask(0o022)
    rescue.start_afresh()
    host.request = request
    try:
        _require_usable_host()
        action = load(ACTIONS[request["action"]])
        if os.path.exists(places.RECORDING):
            action = partial(load("recording.abandoned:close_first"), action)
        report: Report = action(request, host)
    except EXPECTED as error:
        report = failure(error)
    if report.get("error", {}).get("code") == "guard-pending":
        report["ended"] = load("guard:ended")()
    if host.contents.missing:
        report["missing"] = sorted(host.contents.missing)
    if warnings := [*host.warnings, *host.contents.warnings]:
        report = {**report, "warnings": [*report.get("warnings", ()), *warnings]}
    if any(warning.get("code") == "unexplained-content" for warning in warnings):
        # A fleet's summary repeats notes, but no warnings.
        kept = f"saved contents that the log does not explain are kept in {places.RESCUED}"
        report["notes"] = [
            *report.get("notes", ()),
            {"kind": "log", "id": places.LOG, "message": kept},
        ]
    report = {"action": request["action"], **report}
    _journal({"action": "guard", **report["undone"]} if "undone" in report else report)
    return report


def _journal(report: Report) -> None:
    """Every reset and its reversal, and every run that has deleted or rescued something."""
    notable = report["action"] == "reset" or any(map(report.get, ("deleted", "rescued", "account")))
    if notable and "run" in report:
        load("journal:write")(report)


def failure(error: BaseException, outcome: str = "failed") -> Report:
    code, fix = getattr(error, "code", "failed"), getattr(error, "fix", "")
    return {"outcome": outcome, "error": {"code": code, "message": explain(error), "fix": fix}}


def _require_usable_host() -> None:
    if os.geteuid():
        raise HostundoError(
            "hostundo needs root on this host",
            code="not-root",
            fix="add --sudo when connecting to it, or on the host run: sudo hostundo ...",
        )
    if not os.path.isdir("/run/systemd/system"):
        raise HostundoError(
            "this host was not booted with systemd",
            code="no-systemd",
            fix="apt-get install systemd-sysv (or dnf install systemd), then reboot",
        )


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
        _answer(Host(engine))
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
    request = json.loads(asked)
    report = {"action": request["action"], **problem} if problem else handle(request, host)
    host.contents.close()
    with suppress(OSError):
        # In short lines, since paramiko reads a long one in quadratic time.
        text = json.dumps(report, separators=(",", ":"))
        for start in range(0, len(text), _LINE):
            sys.stdout.write(f"\n{REPORT_MARK}{text[start : start + _LINE]}|")
        print(f"\n{ANSWERED_MARK}", flush=True)
