"""Converges one name's resources, wholly or not at all."""

from __future__ import annotations

import os

from hostundo.undo import baseline, guard, hooks, install, places
from hostundo.undo.actions import guarded
from hostundo.undo.actions.boot import await_boot
from hostundo.undo.errors import HostundoError
from hostundo.undo.host import Host
from hostundo.undo.ledger import Ledger
from hostundo.undo.lock import locked
from hostundo.undo.needed import needed_contents
from hostundo.undo.plan import Plan, without
from hostundo.undo.report import plan_report, require_approved, run_report
from hostundo.undo.requests import Request, failure
from hostundo.undo.resource import Key, Report, State
from hostundo.undo.run import StrictRun
from hostundo.undo.verdict import taken_back


def apply(request: Request, host: Host) -> Report:
    """Takes `name` and `changes`. With `additive`, what the name wanted before is kept.

    With a `token`, the guard is armed before the first write. Unless `guard` is False, the host's
    checkers must accept whatever the run does to its logins.
    """
    plan = None
    if request.get("dry") or not os.path.exists(places.HOME):
        # Taking the lock makes our folder, and a refusal must leave no trace.
        plan, report = _plan(request, host)
        if request.get("dry") or not _ready(report, host):
            return report
        install.install_launcher()
    await_boot(host)
    with locked():
        if plan is None or os.path.exists(places.LOG):
            plan, report = _plan(request, host)
            if not _ready(report, host):
                return report
        report = _carry_out(request, plan, report)
        if report["outcome"] == "done":
            del plan  # it takes as much memory as the next two do
            host.forget_run()
            _discard_unused_contents(host)
            install.keep_caches(host)
        return report


def _plan(request: Request, host: Host) -> tuple[Plan, Report]:
    plan = _steps(request, host)
    report = {**plan_report(plan), "name": request["name"]}
    if plan.pending:
        from hostundo.undo import preflight

        preflight.check(plan, report)
    if report["blockers"]:
        report["outcome"] = "blocked"
        return plan, report
    if not request.get("dry"):
        guard.require_settled()
    elif guard.pending():
        report["warnings"].append(failure(guard.unconfirmed())["error"])
    if plan.pending:
        require_approved(report["fingerprints"], request.get("approved"))
        install.ask_for_library(host)
    return plan, report


def _steps(request: Request, host: Host) -> Plan:
    host.ledger = Ledger.open()
    host.ledger.require_whole()
    install.check_launcher()
    name = request["name"]
    wants = without(host.ledger.wants, () if request.get("additive") else [name])
    scope: dict[Key, None] = {}
    for kind, spelling, wanted in request["changes"]:
        key = Key(kind, host.kind(kind).identify(spelling))
        by_name = wants.setdefault(key, {})
        if key in scope:
            wanted = _merge(key, by_name[name], wanted)
        scope[key], by_name[name] = None, wanted
    if not request.get("additive"):  # another name may still want what this one drops
        scope.update((key, None) for key, was in host.ledger.wants.items() if name in was)
    return Plan(host, "apply", wants, scope)


def _merge(key: Key, one: Report, other: Report) -> Report:
    if any(one[field] != other[field] for field in one.keys() & other.keys()):
        message = f"{key} is given twice, with different values"
        raise HostundoError(message, code="conflict", fix="keep one of them")
    return {**one, **other}


def _ready(report: Report, host: Host) -> bool:
    return report["outcome"] == "planned" and not host.contents.missing


def _carry_out(request: Request, plan: Plan, report: Report) -> Report:
    from hostundo.undo.login import checks

    host, warnings = plan.host, report["warnings"]
    token = request.get("token") if plan.due else None
    about = {"name": request["name"], **request.get("about", {})}
    about.update({"guard": token} if token else {})
    before, after = hooks.for_prepare(plan)
    run = StrictRun(plan, **about)
    logins: State = {}
    try:
        install.install(host)
        if plan.due and request.get("guard", True):
            logins = guarded.note_logins(host, plan)
        if before:
            warnings += hooks.run_all(host, before, hooks.about(report))
            # They may have taken minutes, and changed what is to be recorded as the original.
            run = StrictRun(plan := _steps(request, host), **about)
            report = {**report, **plan_report(plan), "warnings": warnings}
            require_approved(report["fingerprints"], request.get("approved"))
        baseline.cover(host, plan.files(step.key for step in plan.due))
        install.reserve_space(host)
        if token:
            guard.arm(token, {"action": "apply", **logins})
        run.write()
        warnings += hooks.run_all(host, after, hooks.about(report))
        if logins:
            checks.require_sound(logins)
        run.finish()
        report = {**report, **run_report(run)}
        if token:
            guard.await_confirmation({"action": "apply", **report})
    except Exception as error:  # even a fault of ours must not leave the host half changed
        from hostundo.undo.actions.rollback import roll_back_failed

        return taken_back({"action": "apply", **report}, roll_back_failed(host, run, logins), error)
    return {**report, "guard": "armed"} if token else report


def _discard_unused_contents(host: Host) -> None:
    """Keep only what a reset or a rollback could need."""
    stored = host.contents.stored()
    if stored and host.ledger.trail:
        for name in set(stored) - needed_contents(host.ledger):
            host.contents.discard(name)
