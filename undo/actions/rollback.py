"""Takes back the last apply, and only that."""

from __future__ import annotations

import os
from dataclasses import replace

from hostundo.undo import guard, install, places
from hostundo.undo.actions.boot import await_boot
from hostundo.undo.host import Host
from hostundo.undo.ledger import Ledger, Trail
from hostundo.undo.lock import locked
from hostundo.undo.plan import Plan, Wants, plan_undo, without
from hostundo.undo.report import plan_report, require_approved, run_report
from hostundo.undo.requests import Request
from hostundo.undo.resource import Entry, Key, Report, State
from hostundo.undo.run import Run


def rollback(request: Request, host: Host) -> Report:
    if request.get("dry") or not os.path.exists(places.HOME):
        return _look(request, host)[1]
    await_boot(host)
    with locked():
        plan, report = _look(request, host)
        return {**report, **carry_out(plan)} if plan else report


def _look(request: Request, host: Host) -> tuple[Plan | None, Report]:
    host.ledger = Ledger.open()
    host.ledger.require_whole()
    if host.ledger.trail is None:
        return None, {"outcome": "unchanged", "steps": []}
    plan = plan_rollback(host)
    report = {**plan_report(plan), "outcome": "planned", "of": host.ledger.last_apply}
    require_approved(report["fingerprints"], request.get("approved"))
    return plan, report


def plan_rollback(host: Host) -> Plan:
    trail = host.ledger.trail
    assert trail
    earlier = {key: prior.wants if prior else {} for key, prior in trail.prior.items()}
    wants = without({**host.ledger.wants, **earlier}, ())
    return plan_undo(host, wants, lambda left: _plan(host, trail, left))


def _plan(host: Host, trail: Trail, wants: Wants) -> Plan:
    entries = host.ledger.entries
    recorded: dict[Key, State | None] = {}
    for key, prior in trail.prior.items():
        if key in trail.before:
            was_ours = prior is not None and prior.original is not None
            recorded[key] = trail.before[key] if was_ours else None
            if prior and key not in entries:  # the apply undid it, and forgot it
                entries[key] = replace(prior, wants={}, left=prior.original, before=None)
    return Plan(host, "rollback", wants, (), recorded)


def carry_out(plan: Plan) -> Report:
    host, trail = plan.host, plan.host.ledger.trail
    assert trail
    install.free_space()
    guard.fire()
    run = Run(plan, of=trail.run)
    run.write()
    priors = {key: prior for key, prior in trail.prior.items() if prior}
    run.finish({key: _as_of_this_boot(prior, key, host) for key, prior in priors.items()})
    guard.disarm()
    report = run_report(run)
    report["leftovers"] += install.tidy_after_undo(host)
    return {**report, "outcome": "leftovers" if report["leftovers"] else "done"}


def _as_of_this_boot(prior: Entry, key: Key, host: Host) -> Entry:
    now = host.ledger.entries.get(key)
    if now is None or prior.original is None:
        return prior
    return replace(prior, original=now.original, boot=now.boot)


def roll_back_failed(host: Host, failed: Run) -> Report:
    """Undo an apply that has just failed, going by what reached the log."""
    fresh = Host(host.engine)
    fresh.request, fresh.ledger, fresh.contents = host.request, Ledger.open(), host.contents
    trail = fresh.ledger.trail
    if trail and trail.run == failed.number:
        report = carry_out(plan_rollback(fresh))
        report["rescued"] += run_report(failed)["rescued"]
        return {**report, "outcome": "failed" if report["leftovers"] else "rolled-back"}
    guard.disarm()
    return {"outcome": "rolled-back", "leftovers": install.tidy_after_undo(fresh)}
