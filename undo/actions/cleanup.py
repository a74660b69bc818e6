"""Takes the claimed node down to a level. The host stays prepared, and the claims stay."""

from __future__ import annotations

import os

from hostundo.undo import guard, hooks, install, places, systemd
from hostundo.undo.actions import guarded
from hostundo.undo.actions.boot import await_boot
from hostundo.undo.errors import HostundoError
from hostundo.undo.files.in_place import finish_writes
from hostundo.undo.host import Host
from hostundo.undo.kinds.claim import claims_of
from hostundo.undo.ledger import Ledger
from hostundo.undo.lock import locked
from hostundo.undo.node.claims import KIND, Claim, of_sort
from hostundo.undo.node.cleanup import LEVELS, Cleanup
from hostundo.undo.plan import Plan, without
from hostundo.undo.report import plan_report, require_approved, run_report
from hostundo.undo.requests import Request
from hostundo.undo.resource import Report
from hostundo.undo.run import Run


def cleanup(request: Request, host: Host) -> Report:
    """Takes `level`: stop, unmount or wipe."""
    if request.get("level") not in LEVELS:
        message = f"{request.get('level')!r} is not a level of cleanup"
        raise HostundoError(message, code="usage", fix=f"use one of {', '.join(LEVELS)}")
    if request.get("dry") or not os.path.exists(places.HOME):
        return _look(request, host)[2]
    await_boot(host)
    with locked():
        guard.require_settled()
        finish_writes()  # or a file that a killed cleanup was restoring would pass for restored
        plan, work, report = _look(request, host)
        if report["outcome"] != "planned":
            return report

        def carry_out(run: Run) -> Report:
            run.write()
            work.run()
            run.finish()
            install.keep_caches(host)
            return run_report(run)

        about = {"level": request["level"]}
        if request.get("token") and request["level"] != "wipe":
            about["stopped"] = _running_units(plan)
        idle = not (report["steps"] or hooks.listed(host.ledger.wants))
        return guarded.undo(plan, report, carry_out, idle=idle, **about)


def _running_units(plan: Plan) -> list[str]:
    claims = of_sort(map(Claim, plan.steps.values()), "unit")
    shown = systemd.show([claim.name for claim in claims], "ActiveState")
    return [name for name, unit in shown.items() if systemd.is_running(unit)]


def _look(request: Request, host: Host) -> tuple[Plan, Cleanup, Report]:
    ledger = host.ledger = Ledger.open()
    ledger.require_whole()
    wants = without(ledger.wants, ())
    keys = [key for key in wants if key.kind == KIND and ledger.entries[key].original]
    plan = Plan(host, "cleanup", wants, keys)
    for key in plan.steps.keys() - keys:  # drift is for an apply to put right
        del plan.steps[key]
    kind = claims_of(host)
    work = kind.cleanup = Cleanup(host, list(map(Claim, plan.steps.values())), request["level"])
    work.review()
    # The claims do not change, but each has its part of the plan to show.
    for step in plan.steps.values():
        step.triggered = True
    report = {**plan_report(plan), "level": request["level"]}
    for step in plan.steps.values():
        step.triggered = False
    kind.cleanup = None
    if report["blockers"]:
        report["outcome"] = "blocked"
    elif keys:
        require_approved(report["fingerprints"], request.get("approved"))
    return plan, work, report
