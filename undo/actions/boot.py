"""Writes again what a reboot has lost. The boot unit runs it."""

from __future__ import annotations

import os
from itertools import takewhile

from hostundo.undo import systemd
from hostundo.undo.host import Host
from hostundo.undo.kinds import KINDS, boot_unit
from hostundo.undo.ledger import Ledger
from hostundo.undo.lock import locked
from hostundo.undo.log import Log
from hostundo.undo.plan import Plan, without
from hostundo.undo.report import plan_report, run_report
from hostundo.undo.requests import Request
from hostundo.undo.resource import Report
from hostundo.undo.run import Run

_UNCHANGED: Report = {"outcome": "unchanged", "steps": []}


def boot(request: Request, host: Host) -> Report:
    # Looked at before the lock too: a run that holds it may be waiting for this unit.
    if not _is_due(Ledger.open(), host):
        return _UNCHANGED
    with locked():
        ledger = host.ledger = Ledger.open()
        ledger.require_whole()
        if not _is_due(ledger, host):
            return _UNCHANGED
        wants = without(ledger.wants, ())
        known = (key for key in wants if key.kind in KINDS)
        scope = [key for key in known if host.kind(key.kind).is_volatile(key.id)]
        plan = Plan(host, "boot", wants, scope)
        report = plan_report(plan)
        run = Run(plan)
        run.write()
        run.finish()
        return {**report, **run_report(run)}


def await_boot(host: Host) -> None:
    """Let the boot unit go first. Call it without the lock, which that unit needs."""
    unsettled = os.path.exists(boot_unit.FILE) and not _is_settled(Log.open(), host)
    if unsettled and _is_due(Ledger.open(), host):
        systemd.systemctl("start", units=[boot_unit.NAME], check=False)


def _is_due(ledger: Ledger, host: Host) -> bool:
    """A damaged log counts, so that the unit fails and says why."""
    return bool(ledger.log.damage or (ledger.entries and not _is_settled(ledger.log, host)))


def _is_settled(log: Log, host: Host) -> bool:
    this_boot = takewhile(lambda begin: begin["boot"] == host.boot, log.beginnings())
    return any(begin["action"] in ("boot", "apply") for begin in this_boot)
