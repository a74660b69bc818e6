"""The last lines of a report: how the request ended."""

from __future__ import annotations

from collections.abc import Iterator

from hostundo.undo.cli.output.losses import has_losses
from hostundo.undo.cli.output.problems import problem_lines
from hostundo.undo.cli.output.steps import totals
from hostundo.undo.cli.output.terminal import Line, wrapped
from hostundo.undo.model import Report
from hostundo.undo.model.phrases import RELOADING, count, in_units
from hostundo.undo.model.reports import Difference, Problem, ShownStep
from hostundo.undo.model.requests import UNDOING, Action

_NOTHING_TO_DO: dict[Action, str] = {
    "apply": "No changes. The host matches the spec.",
    "boot": "Nothing to restore.",
    "check": "No drift. The host is as it was applied.",
    "confirm": "No change is waiting to be confirmed.",
    "guard": "No change is waiting to be confirmed.",
    "cleanup": "No node is claimed on this host.",
    "diff": "No differences.",
    "reset": "Nothing is applied.",
    "rollback": "There is no apply to roll back.",
}


def has_run(report: Report) -> bool:
    return report["outcome"] not in ("planned", "blocked", "different", "unchanged")


def ending_lines(report: Report) -> Iterator[Line]:
    action, outcome = report["action"], report["outcome"]
    if action == "record":
        yield from _record_ending(report)
    elif "error" in report:
        yield from _error_lines(report)
    elif outcome == "blocked":
        yield "bad", f"Blocked by {count(len(report['blockers']), 'problem')}. Nothing was changed."
    elif "file" in report:
        yield "good", f"Saved as {report['file']}."
    elif outcome == "unchanged" and action == "check" and report.get("name"):
        yield "good", "No drift. The host is as it was applied, and matches the spec."
    elif outcome == "unchanged":
        yield "good", _NOTHING_TO_DO.get(action, "Nothing to do.")
    elif outcome == "different" and action == "check":
        yield from _drift_lines(report)
    elif outcome == "different":
        yield "bad", f"{count(len(report['differences']), 'difference')}."
    elif action == "confirm":
        yield "good", "Confirmed. The change stays."
    elif outcome == "planned":
        only_log = "no change to the host; only the undo log is brought up to date."
        steps = report.get("steps")
        yield "bold", f"Plan: {totals(steps, done=False) if steps else only_log}"
    else:
        yield from _finished(report)


def _error_lines(report: Report) -> Iterator[Line]:
    action = report["action"]
    yield from problem_lines("bad", "Error", report["error"])
    if report["outcome"] == "rolled-back":
        yield from wrapped("bold", _rolled_back(report), "  ")
    elif report.get("leftovers") and action in UNDOING:
        yield "bad", f"The {action} failed with {count(len(report['leftovers']), 'leftover')}."
    elif report.get("leftovers") and action != "record":
        yield "bad", "The rollback left something undone. Retry it with: hostundo rollback"


def _rolled_back(report: Report) -> str:
    action = report["action"]
    but = ", except for what is named above" if has_losses(report) else ""
    if action in UNDOING:
        return f"The {action} was taken back as far as it could be."
    if action == "record":  # a command may also have changed what nobody watched
        return f"Rolled back what was recorded{but}."
    return f"Rolled back{but}." if but else "Rolled back. The host is as it was before this apply."


def absence(report: Report) -> str:
    """What a check found not to be applied, if anything."""
    if report.get("applied", True):
        return ""
    name = report.get("name")
    return f"{name} is not applied on this host." if name else "Nothing is applied on this host."


def _drift_lines(report: Report) -> Iterator[Line]:
    findings: list[ShownStep | Problem] = [*report["steps"], *report["blockers"]]
    drifted = _count_resources([found for found in findings if not found.get("unapplied")])
    unapplied = _count_resources([found for found in findings if found.get("unapplied")])
    if absent := absence(report):
        yield "bad", absent
    elif findings:
        if drifted:
            yield "bad", f"Drift in {count(drifted, 'resource')}. Apply the spec to put it right."
        if unapplied:
            yield "bad", f"The spec has unapplied changes to {count(unapplied, 'resource')}."
    elif report.get("outdated"):
        yield "bad", "The spec has changed since it was applied. Apply it to record that."
    if report["unfinished"]:
        yield "bad", "A run has not finished. If none is under way, apply or reset."


def _count_resources(findings: list[ShownStep | Problem]) -> int:
    """Count them as they are listed: a file's parts and its blockers go by one title."""
    titles = {(f["kind"], f["id"]): f.get("title") for f in findings if "title" in f}
    keys = ((found["kind"], found["id"]) for found in findings)
    return len({(kind, titles.get((kind, name), name)) for kind, name in keys})


def is_log_damaged(report: Report) -> bool:
    """With a damaged log, hostundo cannot tell its own changes from others'."""
    return any(warning["code"] == "damaged-log" for warning in report.get("warnings", ()))


def foreign_differences(report: Report) -> list[Difference]:
    return [found for found in report.get("differences", ()) if "package" not in found]


def _finished(report: Report) -> Iterator[Line]:
    title, foreign = report["action"].capitalize(), len(foreign_differences(report))
    if report.get("leftovers"):
        yield "bad", f"{title} finished with {count(len(report['leftovers']), 'leftover')}."
    else:
        counted = f": {totals(report['steps'], done=True)}" if report.get("steps") else "."
        yield "good", f"{title} complete{counted}"
    if report.get("account"):  # of what the guard has put back
        yield from wrapped("bold", report["account"], "  ")
    if foreign:
        style = "bad" if report["outcome"] == "leftovers" and not report.get("leftovers") else "~"
        whose = "the log does not explain" if is_log_damaged(report) else "hostundo did not make"
        yield style, f"The snapshot shows {count(foreign, 'difference')} that {whose}."
        if style == "bad":
            yield style, "With --strict, that is a failure."
    elif "differences" in report and not report.get("leftovers"):
        explained = count(len(report["differences"]), "difference")
        but = f", but for {explained} that packages explain" if report["differences"] else ""
        yield "good", f"The host matches its snapshot{but}."


def _record_ending(report: Report) -> Iterator[Line]:
    if report["outcome"] != "rolled-back" and report.get("guard") != "fired":
        yield from _recorded(report)
    if "error" in report:
        # That services reload is part of the rollback, and no exception to it.
        notes = [note for note in report.get("notes", ()) if RELOADING not in note["message"]]
        yield from _error_lines({**report, "notes": notes})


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
        closed = "name" in report
        yield "good", "Nothing watched has changed." if closed else "No recording is open."
