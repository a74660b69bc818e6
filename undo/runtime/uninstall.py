"""Takes hostundo off the host after the last undo. The launcher goes last."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hostundo.undo.engine.context import PlanContext
from hostundo.undo.engine.host import Host
from hostundo.undo.model import EXPECTED, Report, explain
from hostundo.undo.model.reports import Leftover, Problem, Rescued, leftover, problem
from hostundo.undo.runtime import guard, space
from hostundo.undo.runtime.install import finish_writes
from hostundo.undo.store import launcher, places, rescue
from hostundo.undo.store.contents import ContentStore
from hostundo.undo.store.ledger import Ledger
from hostundo.undo.system import disk


def tidy_unless_guarded(host: Host) -> list[Leftover]:
    """After a guarded run, tidying waits for the confirmation, since the guard needs hostundo."""
    return [] if guard.pending() else tidy_after_undo(host)


def tidy_after_undo(host: Host) -> list[Leftover]:
    """Leave the host if nothing of ours remains on it, and otherwise be ready for the next undo.

    Returns a leftover if the log on the disk still tells of what has been undone.
    """
    ledger = host.ledger
    if not (ledger.entries or ledger.log.damage):
        with _leaving() as leftovers:
            host.warnings += _uninstall()
        return leftovers
    logged = Ledger.open()
    with suppress(OSError):
        if logged.log.damage:
            host.warnings += host.contents.copy_unexplained()
        elif logged.log.witness:
            disk.sync([places.LOG])
            logged.log.renew_witness()
    with suppress(OSError):
        space.reserve(PlanContext(host, "reset"))
    if all(logged.last_run.get(name) == ledger.last_run.get(name) for name in ("run", "outcome")):
        return []
    return [_log_leftover("it cannot be written, so it still lists what has been undone")]


def give_up(host: Host, forgotten: list[Leftover]) -> Report:
    """Leave the host. The log and store may hold the only copy of a forgotten original."""
    rescued: list[Rescued] = []
    with _leaving() as leftovers:
        for path in (places.LOG, places.CONTENTS) if forgotten else ():
            if os.path.exists(path):
                os.rename(path, place := rescue.place_for(os.path.basename(path)))
                rescued.append({"kind": "log", "id": path, "place": rescue.secure(place)})
        host.warnings += _uninstall()
    return {"rescued": rescued, "leftovers": leftovers}


@contextmanager
def _leaving() -> Iterator[list[Leftover]]:
    """If hostundo cannot remove itself, that is a leftover: the undo has still to be reported."""
    leftovers: list[Leftover] = []
    try:
        yield leftovers
    except EXPECTED as error:
        leftovers.append(_log_leftover(f"hostundo cannot remove itself: {explain(error)}"))


def _log_leftover(reason: str) -> Leftover:
    fix = "make that filesystem writable, or free some space on it, and run this again"
    return leftover(("log", places.LOG), reason, fix)


def _uninstall() -> list[Problem]:
    """Remove hostundo, and return warnings. Hold the lock, and first sync what was restored."""
    guard.disarm()
    finish_writes()
    warnings = list(_rescue_unfinished()) if os.path.exists(places.REWRITES) else []
    contents = ContentStore()
    for name in contents.stored():  # while the log is still there to explain them
        contents.discard(name)
    disk.remove(places.LOG_LENGTH)
    disk.sync([places.CONTENTS, places.HOME])  # or after a power cut, the log could seem lost
    launcher.drop_witness()
    disk.remove(places.LOG)
    disk.sync([places.HOME])
    for folder, folders, files in os.walk(places.HOME, topdown=False):
        for name in sorted(files, key=lambda name: f"{folder}/{name}" == places.ENGINE):
            os.unlink(f"{folder}/{name}")
        for name in folders:
            os.rmdir(f"{folder}/{name}")
    with suppress(FileNotFoundError):
        os.rmdir(places.HOME)
    disk.sync([os.path.dirname(places.HOME)])
    if not os.path.exists(places.HOME):  # another run may have begun
        launcher.remove()
    return warnings + contents.warnings


def _rescue_unfinished() -> Iterator[Problem]:
    """An intent may have the only whole copy of a half-written file."""
    from hostundo.undo.kinds.files import intents

    for intent in intents.pending():
        old = rescue.keep_chunks(f"{intent.path}.old", intents.pieces(intent.old))
        new = rescue.keep_chunks(f"{intent.path}.new", intents.pieces(intent.new))
        message = f"it may be half written. What it held before is saved as {old}"
        fix = f"to finish the write, copy this over it: {new}"
        yield problem(("path", intent.path), message, code="write-failed", fix=fix)
