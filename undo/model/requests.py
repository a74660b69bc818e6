"""What a host is asked to do, and the marks that frame it on the way there and back."""

# No `from __future__ import annotations`: TypedDict would compile each field's type at start-up.
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Optional, TypedDict, Union

Action = Literal[
    "apply", "boot", "check", "cleanup", "confirm", "diff", "facts", "guard", "log", "record",
    "reset", "rollback", "snapshot", "status", "verdict", "warm-up",
]  # fmt: skip
Json = dict[str, Any]

REVERSIBLE: tuple[Action, ...] = ("apply", "record")  # the actions that a rollback takes back
UNDOING: tuple[Action, ...] = ("cleanup", "reset", "rollback")
REPORT_MARK = "hostundo-report "
ANSWERED_MARK = "hostundo-answered"
END_MARK = "end"


class Request(TypedDict, total=False):
    """A request is a plain dict, sent as JSON. It has an `action`, and that action's fields."""

    action: Action
    name: Optional[str]  # of a spec, an owner or a recording; a reset with none undoes them all
    dry: bool  # only report the plan
    glance: bool  # the controller needs to know only whether there is anything to do
    approved: Mapping[str, str]  # the fingerprints of the plan that the user agreed to
    about: Mapping[str, str]  # more fields for the run's first record in the log
    guard: bool  # False turns off the guard, and the checks that logins still work
    token: str  # names the run, and asks for the guard to be armed
    login: Mapping[str, str]  # how the controller logged in: its `method`, and public `key`
    # apply and check
    changes: Sequence[tuple[str, str, Json]]  # kind, id and wanted state
    additive: bool  # keep what the name wanted before
    # reset and cleanup
    level: str  # stop, unmount or wipe
    strict: bool  # fail on differences that others have made
    forget: bool  # give up on leftovers
    no_rescue: bool
    control_plane: bool
    # record, which takes `paths` and one of the first three
    command: Sequence[str]  # to run between opening and closing
    open: str  # a token, for work that comes over other connections
    close: Union[str, Literal[True]]  # that token, or True for a recording that was cut short
    attached: bool  # the command has the terminal
    quiet: bool  # the command's output goes to standard error
    umask: int
    # snapshot and diff
    paths: Sequence[str]
    deep: bool
    snapshot: Json  # to compare the host with
    baseline: bool  # compare it with the snapshot from before the first change instead
    allow: Sequence[str]
    # confirm
    if_own: bool  # keep the run only if this login proves it harmless
    ended: str  # the token of the run that the controller saw end, before it logged in
    # verdict
    give_up: bool  # take the run back if it is still waiting
    undo: dict[Literal["giving_up"], bool]  # the run is an undo that has ended
    # warm-up
    coming: Action
    kinds: Sequence[str]  # that the coming action needs, beyond those in the log
