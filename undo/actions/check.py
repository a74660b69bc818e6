"""Finds drift: where the host is no longer as it was applied, or not as a spec has it."""

from __future__ import annotations

from typing import TypeVar

from hostundo.undo.engine.context import PlanContext
from hostundo.undo.engine.host import Host
from hostundo.undo.engine.plan import Plan
from hostundo.undo.engine.report import plan_report
from hostundo.undo.engine.wants import without
from hostundo.undo.kinds.files import intents
from hostundo.undo.model import Report, Request, Step
from hostundo.undo.model.reports import Problem, ShownStep
from hostundo.undo.store.ledger import Ledger

Finding = TypeVar("Finding", ShownStep, Problem)


def check(request: Request, host: Host) -> Report:
    """The report's steps are what an apply would do to put the host right.

    With a spec's `name` and `changes`, it compares the host with those too.
    """
    ledger = host.ledger = Ledger.open()
    ledger.require_undamaged()
    wants = without(ledger.wants, ())
    drift = plan_report(Plan(PlanContext(host, "check"), wants, list(wants)))
    host.contents.missing.clear()
    report: Report = {
        "resources": len(wants),
        "applied": bool(wants),
        "unfinished": bool(intents.pending())
        or not all(e.is_finished for e in ledger.entries.values()),
        "steps": drift["steps"],
        "blockers": drift["blockers"],
        "warnings": drift["warnings"],
    }
    if request.get("changes"):
        report["applied"] = any(request["name"] in by_name for by_name in wants.values())
    if "changes" in request:
        report.update(_with_spec(request, host, drift))
    wrong = report["steps"] or report["blockers"] or report["unfinished"] or report.get("outdated")
    return {"outcome": "different" if wrong or not report["applied"] else "unchanged", **report}


def _with_spec(request: Request, host: Host, drift: Report) -> Report:
    """Where both speak of one resource, the spec's plan is what an apply would follow."""
    from hostundo.undo.actions.apply import plan_apply

    planned, plan = plan_apply({**request, "dry": True}, host)
    if plan["outcome"] != "blocked":  # or else the contents that it lacks may be what blocks it
        host.contents.missing.clear()
    drifted = {*map(_key, drift["steps"]), *map(_key, drift["blockers"])}
    findings: list[ShownStep | Problem] = [*plan["steps"], *plan["blockers"]]
    for found in findings:
        found["unapplied"] = _key(found) not in drifted
    return {
        "name": request["name"],
        "outdated": any(map(_matters, planned.steps.values())),
        "steps": _merged(plan["steps"], drift["steps"]),
        "blockers": _merged(plan["blockers"], drift["blockers"]),
        "warnings": _merged(plan["warnings"], drift["warnings"]),
    }


def _merged(planned: list[Finding], drift: list[Finding]) -> list[Finding]:
    told = set(map(_key, planned))
    return planned + [found for found in drift if _key(found) not in told]


def _key(found: ShownStep | Problem) -> object:
    return found.get("kind"), found.get("id")


def _matters(step: Step) -> bool:
    """Whether the step changes the host, or who wants it. A mere rewording does not count."""
    return step.due or step.undo or step.wants.keys() != step.entry.wants.keys()
