"""Puts the engine on the host before the first change, and takes it off after the last undo.

The launcher comes first and goes last, so that at every moment `hostundo reset` can finish the job.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hostundo.undo import VERSION, disk, guard, launcher, library, places
from hostundo.undo.contents import Contents
from hostundo.undo.errors import EXPECTED, explain
from hostundo.undo.host import Host
from hostundo.undo.ledger import Ledger
from hostundo.undo.resource import Report

RESERVE_BYTES = 4 << 20
BLOCK = 4096


def check_launcher() -> None:
    launcher.check()


def install_launcher() -> None:
    launcher.install()


def is_current(host: Host) -> bool:
    """Whether the installed engine is this one, or a newer one that must stay."""
    installed = disk.read(places.ENGINE) or b""
    return host.engine in (None, installed) or _version(installed[:40].decode()) > _version(VERSION)


def _version(text: str) -> tuple[int, ...]:
    match = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, match[0].split("."))) if match else ()


def ask_for_library(host: Host) -> None:
    current = is_current(host) and os.path.exists(places.LIBRARY)
    if not current and not host.contents.has(library.NAME):
        host.contents.missing.add(library.NAME)


def install(host: Host) -> None:
    install_launcher()
    _finish_writes()
    if host.engine and not (is_current(host) and os.path.exists(places.LIBRARY)):
        disk.replace(places.LIBRARY, library.packed(host) or b"")
        if not is_current(host):
            disk.remove(places.CHECKPOINT)
            disk.replace(places.ENGINE, host.engine)
        disk.sync([places.HOME])
    # The witness also names the engine that may be run. What it says of the log stays as it is.
    if witness := launcher.read_witness():
        launcher.write_witness(witness)


def reserve_space(host: Host) -> None:
    """Set disk space aside, which undo frees, so that it can write on a disk that has filled."""
    originals = (entry.original or {} for entry in host.ledger.entries.values())
    states = [*originals, *(step.found for step in host.steps.values() if step.due)]
    size = RESERVE_BYTES + sum(state["size"] + BLOCK for state in states if "size" in state)
    with open(places.RESERVE, "ab", opener=disk.open_private) as file:
        os.posix_fallocate(file.fileno(), 0, size)


def free_space() -> None:
    """Every undo starts with this."""
    with suppress(OSError):
        os.unlink(places.RESERVE)
    with suppress(OSError):
        launcher.remove_temporary()
    _finish_writes()


def _finish_writes() -> None:
    if os.path.exists(places.REWRITES):
        from hostundo.undo.files.in_place import finish_writes

        finish_writes()


def keep_caches(host: Host) -> None:
    """Spare later runs the compiling, and the reading of the log, that this one did."""
    from hostundo.undo.loader import packs

    with suppress(OSError):
        host.ledger.keep_checkpoint()
        if host.engine in (None, disk.read(places.ENGINE)):
            for pack in (pack for pack in packs() if pack.grown or not os.path.exists(pack.cache)):
                with open(pack.cache, "wb", opener=disk.open_private) as file:
                    file.write(pack.bytecode())
                pack.grown = False


def tidy_after_undo(host: Host) -> list[Report]:
    """Leave the host if nothing of ours remains on it, and otherwise be ready for the next undo.

    Returns a leftover if the log on the disk still tells of what has been undone.
    """
    ledger = host.ledger
    if not (ledger.entries or ledger.log.damage):
        with leaving() as leftovers:
            host.warnings += uninstall()
        return leftovers
    logged = Ledger.open()
    with suppress(OSError):
        if logged.log.damage:
            host.warnings += host.contents.copy_unexplained()
        elif logged.log.witness:
            disk.sync([places.LOG])
            logged.log.renew_witness()
    with suppress(OSError):
        reserve_space(host)
    if all(logged.last_run.get(name) == ledger.last_run.get(name) for name in ("run", "outcome")):
        return []
    return [_log_leftover("it cannot be written, so it still lists what has been undone")]


@contextmanager
def leaving() -> Iterator[list[Report]]:
    """If hostundo cannot remove itself, that is a leftover: the undo has still to be reported."""
    leftovers: list[Report] = []
    try:
        yield leftovers
    except EXPECTED as error:
        leftovers.append(_log_leftover(f"hostundo cannot remove itself: {explain(error)}"))


def _log_leftover(reason: str) -> Report:
    fix = "make that filesystem writable, or free some space on it, and run this again"
    return {"kind": "log", "id": places.LOG, "reason": reason, "fix": fix}


def uninstall() -> list[Report]:
    """Call it holding the lock, when all that was restored is on the disk. Returns warnings."""
    guard.disarm()
    _finish_writes()
    warnings = list(_rescue_unfinished()) if os.path.exists(places.REWRITES) else []
    contents = Contents()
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


def _rescue_unfinished() -> Iterator[Report]:
    """An intent may have the only whole copy of a half-written file."""
    from hostundo.undo import rescue
    from hostundo.undo.files import intents

    for intent in intents.pending():
        old = rescue.keep_chunks(f"{intent.path}.old", intents.pieces(intent.old))
        new = rescue.keep_chunks(f"{intent.path}.new", intents.pieces(intent.new))
        yield {
            "kind": "path",
            "id": intent.path,
            "code": "write-failed",
            "message": f"it may be half written. What it held before is saved as {old}",
            "fix": f"to finish the write, copy this over it: {new}",
        }


def is_present() -> bool:
    return os.path.exists(places.HOME) or launcher.is_installed()
