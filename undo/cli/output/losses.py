"""What a run deleted, rescued or left, as the sentences that its report ends with."""

import os
from collections.abc import Iterator, Sequence
from typing import Literal

from hostundo.undo.cli.output.folding import Room, grouped, kinds_counted
from hostundo.undo.cli.output.terminal import WIDTH, Line
from hostundo.undo.model import Report
from hostundo.undo.model.reports import Deleted, Rescued
from hostundo.undo.store import places

_MOST_PATHS = 12
_MOST_IN_FULL = 3
_STAYING: dict[Literal["packages", "users", "groups"], str] = {
    "packages": "Packages",
    "users": "New users",
    "groups": "New groups",
}
_LEFT: dict[Literal["leftovers", "forgotten", "not_undoable"], str] = {
    "leftovers": "Left",
    "forgotten": "Given up",
    "not_undoable": "Not undoable",
}
_FIELDS = ("deleted", "rescued", "credentials", "differences", "notes", *_STAYING, *_LEFT)
# Each run has a folder of its own, just below the rescue folder.
_RUN_DEPTH = places.RESCUED.count("/") + 2


def has_losses(report: Report) -> bool:
    """Whether the report tells of anything that was deleted, rescued or left."""
    return any(report.get(name) for name in _FIELDS)


def loss_sentences(report: Report, room: Room) -> Iterator[Line]:
    """The gravest losses come last, where they cannot scroll away."""
    for name, label in _STAYING.items():
        if report.get(name):
            yield "", f"{label} that stay: {room.names(report[name], 3 * WIDTH)}"
    deleted = list(_once_each(report.get("deleted", ())))
    if own := [entry for entry in deleted if not entry.get("foreign")]:
        yield "", f"Deleted with the node: {_own_state(own, room)}"
    yield from _rescued(report.get("rescued", ()), room)
    if foreign := [entry for entry in deleted if entry.get("foreign")]:
        named = room.resources(foreign, _MOST_PATHS)
        yield "bad", f"Deleted for good, although the node did not make it: {named}"


def note_sentences(report: Report, room: Room) -> Iterator[Line]:
    """Each note once, with all that it is true of. The packages that stay have their own line."""
    told = {("package", name) for name in report.get("packages", ())}
    notes = [n for n in report.get("notes", ()) if (n.get("kind"), n.get("id")) not in told]
    for (kind, message), alike in grouped(notes, lambda n: (n.get("kind"), n["message"])).items():
        label = "path " if kind == "path" else ""
        about = f"{label}{room.resources(alike, _MOST_PATHS)}: " if kind else ""
        yield "", f"Note: {about}{message}"


def left_sentences(report: Report, room: Room) -> Iterator[Line]:
    """Name what was left, without the reasons, which each host's report has given."""
    for field, label in _LEFT.items():
        if report.get(field):
            yield "bad", f"{label}: {room.resources(report[field], _MOST_PATHS)}"


def credential_sentences(report: Report, room: Room) -> Iterator[Line]:
    if "credentials" not in report:
        return
    if not report["credentials"]:
        yield "good", "No credential of the node remains on the host."
    for reason, kept in grouped(report["credentials"], lambda entry: entry["reason"]).items():
        # An entry for the node as a whole stands for a wipe that could not be checked.
        named = room.resources([entry for entry in kept if entry["kind"] != "node"], _MOST_PATHS)
        where = f"remains in {named}" if named else "may remain"
        yield "bad", f"A credential of the node {where}: {reason}"


def _once_each(deleted: Sequence[Deleted]) -> Iterator[Deleted]:
    """A path may be gone through more than once."""
    for alike in grouped(deleted, lambda e: (e["kind"], e["id"], e.get("foreign"))).values():
        yield {**alike[0], "what": " + ".join(filter(None, (e.get("what") for e in alike)))}


def _own_state(deleted: Sequence[Deleted], room: Room) -> str:
    paths = [entry for entry in deleted if entry["kind"] == "path"]
    others = [entry for entry in deleted if entry["kind"] != "path"]
    if room.fits(len(deleted), _MOST_IN_FULL):
        rest = room.resources(others, _MOST_PATHS)
    else:
        paths, rest = [{**entry, "what": ""} for entry in paths], kinds_counted(others)
    made = f"what it made under {room.resources(paths, _MOST_PATHS)}" if paths else ""
    return "; ".join(filter(None, [made, rest]))


def _rescued(rescued: Sequence[Rescued], room: Room) -> Iterator[Line]:
    for kept in (kept for kept in rescued if kept["kind"] == "log"):
        yield "~", f"Rescued: {kept['id']} may hold originals, so it is moved to {kept['place']}"
    rescued = [kept for kept in rescued if kept["kind"] != "log"]
    if room.fits(len(rescued), _MOST_IN_FULL):
        for kept in rescued:
            not_made = "the node did not make it, so it is moved to"
            how = not_made if kept.get("moved") else "someone else's version is saved as"
            yield "~", f"Rescued: {kept['kind']} {kept['id']}: {how} {kept['place']}"
        return
    for (moved, _), group in grouped(rescued, _how_and_where).items():
        folder = os.path.commonpath([os.path.dirname(kept["place"]) for kept in group])
        what = "what the node did not make" if moved else "others' versions of"
        yield "~", f"Rescued to {folder}, {what}: {room.resources(group, _MOST_PATHS)}"


def _how_and_where(kept: Rescued) -> tuple[bool, tuple[str, ...]]:
    return bool(kept.get("moved")), tuple(os.path.dirname(kept["place"]).split("/")[:_RUN_DEPTH])
