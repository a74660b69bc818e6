"""The words that everything else is written in: key, state, change, entry, stage and step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import IntEnum, auto
from typing import Any, NamedTuple

from hostundo.undo.model.errors import EXPECTED, HostundoError, explain
from hostundo.undo.model.reports import Leftover, Problem, leftover, problem

State = dict[str, Any]


class Key(NamedTuple):
    """Names one resource."""

    kind: str
    id: str

    def __str__(self) -> str:
        return f"{self.kind} {self.id}"


class Change(NamedTuple):
    """A resource and the fields wanted of it. Fields that are not named stay as they are."""

    kind: str
    id: str
    wanted: State


class Stage(IntEnum):
    """The order of writes, the same for apply and undo."""

    CLEAN = auto()
    STOP = auto()
    TEAR_DOWN = auto()  # kinds go in reverse order here, so routes go before their links
    SOURCES = auto()
    PACKAGES = auto()
    FILES = auto()
    RELOAD = auto()
    MODULES = auto()
    LIVE = auto()
    COMMANDS = auto()
    START = auto()
    FINISH = auto()


# These bring files, users, units and sysctls into being, so the host is read again after them.
REREAD_AFTER = (Stage.PACKAGES, Stage.MODULES)


class Entry(NamedTuple):
    """All that the log knows of one resource. Each record about it holds a whole entry."""

    wants: Mapping[str, State] = {}  # by the name that wants it
    original: State | None = None  # None until we first write it
    last_written: State | None = None  # or about to be
    effects: Sequence[Key] = []  # what writing it also changed
    watches: Sequence[str] = []  # files whose change triggers it
    boot: str = ""  # the boot in which the original held
    first_run: int = 0
    last_run: int = 0
    before: State | None = None  # set while a write may be unfinished: what it started from

    @property
    def is_finished(self) -> bool:
        return self.before is None


# This layer has no dataclasses: importing that module is a fifth of the engine's start-up time.
class Step:
    """One resource within one run: what is there, and what it is to become."""

    def __init__(self, key: Key, entry: Entry, wants: Mapping[str, State], undo: bool = False):
        self.key, self.undo = key, undo
        self.entry = entry  # as it was when the run began
        self.wants = wants  # as they will be when it ends
        self.wanted: State | None = None  # all wants as one; None for an undo or an effect
        self.found: State = {}
        self.before: State = {}  # what a rollback goes back to
        self.target: State = {}
        self.effects, self.watches = list(entry.effects), entry.watches
        self.differs = False  # found is not the target
        self.triggered = False  # a file that it watches changes
        self.affected = False  # another step's write changes it too
        self.left_alone = False
        self.renewed = False  # what was found has become its original
        self.vetoed = False  # blocked, and not even a reset may carry on with the rest
        self.blockers: list[Problem] = []
        self.warnings: list[Problem] = []
        self.leftovers: list[Leftover] = []
        self.notes: list[str] = []
        self.rescued: list[str] = []  # where others' versions of it were put

    @property
    def id(self) -> str:
        return self.key.id

    @property
    def due(self) -> bool:
        """Whether the run writes it. A write that was cut short is always done again."""
        return self.differs or self.triggered or self.affected or not self.entry.is_finished

    @property
    def effect(self) -> bool:
        """Recorded only because another write changes it. It has no target of its own."""
        return self.wanted is None and not self.undo

    def block(self, message: str, code: str, fix: str = "", until: Stage | None = None) -> None:
        """Refuse this step. With `until`, only if the problem is still there after that stage."""
        self.blockers.append({**problem(self.key, message, code, fix), "until": until})

    def veto(self, message: str, code: str, fix: str) -> None:
        self.vetoed = True
        self.block(message, code, fix)

    def warn(self, message: str, code: str, fix: str = "") -> None:
        self.warnings.append(problem(self.key, message, code, fix))

    def fail(self, reason: str, fix: str = "", about: Key | None = None) -> None:
        self.leftovers.append(leftover(about or self.key, reason, fix))

    def leave(self, note: str) -> None:
        """Give up undoing this on purpose, and say why. It is not a leftover."""
        self.left_alone = True
        if note and note not in self.notes:
            self.notes.append(note)

    def renew(self) -> None:
        """Take what was found as the original, where others have replaced the recorded one."""
        self.entry, self.renewed = self.entry._replace(original=self.found), True

    @contextmanager
    def trying(self) -> Iterator[None]:
        """Make a failure in the block this step's alone, so that the others go on."""
        try:
            yield
        except EXPECTED as error:
            self.fail(explain(error), getattr(error, "fix", ""))

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Make a failure in the block a blocker of this step."""
        try:
            yield
        except HostundoError as error:
            self.block(str(error), error.code, error.fix)
        except OSError as error:
            self.block(explain(error), "unreadable")
