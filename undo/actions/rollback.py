"""Takes back the last apply, and only that; or else the run that the guard is waiting on."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from functools import partial

from hostundo.undo import guard, install, places
from hostundo.undo.actions import guarded
from hostundo.undo.actions.boot import await_boot
from hostundo.undo.errors import EXPECTED, explain
from hostundo.undo.host import Host, load
from hostundo.undo.ledger import REVERSIBLE, Ledger, Trail
from hostundo.undo.lock import locked
from hostundo.undo.log import Record
from hostundo.undo.plan import Plan, Wants, plan_undo, without
from hostundo.undo.report import plan_report, require_approved, run_report
from hostundo.undo.requests import Request
from hostundo.undo.resource import Entry, Key, Report, State
from hostundo.undo.run import Run
from hostundo.undo.verdict import joined


def rollback(request: Request, host: Host) -> Report:
    if request.get("dry") or not os.path.exists(places.HOME):
        return _look(request, host)[1]
    await_boot(host)
    with locked():
        if guard.is_kept():
            load("actions.guard:conclude")(host)
        plan, report = _look(request, host)
        if guard.pending():  # this leads back to what a login has confirmed, so needs no guard
            return {**report, **take_back(host), "steps": report["steps"]}
        if plan is None or report["outcome"] == "blocked":
            return report
        trail = host.ledger.trail
        assert trail
        return guarded.undo(
            plan, report, partial(_carry_out, trail), idle=not plan.due, of=trail.run
        )


def _look(request: Request, host: Host) -> tuple[Plan | None, Report]:
    found = _last_run(host, "" if guard.is_kept() else guard.pending())
    if found is None:
        return None, {"outcome": "unchanged", "steps": []}
    plan = plan_rollback(host, found[1], of_undo=found[0]["action"] not in REVERSIBLE)
    report = {**plan_report(plan), "outcome": "planned", "of": found[0]}
    if plan.vetoed and not guard.pending():
        return plan, {**report, "outcome": "blocked", "steps": []}
    require_approved(report["fingerprints"], request.get("approved"))
    return plan, report


def _last_run(host: Host, token: str) -> tuple[Record, Trail] | None:
    """The last apply or recording. With a token it is that run, which may be an undo."""
    ledger = host.ledger = Ledger.open()
    if token and guard.details().get("action", "apply") not in REVERSIBLE:
        from hostundo.undo.reversal import find

        return find(token)
    ledger.require_whole()
    wanted = not token or ledger.last_apply.get("guard") == token
    return (ledger.last_apply, ledger.trail) if ledger.trail and wanted else None


def plan_rollback(host: Host, trail: Trail, *, of_undo: bool = False) -> Plan:
    """Taking back an undo only puts back: no kind adds to it, so no node is wiped for it."""
    earlier = {key: prior.wants if prior else {} for key, prior in trail.prior.items()}
    wants = without({**host.ledger.wants, **earlier}, ())
    if of_undo:
        # A rollback to somebody's version logs the entry from before the apply, which hides that.
        entries = host.ledger.entries
        for key in trail.before.keys() & entries.keys():
            if entries[key].settled and entries[key].left == trail.before[key]:
                entries[key] = replace(entries[key], before=trail.before[key])
        return _plan(host, trail, wants)
    return plan_undo(host, "rollback", wants, lambda left: _plan(host, trail, left))


def _plan(host: Host, trail: Trail, wants: Wants) -> Plan:
    entries = host.ledger.entries
    recorded: dict[Key, State | None] = {}
    for key, prior in trail.prior.items():
        if key in trail.before:
            was_ours = prior is not None and prior.original is not None
            recorded[key] = trail.before[key] if was_ours else None
            if prior and key not in entries:  # the run undid it, and forgot it
                entries[key] = replace(prior, wants={}, left=prior.original, before=None)
    return Plan(host, "rollback", wants, (), recorded)


def _carry_out(trail: Trail, run: Run) -> Report:
    return _tidied(run.host, _go_back(trail, run))


def _go_back(trail: Trail, run: Run) -> Report:
    install.free_space()
    run.write()
    priors = {key: prior for key, prior in trail.prior.items() if prior}
    run.finish({key: _as_of_this_boot(prior, key, run.host) for key, prior in priors.items()})
    return run_report(run)


def _as_of_this_boot(prior: Entry, key: Key, host: Host) -> Entry:
    now = host.ledger.entries.get(key)
    if now is None or prior.original is None:
        return prior
    return replace(prior, original=now.original, boot=now.boot)


def _tidied(host: Host, report: Report) -> Report:
    leftovers = [*report.get("leftovers", ()), *guarded.tidy(host)]
    outcome = "leftovers" if leftovers else "done" if "run" in report else "unchanged"
    return {**report, "leftovers": leftovers, "outcome": outcome}


def _afresh(host: Host) -> Host:
    """Kinds keep what they have seen, and a run's ledger has more in it than reached the log."""
    fresh = Host(host.engine)
    fresh.request, fresh.contents, fresh.warnings = host.request, host.contents, host.warnings
    return fresh


def take_back(host: Host) -> Report:
    """Undo the run that the guard is waiting on, and remove the guard. Hold the lock."""
    host, token = _afresh(host), guard.pending()
    install.free_space()
    guard.fire()
    if os.path.exists(places.RECORDING):
        load("recording.abandoned:close_guarded")(host, token)
    report: Report = {}
    if found := _last_run(host, token):
        begin, trail = found
        if begin["action"] in REVERSIBLE:
            report = _go_back(trail, Run(plan_rollback(host, trail), of=trail.run))
        else:
            report = _reinstate(host, begin, trail)
    report = _with_logins(report, guard.details())
    if host.ledger.entries and "run" in report:  # for a controller that asks later
        with suppress(OSError):
            ended = guard.kept_report() and {**guard.kept_report(), "steps": []}
            told = {"type": "verdict", "run": report["run"], "outcome": report["outcome"]}
            host.ledger.log.append([{**told, "token": token, "report": ended, "undone": report}])
    return _stood_down(host, report)


def _reinstate(host: Host, begin: Record, trail: Trail) -> Report:
    from hostundo.undo import reversal

    about = reversal.about_reinstating(begin, host.ledger)
    report = _go_back(trail, Run(plan_rollback(host, trail, of_undo=True), **about))
    if not report["leftovers"]:
        with suppress(OSError):
            reversal.discard_saved(host)
    reversal.start_again(begin, report)
    return {**report, **reversal.account(begin, trail, report)}


def _with_logins(report: Report, before: State) -> Report:
    """No undo reaches what a hook wrote, for example, so the checkers are asked again."""
    from hostundo.undo.login import checks

    try:
        if before:
            checks.require_sound(before)
            checks.revive_sshd(before)
    except EXPECTED as error:
        still = f"The fault is still there, since hostundo has no record of it: {explain(error)}"
        account = f"{report.get('account', '')}\n{still}".strip()
        return {**report, "account": account, "partly": True}
    return report


def _stood_down(host: Host, report: Report) -> Report:
    guard.disarm()
    return _tidied(host, report)


def roll_back_failed(host: Host, failed: Run, logins: State) -> Report:
    """Undo an apply that has just failed, going by what reached the log."""
    fresh = _afresh(host)
    fresh.ledger, report = Ledger.open(), {}
    trail = fresh.ledger.trail
    guard.fire()
    if trail and trail.run == failed.number:
        undone = _go_back(trail, Run(plan_rollback(fresh, trail), of=trail.run))
        report = joined(run_report(failed), undone)
    return _stood_down(fresh, _with_logins(report, logins))
