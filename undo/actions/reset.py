"""Undoes everything, or all of one name, and checks the host against its first snapshot."""

from __future__ import annotations

import os

from hostundo.undo import baseline, guard, hooks, install, journal, places
from hostundo.undo.actions.boot import await_boot
from hostundo.undo.host import Host
from hostundo.undo.ledger import Ledger
from hostundo.undo.lock import locked
from hostundo.undo.plan import Plan, plan_undo, without
from hostundo.undo.report import plan_report, require_approved, run_report
from hostundo.undo.requests import Request
from hostundo.undo.resource import Report
from hostundo.undo.run import Run

_FORGET = "put it right and reset again, or give up on it with: hostundo reset --forget"


def reset(request: Request, host: Host) -> Report:
    """Takes `name`; `strict`, to fail on foreign differences; `forget`, to give up on leftovers."""
    if request.get("dry") or not install.is_present():
        return _look(request, host)[1]
    await_boot(host)
    with locked():
        if request.get("name"):
            guard.require_settled()
        plan, report = _look(request, host)
        if report["outcome"] == "unchanged":
            return report
        if host.ledger.last_run or host.ledger.entries or host.ledger.log.damage:
            give_up, name = bool(request.get("forget")), request.get("name")
            with hooks.around(host, "host.reset", give_up=give_up, name=name) as warnings:
                report.update(_carry_out(request, plan))
            report["warnings"] += [*host.warnings, *warnings]
        else:  # only the engine itself is left, from a run that was killed as it came or went
            leftovers = install.tidy_after_undo(host)
            report.update(leftovers=leftovers, outcome="leftovers" if leftovers else "done")
    journal.write(report)
    return report


def _look(request: Request, host: Host) -> tuple[Plan, Report]:
    name = request.get("name")
    plan = _plan(host, name)
    ledger = host.ledger
    report = {**plan_report(plan), "name": name}
    report["warnings"] += report.pop("blockers")  # they become leftovers, and stop nothing else
    report["warnings"] += [
        {"kind": "log", "id": places.LOG, "code": "damaged-log", "message": damage, "fix": ""}
        for damage in ledger.log.damage
    ]
    anything = (
        any(name in by_name for by_name in ledger.wants.values()) if name else install.is_present()
    )
    report["outcome"] = "planned" if anything else "unchanged"
    if anything:
        require_approved(report["fingerprints"], request.get("approved"))
    return plan, report


def _plan(host: Host, name: str | None) -> Plan:
    ledger = host.ledger = Ledger.open()
    wants = without(ledger.wants, [name]) if name else {}
    scope = [key for key, by_name in ledger.wants.items() if name in by_name]
    return plan_undo(host, wants, lambda left: Plan(host, "reset", left, scope))


def _carry_out(request: Request, plan: Plan) -> Report:
    host, whole = plan.host, not plan.wants
    if whole:
        guard.disarm()
    install.free_space()
    run = Run(plan, name=request.get("name"))
    run.write()
    # A node that is still there would fill the comparison, and pass for someone else's work.
    stays = any(kind.remains() for kind in host.logged_kinds()) and not request.get("forget")
    checked = baseline.check(plan) if whole and not stays else {}
    run.finish()
    report = {**run_report(run), **checked}
    for damage in host.ledger.log.damage:
        reason = f"{damage}, so what it recorded there may not have been restored"
        fix = "go through the differences from the snapshot, then: hostundo reset --forget"
        report["leftovers"].append({"kind": "log", "id": places.LOG, "reason": reason, "fix": fix})
    for leftover in report["leftovers"]:
        leftover["fix"] = leftover["fix"] or _FORGET
    if request.get("forget"):
        report["forgotten"], report["leftovers"] = report["leftovers"], []
        if whole:
            with install.leaving() as leftovers:
                _keep_saved_contents(report)
                install.uninstall()
            outcome = "leftovers" if leftovers else "done"
            return {**report, "leftovers": leftovers, "outcome": outcome}
        run.forget()
    report["leftovers"] += install.tidy_after_undo(host)
    foreign = [found for found in report.get("differences", ()) if "package" not in found]
    failed = report["leftovers"] or (request.get("strict") and foreign)
    return {**report, "outcome": "leftovers" if failed else "done"}


def _keep_saved_contents(report: Report) -> None:
    """The log and store may hold the only copy of an original that we are giving up on."""
    from hostundo.undo import rescue

    for path in (places.LOG, places.CONTENTS) if report["forgotten"] else ():
        if os.path.exists(path):
            os.rename(path, place := rescue.place_for(os.path.basename(path)))
            report["rescued"].append({"kind": "log", "id": path, "place": rescue.secure(place)})
