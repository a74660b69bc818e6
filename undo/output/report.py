"""One host's report, whatever was asked of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hostundo.undo.output.steps import step_lines, totals
from hostundo.undo.output.terminal import Line, count, printable, wrapped
from hostundo.undo.resource import Report

_NOTHING_TO_DO = {
    "apply": "No changes. The host matches the spec.",
    "boot": "Nothing to restore.",
    "check": "No drift. The host is as it was applied.",
    "confirm": "No apply is waiting to be confirmed.",
    "guard": "No apply is waiting to be confirmed.",
    "cleanup": "No node is claimed on this host.",
    "diff": "No differences.",
    "reset": "Nothing is applied.",
    "rollback": "There is no apply to roll back.",
}


def report_lines(report: Report, *, plan_shown: bool = False) -> Iterator[Line]:
    if report["action"] in ("status", "log") and "error" not in report:
        from hostundo.undo.output import history

        yield from (history.status_lines if "names" in report else history.log_lines)(report)
        return
    parts = [] if plan_shown else [_plan_lines(report)]
    parts += [_remarks(report, plan_shown), _foreign_lines(report), _ending(report)]
    if report["action"] == "record":
        from hostundo.undo.output.record import record_parts

        parts = record_parts(report)
    for position, part in enumerate(filter(None, map(list, parts))):
        yield from [("", ""), *part] if position else part


def _plan_lines(report: Report) -> Iterator[Line]:
    if report["action"] == "check" and report.get("steps"):
        yield "bold", "To put the host right (as it is now -> as it was applied):"
    yield from step_lines(report.get("steps", ()))


def problem_lines(style: str, label: str, problem: Report) -> Iterator[Line]:
    about = printable(f"{problem['kind']} {problem['id']}: ") if problem.get("kind") else ""
    message = problem.get("message") or problem["reason"]
    # Editors and grep expect `file:line: message` on one line.
    whole = problem.get("code") == "bad-input"
    # Further lines are indented, so that what a program said cannot pass for a line of ours.
    text = f"{label}: {about}{message}".replace("\n", "\n" if whole else "\n  ")
    for paragraph in text.split("\n"):
        yield from [(style, paragraph)] if whole else wrapped(style, paragraph, "  ")
    if problem.get("fix"):
        yield "", f"  Fix: {problem['fix']}"


def _remarks(report: Report, plan_shown: bool) -> Iterator[Line]:
    # A plan's warnings are not told again, under the plan or beside the leftovers they became.
    told = plan_shown or report.get("leftovers")
    warnings = [w for w in report.get("warnings", ()) if not told or w["code"] == "hook-failed"]
    report = {**report, "warnings": warnings}
    for style, label, name in (
        ("", "Note", "notes"),
        ("~", "Warning", "warnings"),
        ("bad", "Blocker", "blockers"),
        ("~", "Given up", "forgotten"),
        ("bad", "Leftover", "leftovers"),
    ):
        for problem in report.get(name, ()):
            yield from problem_lines(style, label, problem)
    for kept in report.get("rescued", ()):
        message = f"someone else's version is saved as {kept['place']}"
        yield from problem_lines("~", "Rescued", {**kept, "message": message})
    if report.get("packages"):
        yield from problem_lines(
            "", "Packages that stay", {"message": ", ".join(report["packages"])}
        )


def _foreign_lines(report: Report) -> Iterator[Line]:
    foreign = _foreign(report)
    if foreign:
        if report["action"] != "diff":
            yield "bold", "Changed since the snapshot, and not by hostundo:"
        yield from difference_lines(foreign)


def difference_lines(differences: list[Report]) -> Iterator[Line]:
    from hostundo.undo.snapshot.show import lines

    for symbol, text in lines(differences):
        yield (symbol, f"  {symbol} {text}") if symbol else ("bold", text)


def _foreign(report: Report) -> list[Report]:
    return [found for found in report.get("differences", ()) if "package" not in found]


def _ending(report: Report) -> Iterator[Line]:
    action, outcome = report["action"], report["outcome"]
    steps: Sequence[Report] = report.get("steps", ())
    if "error" in report:
        yield from problem_lines("bad", "Error", report["error"])
        if outcome == "rolled-back":
            yield "bold", "Rolled back. The host is as it was before this apply."
        elif report.get("leftovers"):
            yield "bad", "The rollback left something undone. Retry it with: hostundo rollback"
    elif outcome == "blocked":
        yield "bad", f"Blocked by {count(len(report['blockers']), 'problem')}. Nothing was changed."
    elif "file" in report:
        yield "good", f"Saved as {report['file']}."
    elif outcome == "unchanged":
        yield "good", _NOTHING_TO_DO.get(action, "Nothing to do.")
    elif outcome == "different" and action == "check":
        yield from _drift_lines(report)
    elif outcome == "different":
        yield "bad", f"{count(len(report['differences']), 'difference')}."
    elif action == "confirm":
        yield "good", "Confirmed. The apply stays."
    elif outcome == "planned":
        only_log = "no change to the host; only the undo log is brought up to date."
        yield "bold", f"Plan: {totals(steps, done=False) if steps else only_log}"
    else:
        yield from _finished(report, steps)


def _drift_lines(report: Report) -> Iterator[Line]:
    drifted = {(found["kind"], found["id"]) for found in [*report["steps"], *report["blockers"]]}
    if drifted:
        yield "bad", f"Drift in {count(len(drifted), 'resource')}. Apply the spec to put it right."
    if report["unfinished"]:
        yield "bad", "A run has not finished. If none is under way, apply or reset."


def _finished(report: Report, steps: Sequence[Report]) -> Iterator[Line]:
    title = report["action"].capitalize()
    if report.get("leftovers"):
        yield "bad", f"{title} finished with {count(len(report['leftovers']), 'leftover')}."
        return
    yield "good", f"{title} complete: {totals(steps, done=True)}"
    if "differences" in report:
        foreign = len(_foreign(report))
        explained = len(report["differences"]) - foreign
        but = (
            f", but for {count(explained, 'difference')} that packages explain" if explained else ""
        )
        if foreign:
            yield (
                "~",
                f"The snapshot shows {count(foreign, 'difference')} that hostundo did not make.",
            )
        else:
            yield "good", f"The host matches its snapshot{but}."
