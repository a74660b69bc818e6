"""Makes sure of the disk space that a run needs, and that undoing it will need."""

import os
from collections.abc import Iterator
from contextlib import suppress

from hostundo.undo.engine.context import PlanContext
from hostundo.undo.model import Key, in_units
from hostundo.undo.model.checks import BLOCKER, Check, Finding, make_room
from hostundo.undo.runtime.install import finish_writes
from hostundo.undo.store import launcher, places
from hostundo.undo.system import disk
from hostundo.undo.system.folders import lineage

RESERVE_BYTES = 4 << 20
BLOCK = 4096
_FIRST_RUN_BYTES = 2 << 20  # the engine and the baseline
_RECORD_BYTES = 2048  # what the log takes for each step


def reserve(context: PlanContext) -> None:
    """Set disk space aside, which undo frees, so that it can write on a disk that has filled."""
    originals = (context.size(key, entry.original) for key, entry in context.entries.items())
    size = RESERVE_BYTES + sum(size + BLOCK for size in (*originals, *_to_save(context)) if size)
    with open(places.RESERVE, "ab", opener=disk.open_private) as file:
        os.posix_fallocate(file.fileno(), 0, size)


def release() -> None:
    """Free the reserve, and finish what a killed run left half written. Every undo starts so."""
    with suppress(OSError):
        os.unlink(places.RESERVE)
    with suppress(OSError):
        launcher.remove_temporary()
    finish_writes()


def checks(context: PlanContext) -> list[Check]:
    return [
        Check("folders", lambda _: _check_own_folders(), BLOCKER),
        Check("disk space", lambda _: _check_disk_space(context), BLOCKER),
    ]


def _to_save(context: PlanContext) -> list[int]:
    sizes = (context.size(step.key, step.found) for step in context.steps.values() if step.due)
    return list(filter(None, sizes))


def _nearest_folder(path: str) -> str:
    return next(filter(os.path.isdir, lineage(path)), "/")


def _check_own_folders() -> Iterator[Finding]:
    for folder in map(_nearest_folder, (places.HOME, os.path.dirname(places.LAUNCHER))):
        if not os.access(folder, os.W_OK):
            message = "it is read-only or immutable, and hostundo keeps what undoes its work there"
            fix = f'mount -o remount,rw "$(findmnt -no TARGET -T {folder})"; chattr -i {folder}'
            yield Finding(BLOCKER, Key("path", folder), "read-only", message, fix)


def _check_disk_space(context: PlanContext) -> Iterator[Finding]:
    written: dict[str, list[int]] = {places.HOME: _own_file_sizes(context)}
    for step in (step for step in context.steps.values() if step.differs):
        if (size := context.size(step.key, step.target)) is not None:
            written.setdefault(os.path.dirname(context.file(step.key) or ""), []).append(size)
    filesystems: dict[int, tuple[str, list[int]]] = {}
    for folder, sizes in written.items():
        holder = _nearest_folder(folder)
        filesystems.setdefault(os.stat(holder).st_dev, (holder, []))[1].extend(sizes)
    for folder, sizes in filesystems.values():
        room = os.statvfs(folder)
        needed = sum(-(-size // BLOCK) * BLOCK for size in sizes)
        free = room.f_bfree * room.f_frsize
        if room.f_blocks and free < needed:  # some filesystems keep no count
            lack = f"{in_units(needed)}, and has {in_units(free)} free"
        elif room.f_files and room.f_ffree < len(sizes):
            lack = f"{len(sizes):,} inodes, and has {room.f_ffree:,} free"
        else:
            continue
        message = f"for new files and for what undo needs, its filesystem needs {lack}"
        yield Finding(BLOCKER, Key("path", folder), "no-space", message, make_room(folder))


def _own_file_sizes(context: PlanContext) -> list[int]:
    """The sizes of the log's growth, the reserve's, and each original that is to be saved."""
    saved, due = _to_save(context), sum(step.due for step in context.steps.values())
    reserved = os.path.getsize(places.RESERVE) if os.path.exists(places.RESERVE) else 0
    growth = max(RESERVE_BYTES - reserved, 0) + sum(saved) + BLOCK * len(saved)
    first = 0 if os.path.exists(places.ENGINE) else _FIRST_RUN_BYTES
    return [first, growth, _RECORD_BYTES * due, *saved]
