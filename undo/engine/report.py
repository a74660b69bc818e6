"""A plan or a finished run as plain data, fit to show and to save. It holds no secret."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import TypeVar

from hostundo.undo.engine.plan import Plan
from hostundo.undo.engine.run import Run, changed_by_others
from hostundo.undo.engine.wants import DERIVED
from hostundo.undo.model import HostundoError, Key, Report, State, Step, first_few
from hostundo.undo.model.reports import Leftover, Note, Problem, Rescued, ShownStep
from hostundo.undo.store.contents import digest

Remark = TypeVar("Remark", Problem, Note, Leftover, Rescued)
_LOST = "it has changed since it was applied, and someone else's version is lost"


def plan_report(plan: Plan) -> Report:
    steps = plan.steps.values()
    # The user's own changes come first, then what serves them at boot.
    shown = [
        shown
        for step in sorted(_worked_on(plan), key=_is_derived)
        if (shown := _describe(plan, step))
    ]
    blockers = [blocker.copy() for step in steps for blocker in step.blockers]
    for blocker in blockers:
        blocker.pop("until", None)
    marks = fingerprints(plan)
    return {
        "outcome": "planned" if plan.pending else "unchanged",
        "steps": shown,
        "blockers": _distinct(plan, blockers),
        "warnings": _distinct(plan, (warning for step in steps for warning in step.warnings)),
        "notes": _notes(plan),
        "fingerprints": marks,
        "digest": _digest(marks),
    }


def run_report(run: Run) -> Report:
    told: Report = run.plan.phase.report() if run.plan.phase else {}
    if deleted := [*told.pop("deleted", ()), *run.deleted]:
        told["deleted"] = deleted
    return {
        **told,
        "outcome": "leftovers" if run.leftovers else "done",
        "run": run.number,
        "blockers": [],
        "leftovers": _distinct(run.plan, run.leftovers),
        "rescued": _distinct(run.plan, [*run.rescued, *told.get("rescued", ())]),
        "notes": _notes(run.plan),
    }


def fingerprints(plan: Plan) -> dict[str, str]:
    """For each resource that will change, a hash of where it starts and where it goes."""
    return {
        str(step.key): _digest([_without_mtime(step), step.target])[:16]
        for step in _worked_on(plan)
        if step.differs or step.triggered or _is_in_phase(plan, step)
    }


def _digest(data: object) -> str:
    return digest(json.dumps(data, sort_keys=True).encode())


def _worked_on(plan: Plan) -> list[Step]:
    return list(dict.fromkeys([*plan.due, *(plan.phase.steps if plan.phase else ())]))


def _is_in_phase(plan: Plan, step: Step) -> bool:
    return plan.phase is not None and step in plan.phase.steps


def _without_mtime(step: Step) -> State:
    return {name: value for name, value in step.found.items() if name != "mtime"}


def require_approved(marks: Mapping[str, str], approved: Mapping[str, str] | None) -> None:
    """Refuse a plan whose fingerprints are not those that the user agreed to."""
    if approved is None or marks == approved:
        return
    moved = sorted(name for name in {*marks, *approved} if marks.get(name) != approved.get(name))
    raise HostundoError(
        f"the host has changed since the plan was made: {first_few(moved, 10)}",
        code="stale-plan",
        fix="nothing was done; plan again",
    )


def _is_derived(step: Step) -> bool:
    return list(step.wants or step.entry.wants) == [DERIVED]


def _describe(plan: Plan, step: Step) -> ShownStep | None:
    kind = plan.context.kind(step.key.kind)
    describer = plan.phase if plan.phase and _is_in_phase(plan, step) else kind
    description = None if step.left_alone else describer.describe(step)
    if description is None:
        return None
    if plan.context.host.request.get("no_rescue") and step.undo and changed_by_others(kind, step):
        description.destructive = f"{description.destructive}\n{_LOST}".strip()
    if _is_derived(step):
        description.diff, description.fields = [], []
    return description.shown(step.key, undo=step.undo, for_boot=_is_derived(step))


def _notes(plan: Plan) -> list[Note]:
    steps = plan.steps.values()
    notes = (Note(kind=s.key.kind, id=s.id, message=note) for s in steps for note in s.notes)
    return _distinct(plan, notes)


def _distinct(plan: Plan, remarks: Iterable[Remark]) -> list[Remark]:
    """Keep a remark once for each file, however many of the file's parts it is true of."""
    distinct = {}
    for remark in remarks:
        file = plan.context.file(Key(remark["kind"], remark["id"])) or remark["id"]
        named: Remark = {**remark, "id": file}
        distinct[json.dumps(named)] = named
    return list(distinct.values())
