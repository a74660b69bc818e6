"""Takes one run back: the last apply, one that has failed, or one that the guard is waiting on."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial

from hostundo.undo.actions.common.undoing import plan_undo
from hostundo.undo.engine.context import PlanContext, Wants
from hostundo.undo.engine.host import Host
from hostundo.undo.engine.plan import Plan
from hostundo.undo.engine.report import run_report
from hostundo.undo.engine.run import Run
from hostundo.undo.engine.wants import without
from hostundo.undo.model import EXPECTED, REVERSIBLE, Entry, Key, Report, State, explain
from hostundo.undo.model.reports import Outcome
from hostundo.undo.model.verdict import joined
from hostundo.undo.runtime import guard, space, uninstall
from hostundo.undo.store import places
from hostundo.undo.store.ledger import Ledger, RollbackPoint
from hostundo.undo.store.log import Record


def last_run(host: Host, token: str) -> tuple[Record, RollbackPoint] | None:
    """The last apply or recording. With a token it is that run, which may be an undo."""
    ledger = host.ledger = Ledger.open()
    if token and guard.details().get("action", "apply") not in REVERSIBLE:
        from hostundo.undo.actions.common.reversal import find

        return find(token)
    ledger.require_undamaged()
    wanted = not token or ledger.last_apply.get("guard") == token
    return (ledger.last_apply, ledger.rollback_point) if ledger.rollback_point and wanted else None


def plan_rollback(host: Host, point: RollbackPoint, *, of_undo: bool = False) -> Plan:
    """Taking back an undo only puts back: no kind adds to it, so no node is wiped for it."""
    earlier = {key: dict(prior.wants) if prior else {} for key, prior in point.prior.items()}
    wants = without({**host.ledger.wants, **earlier}, ())
    if not of_undo:
        return plan_undo(host, "rollback", wants, partial(_plan, point))
    context = PlanContext(host, "rollback")
    # A rollback to somebody's version logs the entry from before the apply, which hides that.
    for key, before in point.before.items():
        if (
            (entry := context.entries.get(key))
            and entry.is_finished
            and entry.last_written == before
        ):
            context.entries[key] = entry._replace(before=before)
    return _plan(point, context, wants)


def _plan(point: RollbackPoint, context: PlanContext, wants: Wants) -> Plan:
    recorded: dict[Key, State | None] = {}
    for key, prior in point.prior.items():
        if key in point.before:
            was_ours = prior is not None and prior.original is not None
            recorded[key] = point.before[key] if was_ours else None
            if prior and key not in context.entries:  # the run undid it, and forgot it
                undone = prior._replace(wants={}, last_written=prior.original, before=None)
                context.entries[key] = undone
    # What the apply let go of, but kept as an effect, has not been written at boot since.
    rebooted = context.host.ledger.last_apply.get("boot") != context.boot
    effects = (key for key, entry in context.entries.items() if not entry.wants)
    scope = [key for key in effects if key in point.prior] if rebooted else []
    return Plan(context, wants, scope, recorded)


def roll_back(point: RollbackPoint, run: Run) -> Report:
    return _tidied(run.host, _write_rollback(point, run))


def _write_rollback(point: RollbackPoint, run: Run) -> Report:
    space.release()
    run.write()
    priors = {key: prior for key, prior in point.prior.items() if prior}
    run.finish(
        {
            key: _as_of_this_boot(prior, run.context.entries.get(key))
            for key, prior in priors.items()
        }
    )
    return run_report(run)


def _as_of_this_boot(prior: Entry, now: Entry | None) -> Entry:
    if now is None or prior.original is None:
        return prior
    return prior._replace(original=now.original, boot=now.boot)


def _tidied(host: Host, report: Report) -> Report:
    # What could not be put back may have no entry. The log must still stay, for a retry.
    leftovers = list(report.get("leftovers", ()))
    if host.ledger.entries or not leftovers:
        leftovers += uninstall.tidy_unless_guarded(host)
    outcome: Outcome = "leftovers" if leftovers else "done" if "run" in report else "unchanged"
    return {**report, "leftovers": leftovers, "outcome": outcome}


def take_back(host: Host) -> Report:
    """Undo the run that the guard is waiting on, and remove the guard. Hold the lock."""
    token = guard.pending()
    space.release()
    guard.fire()
    if os.path.exists(places.RECORDING):
        from hostundo.undo.recording.abandoned import close_guarded

        close_guarded(host, token)
    if not (found := last_run(host, token)):
        return _disarmed(host, _with_login_check({}, guard.details()))
    begin, point = found
    if begin["action"] in REVERSIBLE:
        report = _write_rollback(point, run := Run(plan_rollback(host, point), of=point.run))
    else:
        run, report = _reinstate(host, begin, point)
    report = _with_login_check(report, guard.details())
    if host.ledger.entries:  # for a controller that asks later
        ended = guard.kept_report() and {**guard.kept_report(), "steps": []}
        told = {"type": "verdict", "outcome": report["outcome"], "token": token}
        run.log.write([{**told, "report": ended, "undone": report}], is_needed=lambda: False)
    return _disarmed(host, report)


def _reinstate(host: Host, begin: Record, point: RollbackPoint) -> tuple[Run, Report]:
    from hostundo.undo.actions.common import reversal

    about = reversal.about_reinstating(begin, host.ledger)
    report = _write_rollback(point, run := Run(plan_rollback(host, point, of_undo=True), **about))
    if not report["leftovers"]:
        with suppress(OSError):
            reversal.discard_saved(host)
    reversal.start_again(begin, report)
    return run, {**report, **reversal.account(begin, point, report)}


def _with_login_check(report: Report, before: State) -> Report:
    """No undo reaches what a hook wrote, for example, so the checkers are asked again."""
    from hostundo.undo.runtime.login import checks

    try:
        if before:
            checks.require_sound(before)
            checks.revive_sshd(before)
    except EXPECTED as error:
        still = f"The fault is still there, since hostundo has no record of it: {explain(error)}"
        account = f"{report.get('account', '')}\n{still}".strip()
        return {**report, "account": account, "partly": True}
    return report


def _disarmed(host: Host, report: Report) -> Report:
    guard.disarm()
    return _tidied(host, report)


def roll_back_failed(host: Host, failed: Run, logins: State) -> Report:
    """Undo an apply that has just failed, going by what reached the log."""
    host.ledger, report = Ledger.open(), Report()
    point = host.ledger.rollback_point
    guard.fire()
    if point and point.run == failed.number:
        undone = _write_rollback(point, Run(plan_rollback(host, point), of=point.run))
        report = joined(run_report(failed), undone)
    return _disarmed(host, _with_login_check(report, logins))
