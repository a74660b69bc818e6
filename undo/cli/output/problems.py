"""Errors, blockers, warnings, notes and leftovers: a sentence each, and how to fix it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from hostundo.undo.cli.output.folding import Room, grouped
from hostundo.undo.cli.output.terminal import Line, wrapped
from hostundo.undo.model import printable
from hostundo.undo.model.reports import Leftover, Note

_MOST_ALIKE = 8
_PATH = re.compile(r"/\S*")


def problem_lines(style: str, label: str, problem: Note | Leftover) -> Iterator[Line]:
    about = printable(f"{problem['kind']} {problem['id']}: ") if problem.get("kind") else ""
    # Editors and grep expect `file:line: message` on one line.
    whole = problem.get("code") == "bad-input"
    # Further lines are indented, so that what a program said cannot pass for a line of ours.
    text = f"{label}: {about}{_message(problem)}".replace("\n", "\n" if whole else "\n  ")
    for paragraph in text.split("\n"):
        yield from [(style, paragraph)] if whole else wrapped(style, paragraph, "  ")
    if fix := problem.get("fix"):
        yield "", f"  Fix: {fix}"


def problem_list(
    style: str, label: str, problems: Sequence[Note | Leftover], room: Room
) -> Iterator[Line]:
    """Where many problems differ only in their resource, show the first and name the others."""
    for alike in grouped(problems, _likeness).values():
        whole = room.fits(len(alike), _MOST_ALIKE)
        for problem in alike if whole else alike[:1]:
            yield from problem_lines(style, label, problem)
        if not whole:
            others = room.resources(alike[1:], _MOST_ALIKE)
            yield from wrapped(style, f"  Likewise {len(alike) - 1:,} more: {others}", "    ")


def _message(problem: Note | Leftover) -> str:
    return str(problem.get("message") or problem.get("reason"))


def _likeness(problem: Note | Leftover) -> object:
    message = _message(problem)
    # What tells of a loss is never folded.
    if not problem.get("kind") or problem.get("code") == "not-saved" or "unsaved" in message:
        return id(problem)
    return problem["kind"], _PATH.sub("", message.replace(problem["id"], "/"))
