"""One host's report: its steps, others' differences, and last the summary."""

from collections.abc import Iterator

from hostundo.undo.cli.output.ending import (
    ending_lines,
    foreign_differences,
    has_run,
    is_log_damaged,
)
from hostundo.undo.cli.output.folding import SCREEN, WHOLE, Room
from hostundo.undo.cli.output.losses import (
    credential_sentences,
    has_losses,
    loss_sentences,
    note_sentences,
)
from hostundo.undo.cli.output.problems import problem_list
from hostundo.undo.cli.output.steps import brief_step_lines, step_lines
from hostundo.undo.cli.output.terminal import Line, paragraphs
from hostundo.undo.model import Report
from hostundo.undo.model.reports import Leftover
from hostundo.undo.model.requests import UNDOING

_HEIGHT = 22  # of a screen, less the host's name and the next prompt
_BETWEEN = 4  # the empty lines between the parts, and the word on folding
_FEWEST_DIFFERENCES = 6
_LONGEST_DIFF = 60
_RUN_WARNINGS = ("hook-failed", "unexplained-content", "write-failed")  # no plan shows these


def report_lines(
    report: Report, *, plan_shown: bool = False, screens: int = SCREEN
) -> Iterator[Line]:
    """With `plan_shown`, the user has just agreed to the steps, so they are not shown again."""
    if report["action"] in ("status", "log") and "error" not in report:
        from hostundo.undo.cli.output import history

        yield from (history.status_lines if "names" in report else history.log_lines)(report)
        return
    room = Room(screens)
    remarks = [*_remarks(report, room, plan_shown), *paragraphs(loss_sentences(report, room))]
    ending = [*ending_lines(report), *paragraphs(credential_sentences(report, room))]
    spare = _HEIGHT - _BETWEEN - len(remarks) - len(ending)
    foreign = _foreign_lines(report, room, max(spare - 1, _FEWEST_DIFFERENCES))
    # A recording's steps are known only afterwards.
    again = plan_shown and report["action"] != "record"
    steps = [] if again else _step_lines(report, room, spare - len(foreign))
    output = [("dim", f"  | {line}") for line in report.get("output", "").splitlines()]
    if room.folded:
        hint = f"(Long lists are folded.{_where_unfolded(report, room)})"
        (foreign or steps or output).append(("dim", hint))
    for position, part in enumerate(filter(None, [output, steps, foreign, remarks, ending])):
        yield from [("", ""), *part] if position else part


def deploy_lines(report: Report) -> Iterator[Line]:
    """What a success has to say in a pyinfra deploy, which has its own table of changes."""
    room = Room()
    if report["outcome"] == "planned" and report["action"] in UNDOING:
        yield from step_lines([step for step in report["steps"] if step["destructive"]], room)
    yield from _foreign_lines(report, room, _HEIGHT)
    yield from _remarks(report, room, plan_shown=False)
    yield from paragraphs([*loss_sentences(report, room), *credential_sentences(report, room)])


def _where_unfolded(report: Report, room: Room) -> str:
    if not has_run(report):
        return " --verbose and --json give them whole."
    # A run cannot be asked for its report again.
    in_journal = report["action"] == "reset" and "run" in report and room.screens == SCREEN
    return " The host has more: journalctl -t hostundo" if in_journal else ""


def _step_lines(report: Report, room: Room, spare: int) -> list[Line]:
    steps = report.get("steps", ())
    lines = list(step_lines(steps, room, done=has_run(report)))
    if report["action"] == "check" and steps:
        goal = "the spec has it" if report.get("name") else "it was applied"
        return [("bold", f"To put the host right (as it is now -> as {goal}):"), *lines]
    # An undo's steps give way to what it has to tell.
    telling = has_losses(report) or "credentials" in report
    if steps and report["action"] in UNDOING and has_run(report) and telling:
        most = max(spare, 1) if room.screens == SCREEN else _HEIGHT
        if not room.fits(len(lines), most):
            return brief_step_lines(steps, room, most * room.screens)
    return lines


def _remarks(report: Report, room: Room, plan_shown: bool) -> Iterator[Line]:
    # A plan's warnings are not told again, under the plan or beside the leftovers they became.
    told = plan_shown or report.get("leftovers") or report.get("forgotten")
    warnings = [w for w in report.get("warnings", ()) if not told or w["code"] in _RUN_WARNINGS]
    forgotten: list[Leftover] = [
        {**found, "fix": ""} if "--forget" in found["fix"] else found
        for found in report.get("forgotten", ())
    ]
    if has_run(report):
        yield from paragraphs(note_sentences(report, room))
    else:
        yield from problem_list("", "Note", report.get("notes", ()), room)
    yield from problem_list("~", "Warning", warnings, room)
    yield from problem_list("bad", "Blocker", report.get("blockers", ()), room)
    yield from problem_list("~", "Not undoable", report.get("not_undoable", ()), room)
    yield from problem_list("~", "Given up", forgotten, room)
    yield from problem_list("bad", "Leftover", report.get("leftovers", ()), room)


def _foreign_lines(report: Report, room: Room, most: int) -> list[Line]:
    foreign = foreign_differences(report)
    if not foreign:
        return []
    from hostundo.undo.cli.output.differences import difference_lines, each_difference

    if report["action"] == "diff":  # here they are what was asked for
        listed = each_difference(foreign, whole=room.screens == WHOLE)
        fitting = room.fits(len(listed), _LONGEST_DIFF)
        return listed if fitting else difference_lines(foreign, room, _LONGEST_DIFF)
    heading: Line = "bold", "Changed since the snapshot, and not by hostundo:"
    if is_log_damaged(report):
        heading = "bold", "Changed since the snapshot, by others or in runs that the log has lost:"
    elif report["action"] == "record":
        heading = "~", "Not undoable, since it was not watched:"
    return [heading, *difference_lines(foreign, room, most - 1)]
