"""What an action does to run under the guard. A request with a `token` asks for that."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from hostundo.undo.engine.host import Host
from hostundo.undo.engine.plan import Plan
from hostundo.undo.engine.run import Run
from hostundo.undo.kinds.hook import hooks
from hostundo.undo.model import EXPECTED, HostundoError, Key, Report, State, explain, failure
from hostundo.undo.model.requests import REVERSIBLE
from hostundo.undo.runtime import guard, install, space, uninstall
from hostundo.undo.store import launcher, places
from hostundo.undo.store.ledger import Ledger


def note_logins(host: Host, plan: Plan | None = None) -> State:
    """Who is calling, and what the host's checkers say before the run."""
    from hostundo.undo.runtime.login import caller, checks

    files = None
    if plan and plan.due and not any(key.kind == hooks.KIND for key in [*plan.wants, *plan.steps]):
        files = plan.context.files(step.key for step in plan.due)
        files = files if len(files) == len(plan.due) else None  # others may run any program
    return checks.note(caller.of(host.request), files)


def undo(
    plan: Plan, report: Report, work: Callable[[Run], Report], *, idle: bool, **about: Any
) -> Report:
    """Have `work` carry out an undo. It is guarded, unless it is `idle`: it changes nothing."""
    host, token = plan.context.host, plan.context.host.request.get("token")
    if host.engine and not idle and install.ask_for_libraries(plan.context):
        return report
    if not token or idle:
        return {**report, **work(Run(plan, **about))}
    from hostundo.undo.actions.common.reversal import ReversibleRun

    space.release()  # the guard's own files need some
    _arm_for_undo(plan, token)
    try:
        report = {**report, **work(ReversibleRun(plan, **about, guard=token))}
    except EXPECTED as error:  # what it did until then has still to be confirmed
        report = {**report, **failure(error)}
    return submit(host, report)


def _arm_for_undo(plan: Plan, token: str) -> None:
    host = plan.context.host
    folder = plan.steps.get(Key("path", guard.GENERATORS))
    if takes_folder := bool(folder and folder.undo and folder.target.get("type") == "absent"):
        assert folder
        folder.leave("")  # the guard needs it until the end
    try:
        launcher.check()
        install.install(plan.context)  # an older engine could not take this run back
        details = {"action": plan.context.action, **note_logins(host, plan)}
        details["stored"] = host.contents.stored()  # all others will be the guard's own copies
        guard.arm(token, details, takes_folder=takes_folder)
    except EXPECTED as error:
        guard.disarm()
        raise HostundoError(
            f"the guard could not be armed, so nothing was undone: {explain(error)}",
            code="guard-failed",
            fix="put that right, or add --no-guard, or run this on the host itself",
        ) from None


def submit(host: Host, report: Report) -> Report:
    """Leave an ended run to be confirmed, or take it back at once if a checker rejects it."""
    from hostundo.undo.runtime.login import checks

    armed = guard.details()
    report = {"action": armed["action"], **report}
    try:
        checks.require_sound(armed)
        guard.await_confirmation(report)
    except EXPECTED as error:
        from hostundo.undo.actions.common.taking_back import take_back
        from hostundo.undo.model.verdict import taken_back

        return {**taken_back(report, take_back(host), error), "guard": "fired"}
    return {**report, "guard": "armed"}


def conclude(host: Host) -> Report:
    """Do what a confirmed run has put off, and remove the guard. Hold the lock."""
    action, report = guard.details().get("action", "apply"), guard.kept_report()
    host.ledger = Ledger.open()
    told: Report = {"rescued": [], "leftovers": []}
    if action not in REVERSIBLE:
        from hostundo.undo.actions.common.reversal import discard_saved

        discard_saved(host, giving_up=bool(report.get("giving_up")))
    if report.get("giving_up"):
        told = uninstall.give_up(host, report["forgotten"])
    elif action != "apply" and not os.path.exists(places.RECORDING):
        told["leftovers"] = uninstall.tidy_after_undo(host)
    guard.disarm()
    return told
