"""Checks of the host as a whole, and what they find."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from shlex import quote
from typing import NamedTuple

from hostundo.undo.model.context import Context
from hostundo.undo.model.errors import explain
from hostundo.undo.model.resource import Key

BLOCKER, WARNING = "blockers", "warnings"


class Finding(NamedTuple):
    severity: str
    about: Key
    code: str
    message: str
    fix: str


class Check(NamedTuple):
    subject: str
    look: Callable[[Context], Iterable[Finding]]
    severity: str  # when it cannot be read


def unknown(severity: str, about: Key, error: BaseException) -> Finding:
    fix = getattr(error, "fix", "") or "put that right, then plan again"
    return Finding(severity, about, "unknown-fact", f"this is unknown: {explain(error)}", fix)


def make_room(folder: str) -> str:
    return f"free some; see what takes it with: du -xh --max-depth=2 {quote(folder)} | sort -h"


def reboot_needed(about: Key, why: str, fix: str = "systemctl reboot") -> Finding:
    return Finding(WARNING, about, "reboot-needed", f"a reboot will be needed: {why}", fix)
