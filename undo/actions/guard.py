"""Ends a guarded run: keeps it, takes it back, or tells what became of it."""

import math
import os
import time

from hostundo.undo.actions.common.guarded import conclude
from hostundo.undo.engine.host import Host
from hostundo.undo.model import HostundoError, Report, Request
from hostundo.undo.model.reports import Fate
from hostundo.undo.runtime import guard, install, uninstall
from hostundo.undo.runtime.boot import await_boot
from hostundo.undo.store import launcher, places
from hostundo.undo.store.ledger import Ledger
from hostundo.undo.store.lock import locked
from hostundo.undo.store.log import Log, Record

_UNCHANGED: Report = {"outcome": "unchanged", "steps": []}


def fire(request: Request, host: Host) -> Report:
    """The guard's unit runs this when nobody has confirmed."""
    if not install.is_present():
        return _UNCHANGED
    await_boot(host)
    while True:
        if guard.details().get("open"):
            guard.await_silence()
        try:
            with locked(math.inf):
                if guard.is_kept():
                    return {**_UNCHANGED, **conclude(host)}
                if guard.has_fired() or not guard.has_beaten():
                    return {**_UNCHANGED, **_take_back(host)}
        except HostundoError as error:
            if error.code != "recording":  # the recorded command has outlived its engine
                raise
        time.sleep(1)


def confirm(request: Request, host: Host) -> Report:
    """Keep the run that is waiting."""
    ended = request.get("ended") if request.get("if_own") else guard.ended()
    if not guard.pending():
        return _UNCHANGED
    await_boot(host)
    with locked():
        if not guard.pending():
            return _UNCHANGED
        implied = request.get("if_own") and not guard.is_kept()
        if implied and not _is_own(request):
            raise guard.unconfirmed()
        # Too late, if a rollback began and was cut short. And no checker has seen a killed run.
        if guard.has_fired() or (implied and not guard.kept_report()):
            return {**_UNCHANGED, "undone": _take_back(host)}
        if not guard.is_kept() and guard.ended() not in ("", ended):
            raise HostundoError(
                "the run was still at work when this login was made, so that proves nothing",
                code="guard-pending",
                fix="run this again",
            )
        guard.keep()
        return {"outcome": "done", "steps": [], **conclude(host)}


def _is_own(request: Request) -> bool:
    from hostundo.undo.runtime.login import caller

    armed = guard.details()
    at_work = armed.get("open") and os.path.exists(places.RECORDING)
    return not at_work and caller.is_same(armed.get("caller", {}), caller.of(request))


def verdict(request: Request, host: Host) -> Report:
    """Report the `fate` of the run with this `token`, once it has ended.

    A run that was cut short is taken back first. A conclusion that was cut short is finished.
    """
    token = request["token"]
    await_boot(host)
    with locked():
        told: Report = {}
        if guard.pending() == token:
            if guard.is_kept():
                return {"outcome": "unchanged", "fate": "kept", **conclude(host)}
            report = guard.kept_report()
            if report and not (guard.has_fired() or request.get("give_up")):
                return {"outcome": "unchanged", "fate": "waiting", "report": report}
            told = {"fate": "undone", "report": report, "undone": _take_back(host)}
        told = told or _fate(token)
        if "undo" in request and not (guard.pending() or os.path.exists(places.RECORDING)):
            told.update(_finish_leaving(host, told["fate"], request["undo"]["giving_up"]))
        return {"outcome": "unchanged", **told}


def _finish_leaving(host: Host, fate: Fate, giving_up: bool) -> Report:
    """hostundo removes the guard before its log, and its log before its launcher."""
    half_gone = not os.path.exists(places.LOG) and launcher.is_installed()
    if fate != "kept" and not half_gone:
        return {}
    host.ledger = Ledger.open()
    if half_gone and giving_up:
        return uninstall.give_up(host, [])
    return {"leftovers": uninstall.tidy_after_undo(host)}


def _take_back(host: Host) -> Report:
    from hostundo.undo.actions.common.taking_back import take_back

    if guard.pending():
        return take_back(host)
    guard.disarm()  # whatever a confirmation that was cut short has left
    return {}


def _fate(token: str) -> Report:
    fate: Report = {"fate": "absent"}
    run = undo = action = None
    for record in Log.open().records():
        what = record.get("type")
        if what == "begin" and record.get("guard") == token:
            fate["fate"], run, action = "half-undone", record["run"], record["action"]
        elif what == "begin" and run and _undoes(record, run):
            fate["fate"], undo = "half-undone", record["run"]
        elif what == "end" and record["run"] == run:
            stands = record["outcome"] == "done" or action != "apply"
            fate["fate"] = "kept" if stands else "half-undone"
        elif what == "end" and record["run"] == undo and record["outcome"] == "done":
            fate["fate"] = "undone"
        elif what == "verdict" and record["token"] == token:
            return {**fate, "report": record["report"], "undone": record["undone"]}
    return fate


def _undoes(begin: Record, run: int) -> bool:
    return begin.get("of") == run or (begin["action"] == "reset" and not begin.get("name"))
