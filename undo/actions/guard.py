"""Settles a guarded apply: keeps it, rolls it back, or tells what became of it."""

from __future__ import annotations

import math

from hostundo.undo import guard, install
from hostundo.undo.actions import rollback
from hostundo.undo.actions.boot import await_boot
from hostundo.undo.host import Host
from hostundo.undo.ledger import Ledger
from hostundo.undo.lock import locked
from hostundo.undo.log import Log, Record
from hostundo.undo.report import plan_report
from hostundo.undo.requests import Request
from hostundo.undo.resource import Report


def fire(request: Request, host: Host) -> Report:
    """What the guard's unit runs when nobody has confirmed."""
    if not install.is_present():
        return {"outcome": "unchanged", "steps": []}
    await_boot(host)
    with locked(math.inf):
        return _roll_back(host)


def confirm(request: Request, host: Host) -> Report:
    """Keep the apply that is waiting, whichever it is."""
    if not guard.pending():
        return {"outcome": "unchanged", "steps": []}
    await_boot(host)
    with locked():
        if guard.has_fired():  # too late: a rollback began, and was cut short
            _roll_back(host)
        waiting = guard.pending()
        guard.disarm()
    return {"outcome": "done" if waiting else "unchanged", "steps": []}


def verdict(request: Request, host: Host) -> Report:
    """The `fate` of the apply with this `token`, once it has ended.

    That is `kept`, `waiting`, `undone`, `half-undone` or `absent`. One that was cut short is
    rolled back first, and with `give_up` so is one that is waiting.
    """
    token = request["token"]
    await_boot(host)
    with locked():
        report = _fate(token)
        if guard.pending() == token:
            if report["fate"] == "kept" and not guard.has_fired() and not request.get("give_up"):
                return {**report, "fate": "waiting"}
            undone = _roll_back(host)
            told = {name: undone.get(name, []) for name in ("leftovers", "rescued", "notes")}
            return {**_fate(token), **told}
        return report


def _roll_back(host: Host) -> Report:
    ledger = host.ledger = Ledger.open()
    token = guard.pending()
    if token and ledger.trail and ledger.last_apply.get("guard") == token:
        ledger.require_whole()
        plan = rollback.plan_rollback(host)
        return {**plan_report(plan), **rollback.carry_out(plan)}
    guard.disarm()
    # With a token, its apply was killed before it wrote anything.
    leftovers = install.tidy_after_undo(host) if token else []
    outcome = "leftovers" if leftovers else "unchanged"
    return {"outcome": outcome, "steps": [], "leftovers": leftovers}


def _fate(token: str) -> Report:
    fate, run, undo = "absent", None, None
    steps: dict[tuple[str, str], Report] = {}
    for record in Log.open().records():
        what = record.get("type")
        if what == "begin" and record.get("guard") == token:
            fate, run = "half-undone", record["run"]
        elif what == "begin" and run and _undoes(record, run):
            fate, undo = "half-undone", record["run"]
        elif what == "end" and record["outcome"] == "done" and record["run"] in (run, undo):
            fate = "kept" if record["run"] == run else "undone"
        elif what == "change" and record["run"] == run and "wants" in record:
            steps[record["kind"], record["id"]] = _step(record)
    return {"outcome": "unchanged", "fate": fate, "run": run, "steps": list(steps.values())}


def _undoes(begin: Record, run: int) -> bool:
    return begin.get("of") == run or (begin["action"] == "reset" and not begin.get("name"))


def _step(change: Record) -> Report:
    """As much of a plan's step as the log can tell."""
    named = {"kind": change["kind"], "id": change["id"], "title": change["id"], "action": "update"}
    return {**named, "fields": [], "diff": [], "destructive": "", "undo": False, "for_boot": False}
