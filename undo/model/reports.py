"""What a host answers: plain dicts, fit to show, to save and to send as JSON."""

# No `from __future__ import annotations`: TypedDict would compile each field's type at start-up.
from typing import Any, Literal, Optional, TypedDict, Union

from hostundo.undo.model.errors import explain
from hostundo.undo.model.requests import Action, Json

Outcome = Literal[
    "done", "planned", "unchanged", "different", "leftovers", "rolled-back", "blocked", "failed",
    "unreachable", "unknown", "untouched",
]  # fmt: skip
Fate = Literal["waiting", "kept", "undone", "half-undone", "absent"]  # of a guarded run


class Note(TypedDict, total=False):
    """A note has no `kind` and `id` if it is about the host as a whole."""

    kind: str
    id: str
    message: str


class Problem(Note, total=False):
    """A problem is an error, a blocker or a warning."""

    code: str
    fix: str
    until: Optional[int]  # the stage that may clear a blocker; no report has it
    unapplied: bool  # in a check: it comes from a change to the spec, and is not drift


class Resource(TypedDict):
    kind: str
    id: str


class Remaining(Resource):
    reason: str


class Leftover(Remaining):
    fix: str


class Rescued(Resource, total=False):
    place: str
    moved: bool  # it was moved there, not copied


class Deleted(Resource, total=False):
    what: str
    foreign: bool  # neither the node nor hostundo made it


class ShownStep(Resource, total=False):
    action: str  # this and the next four are the kind's `Description`
    fields: list[tuple[str, object, object]]
    diff: list[str]
    destructive: str
    title: str
    undo: bool
    for_boot: bool  # it only makes another step hold after a reboot
    unapplied: bool


class Cause(TypedDict):
    kind: Literal["package", "user", "group"]
    names: list[str]


class Difference(Resource, total=False):
    before: Any  # a snapshot's JSON, or None if it is absent
    after: Any
    unknown: str  # why it could not be listed; for a whole section, the id is "*"
    package: str  # the package of ours that explains it
    cause: Cause  # this only groups it in reports


class Report(TypedDict, total=False):
    """A whole report has an `action` and an `outcome`. Its parts are of this type too."""

    action: Action
    outcome: Outcome
    name: Optional[str]
    error: Problem
    # A plan
    steps: list[ShownStep]
    blockers: list[Problem]
    warnings: list[Problem]
    notes: list[Note]
    fingerprints: dict[str, str]
    digest: str  # of the fingerprints
    missing: list[str]  # contents that the controller has yet to send
    level: str  # of a cleanup
    of: Json  # the first record of the run that a rollback takes back
    # A run
    run: int
    leftovers: list[Leftover]
    forgotten: list[Leftover]
    rescued: list[Rescued]
    deleted: list[Deleted]
    credentials: list[Remaining]
    differences: list[Difference]
    packages: list[str]  # these three stay on the host
    users: list[str]
    groups: list[str]
    account: str  # what a rollback has put back, in words
    partly: bool  # the rollback could not put everything back
    # The guard
    guard: Literal["open", "armed", "confirmed", "fired", "unknown"]
    ended: str  # the token of the run that is in the way, if that has ended
    giving_up: bool  # hostundo leaves the host once this reset is confirmed
    fate: Fate
    report: "Report"  # of the guarded run
    undone: "Report"  # of its rollback
    still_out: bool  # even now, no fresh login works
    # check
    resources: int
    applied: bool
    outdated: bool  # the spec has changed since it was applied
    unfinished: Union[bool, list[Resource]]  # status lists them
    # status and log
    names: dict[str, dict[str, int]]  # how many resources of each kind a name wants
    last_run: Optional[Json]
    last_apply: Optional[Json]
    last_rollout: Optional[str]
    damage: list[str]
    unconfirmed: bool
    hooks: list[Json]
    records: list[Json]
    # record
    watched: list[str]
    saves: Json  # how many `paths` and `bytes`
    status: int  # of the command; 128 + N means signal N
    output: str  # the end of the command's output, if it had no terminal
    not_undoable: list[Note]
    # snapshot and facts
    snapshot: Json
    os_release: dict[str, str]
    python: str
    nameservers: list[str]
    resolver_settings: list[str]
    # What the command adds
    file: str  # where the snapshot was saved
    rollout: str
    skipped: str  # why a fleet's rollback has left this host alone


def problem(about: tuple[str, str], message: str, code: str, fix: str = "") -> Problem:
    return {"kind": about[0], "id": about[1], "code": code, "message": message, "fix": fix}


def leftover(about: tuple[str, str], reason: str, fix: str = "") -> Leftover:
    return {"kind": about[0], "id": about[1], "reason": reason, "fix": fix}


def failure(error: BaseException, outcome: Outcome = "failed") -> Report:
    code, fix = getattr(error, "code", "failed"), getattr(error, "fix", "")
    return {"outcome": outcome, "error": {"code": code, "message": explain(error), "fix": fix}}
