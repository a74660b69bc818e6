"""How the report of `record` ends."""

from __future__ import annotations

from collections.abc import Iterator

from hostundo.undo.cli.output.ending import error_lines
from hostundo.undo.cli.output.problems import problem_lines
from hostundo.undo.cli.output.steps import totals
from hostundo.undo.cli.output.terminal import Line
from hostundo.undo.model import Report
from hostundo.undo.model.phrases import RELOADING, count, in_units


def record_ending(report: Report) -> Iterator[Line]:
    if report["outcome"] != "rolled-back" and report.get("guard") != "fired":
        yield from _recorded(report)
    if "error" in report:
        # That services reload is part of the rollback, and no exception to it.
        notes = [note for note in report.get("notes", ()) if RELOADING not in note["message"]]
        yield from error_lines({**report, "notes": notes})


def _recorded(report: Report) -> Iterator[Line]:
    if "saves" in report:
        size = f"{count(report['saves']['paths'], 'path')}, {in_units(report['saves']['bytes'])}"
        saved = f"save {', '.join(report['watched'])} ({size}) and the live state"
        yield from problem_lines("bold", "Plan", {"message": f"{saved}, then run the command."})
    elif report["outcome"] == "planned":
        yield "bold", "Plan: close the open recording, and log what has changed since it began."
    elif "run" in report:
        name = f" as {report['name']}" if "name" in report else ""
        yield "good", f"Recorded{name}: {totals(report['steps'], done=True)}"
    elif "steps" in report:
        yield (
            "good",
            "Nothing watched has changed." if "name" in report else "No recording is open.",
        )
