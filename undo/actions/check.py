"""Finds drift: where the host is no longer as it was applied, or not as a spec has it."""

from __future__ import annotations

from hostundo.undo.engine.context import PlanContext
from hostundo.undo.engine.host import Host
from hostundo.undo.engine.plan import Plan, without
from hostundo.undo.engine.report import plan_report
from hostundo.undo.kinds.files import intents
from hostundo.undo.model.reports import Report
from hostundo.undo.model.requests import Request
from hostundo.undo.model.resource import Step
from hostundo.undo.store.ledger import Ledger

_LISTS = ("steps", "blockers", "warnings")


def check(request: Request, host: Host) -> Report:
    """Its steps are what an apply would do to put the host right.

    With a spec's `name` and `changes`, it compares the host with those too.
    """
    ledger = host.ledger = Ledger.open()
    ledger.require_whole()
    wants = without(ledger.wants, ())
    drift = plan_report(Plan(PlanContext(host, "check"), wants, list(wants)))
    host.contents.missing.clear()
    report = {
        "resources": len(wants),
        "applied": bool(wants),
        "unfinished": bool(intents.pending())
        or not all(e.is_finished for e in ledger.entries.values()),
        **{name: drift[name] for name in _LISTS},
    }
    if request.get("changes"):
        report["applied"] = any(request["name"] in by_name for by_name in wants.values())
    if "changes" in request:
        report.update(_with_spec(request, host, drift))
    wrong = any(report.get(name) for name in ("steps", "blockers", "unfinished", "outdated"))
    return {"outcome": "different" if wrong or not report["applied"] else "unchanged", **report}


def _with_spec(request: Request, host: Host, drift: Report) -> Report:
    """Where both speak of one resource, the spec's plan is what an apply would follow."""
    from hostundo.undo.actions.apply import plan_apply

    planned, plan = plan_apply({**request, "dry": True}, host)
    if plan["outcome"] != "blocked":  # or else the contents that it lacks may be what blocks it
        host.contents.missing.clear()
    report = {"name": request["name"], "outdated": any(map(_matters, planned.steps.values()))}
    for name in _LISTS:
        told = {(entry.get("kind"), entry.get("id")) for entry in plan[name]}
        report[name] = plan[name] + [e for e in drift[name] if (e["kind"], e["id"]) not in told]
    drifted = {(found["kind"], found["id"]) for found in drift["steps"] + drift["blockers"]}
    for found in plan["steps"] + plan["blockers"]:
        found["unapplied"] = (found.get("kind"), found.get("id")) not in drifted
    return report


def _matters(step: Step) -> bool:
    """It changes the host, or comes or goes. Other words for the same state do not count."""
    return step.due or step.undo or step.wants.keys() != step.entry.wants.keys()
