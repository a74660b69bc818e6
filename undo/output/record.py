"""What `record` shows."""

from __future__ import annotations

from collections.abc import Iterator

from hostundo.undo.output.report import difference_lines, problem_lines
from hostundo.undo.output.steps import step_lines, totals
from hostundo.undo.output.terminal import Line, count
from hostundo.undo.phrases import in_units
from hostundo.undo.resource import Report

_STAYING = {"packages": "Packages", "users": "New users", "groups": "New groups"}


def record_parts(report: Report) -> list[Iterator[Line]]:
    output: Iterator[Line] = (("dim", f"  | {x}") for x in report.get("output", "").splitlines())
    return [output, step_lines(report.get("steps", ())), _staying(report), _ending(report)]


def _staying(report: Report) -> Iterator[Line]:
    for note in report.get("notes", ()):
        yield from problem_lines("", "Note", note)
    for kept in report.get("rescued", ()):
        yield from problem_lines("~", "Rescued", {**kept, "message": f"saved as {kept['place']}"})
    for name, label in _STAYING.items():
        if report.get(name):
            yield from problem_lines("", f"{label} that stay", {"message": ", ".join(report[name])})
    for lost in report.get("not_undoable", ()):
        yield from problem_lines("~", "Not undoable", lost)
    if report.get("differences"):
        yield "~", "Not undoable, since it was not watched:"
        yield from difference_lines(report["differences"])


def _ending(report: Report) -> Iterator[Line]:
    if "saves" in report:
        size = f"{count(report['saves']['paths'], 'path')}, {in_units(report['saves']['bytes'])}"
        saved = f"save {', '.join(report['watched'])} ({size}) and the live state"
        yield from problem_lines("bold", "Plan", {"message": f"{saved}, then run the command."})
    elif report["outcome"] == "planned":
        yield "bold", "Plan: close the open recording, and log what has changed since it began."
    elif "run" in report:
        yield "good", f"Recorded as {report['name']}: {totals(report['steps'], done=True)}"
    elif "steps" in report:
        yield (
            "good",
            "Nothing watched has changed." if "name" in report else "No recording is open.",
        )
    if "error" in report:
        yield from problem_lines("bad", "Error", report["error"])
