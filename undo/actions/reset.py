"""Undoes everything, or all of one name, and checks the host against its first snapshot."""

from __future__ import annotations

from functools import partial

from hostundo.undo.actions.common import guarded
from hostundo.undo.actions.common.undoing import plan_undo
from hostundo.undo.engine.host import Host
from hostundo.undo.engine.plan import Plan
from hostundo.undo.engine.report import plan_report, require_approved, run_report
from hostundo.undo.engine.run import Run
from hostundo.undo.engine.wants import without
from hostundo.undo.kinds.hook import hooks
from hostundo.undo.model import Report, Request
from hostundo.undo.model.reports import Problem, leftover, problem
from hostundo.undo.model.verdict import joined
from hostundo.undo.runtime import guard, install, space, uninstall
from hostundo.undo.runtime.boot import await_boot
from hostundo.undo.snapshot import baseline
from hostundo.undo.store import places
from hostundo.undo.store.ledger import Ledger
from hostundo.undo.store.lock import locked

_LOG = ("log", places.LOG)
_FORGET = "put it right and reset again, or give up on it with: hostundo reset --forget"


def reset(request: Request, host: Host) -> Report:
    if request.get("dry") or not install.is_present():
        return _look(request, host)[1]
    await_boot(host)
    with locked():
        if request.get("name") or request.get("token"):
            guard.require_none_pending()
        plan, report = _look(request, host)
        if report["outcome"] != "planned":
            return report
        if host.ledger.last_run or host.ledger.entries or host.ledger.log.damage:
            idle = not (plan.due or hooks.listed(host.ledger.wants))
            work = partial(_with_hooks, request, report["warnings"])
            return guarded.undo(plan, report, work, idle=idle, name=request.get("name"))
        # Only the engine itself is left, from a run that was killed as it came or went.
        leftovers = uninstall.tidy_after_undo(host)
        return {**report, "leftovers": leftovers, "outcome": "leftovers" if leftovers else "done"}


def _look(request: Request, host: Host) -> tuple[Plan, Report]:
    name = request.get("name")
    plan = _plan(host, name)
    ledger = host.ledger
    report: Report = {**plan_report(plan), "name": name}
    if plan.vetoed and not request.get("forget"):
        return plan, {**report, "outcome": "blocked", "steps": []}
    report["warnings"] += report.pop("blockers")  # they become leftovers, and stop nothing else
    report["warnings"] += [problem(_LOG, text, code="damaged-log") for text in ledger.log.damage]
    named = any(name in by_name for by_name in ledger.wants.values())
    # An earlier try may have left only what served that name, such as the boot unit.
    anything = named or any(step.undo for step in plan.due) if name else install.is_present()
    report["outcome"] = "planned" if anything else "unchanged"
    if anything:
        require_approved(report["fingerprints"], request.get("approved"))
    return plan, report


def _plan(host: Host, name: str | None) -> Plan:
    ledger = host.ledger = Ledger.open()
    wants = without(ledger.wants, [name]) if name else {}
    scope = [key for key, by_name in ledger.wants.items() if name in by_name]
    return plan_undo(host, "reset", wants, partial(Plan, scope=scope))


def _with_hooks(request: Request, planned: list[Problem], run: Run) -> Report:
    forget, name = bool(request.get("forget")), request.get("name")
    with hooks.around(run.context, "host.reset", give_up=forget, name=name) as warnings:
        report = _carry_out(request, run)
    return {**report, "warnings": [*planned, *warnings]}


def _carry_out(request: Request, run: Run) -> Report:
    plan, host, whole = run.plan, run.host, not run.plan.wants
    if guard.pending() != request.get("token"):  # an earlier run's, which this reset overtakes
        if "stored" in guard.details():
            from hostundo.undo.actions.common.reversal import discard_saved

            discard_saved(host)
        guard.disarm()
    space.release()
    run.write()
    # A node that is still there would fill the comparison, and pass for someone else's work.
    stays = plan.phase and plan.phase.remains and not request.get("forget")
    checked: Report = _check(plan) if whole and not stays else {}
    run.finish()
    report: Report = {**run_report(run), **checked}
    for damage in host.ledger.log.damage:
        reason = f"{damage}, so what it recorded there may not have been restored"
        fix = "go through the differences from the snapshot, then: hostundo reset --forget"
        report["leftovers"].append(leftover(_LOG, reason, fix))
    for left in report["leftovers"]:
        left["fix"] = left["fix"] or _FORGET
    if request.get("forget"):
        report["forgotten"], report["leftovers"] = report["leftovers"], []
        if whole:
            if guard.pending():  # hostundo leaves once the reset is confirmed
                return {**report, "outcome": "done", "giving_up": True}
            report = joined(report, uninstall.give_up(host, report["forgotten"]))
            return {**report, "outcome": "leftovers" if report["leftovers"] else "done"}
        run.forget()
    report["leftovers"] += uninstall.tidy_unless_guarded(host)
    foreign = [found for found in report.get("differences", ()) if "package" not in found]
    failed = report["leftovers"] or (request.get("strict") and foreign)
    return {**report, "outcome": "leftovers" if failed else "done"}


def _check(plan: Plan) -> Report:
    checked = baseline.check(plan)
    others = [d for d in checked["differences"] if not guard.is_trace(d["kind"], d["id"])]
    return {**checked, "differences": others}
