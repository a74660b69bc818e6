"""Checks of the host as a whole, and what they find."""

from collections.abc import Callable, Iterable
from shlex import quote
from typing import Literal, NamedTuple

from hostundo.undo.model.context import Context
from hostundo.undo.model.errors import explain
from hostundo.undo.model.resource import Key

Severity = Literal["blockers", "warnings"]  # the list of the report that a finding goes in
BLOCKER: Severity = "blockers"
WARNING: Severity = "warnings"


class Finding(NamedTuple):
    severity: Severity
    about: Key
    code: str
    message: str
    fix: str


class Check(NamedTuple):
    subject: str
    look: Callable[[Context], Iterable[Finding]]
    severity: Severity  # of the finding, if the check cannot read the host


def unknown(severity: Severity, about: Key, error: BaseException) -> Finding:
    fix = getattr(error, "fix", "") or "put that right, then plan again"
    return Finding(severity, about, "unknown-fact", f"this is unknown: {explain(error)}", fix)


def make_room(folder: str) -> str:
    return f"free some; see what takes it with: du -xh --max-depth=2 {quote(folder)} | sort -h"


def reboot_needed(about: Key, why: str, fix: str = "systemctl reboot") -> Finding:
    return Finding(WARNING, about, "reboot-needed", f"a reboot will be needed: {why}", fix)
