"""Takes back the last apply, and only that; or else the run that the guard is waiting on."""

from __future__ import annotations

import os
from functools import partial

from hostundo.undo.actions.common import guarded
from hostundo.undo.actions.common.taking_back import last_run, plan_rollback, roll_back, take_back
from hostundo.undo.engine.host import Host
from hostundo.undo.engine.plan import Plan
from hostundo.undo.engine.report import plan_report, require_approved
from hostundo.undo.model import REVERSIBLE, Report, Request
from hostundo.undo.runtime import guard
from hostundo.undo.runtime.boot import await_boot
from hostundo.undo.store import places
from hostundo.undo.store.lock import locked


def rollback(request: Request, host: Host) -> Report:
    if request.get("dry") or not os.path.exists(places.HOME):
        return _look(request, host)[1]
    await_boot(host)
    with locked():
        if guard.is_kept():
            guarded.conclude(host)
        plan, report = _look(request, host)
        if guard.pending():  # this leads back to what a login has confirmed, so needs no guard
            return {**report, **take_back(host), "steps": report["steps"]}
        if plan is None or report["outcome"] == "blocked":
            return report
        point = host.ledger.rollback_point
        assert point
        return guarded.undo(
            plan, report, partial(roll_back, point), idle=not plan.due, of=point.run
        )


def _look(request: Request, host: Host) -> tuple[Plan | None, Report]:
    found = last_run(host, "" if guard.is_kept() else guard.pending())
    if found is None:
        return None, {"outcome": "unchanged", "steps": []}
    plan = plan_rollback(host, found[1], of_undo=found[0]["action"] not in REVERSIBLE)
    report: Report = {**plan_report(plan), "outcome": "planned", "of": found[0]}
    if plan.vetoed and not guard.pending():
        return plan, {**report, "outcome": "blocked", "steps": []}
    require_approved(report["fingerprints"], request.get("approved"))
    return plan, report
