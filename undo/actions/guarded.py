"""What an action does to run under the guard. A request with a `token` asks for that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hostundo.undo import guard, hooks, install, library
from hostundo.undo.errors import EXPECTED, HostundoError, explain
from hostundo.undo.host import Host
from hostundo.undo.plan import Plan
from hostundo.undo.requests import failure
from hostundo.undo.resource import Key, Report, State
from hostundo.undo.run import Run


def note_logins(host: Host, plan: Plan | None = None) -> State:
    """Who is calling, and what the host's checkers say before the run."""
    from hostundo.undo.login import caller, checks

    files = None
    if plan and plan.due and not any(key.kind == hooks.KIND for key in [*plan.wants, *plan.steps]):
        files = plan.files(step.key for step in plan.due)
        files = files if len(files) == len(plan.due) else None  # others may run any program
    return checks.note(caller.of(host.request), files)


def undo(
    plan: Plan, report: Report, work: Callable[[Run], Report], *, idle: bool, **about: Any
) -> Report:
    """Have `work` carry out an undo. It is guarded, unless it is `idle`: it changes nothing."""
    host, token = plan.host, plan.host.request.get("token")
    if not token or idle:
        return {**report, **work(Run(plan, **about))}
    from hostundo.undo.reversal import ReversibleRun

    install.ask_for_library(host)
    if library.NAME in host.contents.missing:
        return report
    install.free_space()  # the guard's own files need some
    _arm_for_undo(plan, token)
    try:
        report = {**report, **work(ReversibleRun(plan, **about, guard=token))}
    except EXPECTED as error:  # what it did until then has still to be confirmed
        report = {**report, **failure(error)}
    return submit(host, report)


def _arm_for_undo(plan: Plan, token: str) -> None:
    host = plan.host
    folder = plan.steps.get(Key("path", guard.GENERATORS))
    if takes_folder := bool(folder and folder.undo and folder.target.get("type") == "absent"):
        assert folder
        folder.leave("")  # the guard needs it until the end
    try:
        install.check_launcher()
        install.install(host)  # an older engine could not take this run back
        details = {"action": host.action, **note_logins(host, plan)}
        details["stored"] = host.contents.stored()  # all others will be the guard's own copies
        guard.arm(token, details, takes_folder=takes_folder)
    except EXPECTED as error:
        guard.disarm()
        raise HostundoError(
            f"the guard could not be armed, so nothing was undone: {explain(error)}",
            code="guard-failed",
            fix="put that right, or add --no-guard, or run this on the host itself",
        ) from None


def tidy(host: Host) -> list[Report]:
    """After a guarded run this waits for the confirmation, since the guard needs hostundo."""
    return [] if guard.pending() else install.tidy_after_undo(host)


def submit(host: Host, report: Report) -> Report:
    """Leave an ended run to be confirmed, or take it back at once if a checker rejects it."""
    from hostundo.undo.login import checks

    armed = guard.details()
    report = {"action": armed["action"], **report}
    try:
        checks.require_sound(armed)
        guard.await_confirmation(report)
    except EXPECTED as error:
        from hostundo.undo.actions.rollback import take_back
        from hostundo.undo.verdict import taken_back

        return {**taken_back(report, take_back(host), error), "guard": "fired"}
    return {**report, "guard": "armed"}
