"""Gives a file new content in its own inode, which other names, mounts and descriptors share."""

from __future__ import annotations

import errno
import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from hostundo.undo.kinds.files import intents
from hostundo.undo.kinds.files.attributes import read_attributes, set_attributes, shuts_out
from hostundo.undo.kinds.files.exclusion import is_ours_alone, leased, writers_paused
from hostundo.undo.model import EXPECTED, HostundoError, State
from hostundo.undo.store.contents import CHUNK
from hostundo.undo.system.folders import opened

_PATIENCE = 0.05  # seconds, for a moment in which nobody has the file open


class InUseError(HostundoError):
    """The file cannot be written in place just now, and is untouched."""

    def __init__(self, path: str, why: str) -> None:
        super().__init__(why, fix=f"end that program; find it with: fuser -v {path}")


@contextmanager
def held(path: str) -> Iterator[int]:
    """The file, open for writing. Unless one keeps it open, others wait to open it meanwhile."""
    try:
        with opened(path, os.O_RDWR) as descriptor, leased(descriptor, patience=_PATIENCE):
            yield descriptor
    except OSError as error:
        if error.errno != errno.ETXTBSY:
            raise
        raise InUseError(path, "it is a running program, so cannot be written in place") from None


def rewrite(
    path: str, descriptor: int, content: Iterable[bytes], target: State, size: int | None = None
) -> None:
    """Replace the file's first `size` bytes with `content`. What others have appended stays."""
    resumed = intents.is_pending(path)
    size = os.fstat(descriptor).st_size if size is None or resumed else size
    intent = intents.save(path, descriptor, size, content, target)
    found = read_attributes(descriptor)
    if shuts_out(found, target):
        # The new content may be a secret, and a descriptor outlasts the right to open the file.
        os.fchown(descriptor, target["owner"], target["group"])
        os.fchmod(descriptor, int(found["mode"], 8) & int(target["mode"], 8) & 0o700)
        if not is_ours_alone(descriptor):
            set_attributes(descriptor, found)
            if not resumed:
                intents.drop(path)
            raise InUseError(path, "it is to become more private, and another program has it open")
    _overwrite(descriptor, intent.old, intent.new)
    set_attributes(descriptor, target)
    os.fsync(descriptor)
    intents.drop(path)


def _overwrite(descriptor: int, old: memoryview, new: memoryview) -> None:
    """Room is made first, so a full disk stops it before any of the old bytes are gone."""
    start_of_new, all_of_old = intents.pieces(new[: len(old)]), intents.pieces(old)
    if len(new) >= len(old) and all(map(bytes.__eq__, start_of_new, all_of_old)):
        append(descriptor, intents.pieces(new[len(old) :]))
        return
    theirs, end = b"", len(old)
    for at in range(len(old), len(new), CHUNK):
        padding = intents.PADDING * min(CHUNK, len(new) - at)
        append(descriptor, [padding])
        start = os.lseek(descriptor, 0, os.SEEK_CUR) - len(padding)
        theirs += os.pread(descriptor, max(start - end, 0), end)
        end = start + len(padding)
    size = len(new) + len(theirs)
    *most, last = range(0, len(new), CHUNK) or [0]
    for at in most:
        _write(descriptor, bytes(new[at : at + CHUNK]), at)
    # In one write with the padding, so that a small file never ends in a piece of its old text.
    padding = intents.PADDING * min(CHUNK, end - size)
    _write(descriptor, bytes(new[last:]) + theirs + padding, last)
    if size < end:
        while appended := os.pread(descriptor, CHUNK, end):
            _write(descriptor, appended, size)
            size, end = size + len(appended), end + len(appended)
        os.ftruncate(descriptor, size)


def _write(descriptor: int, data: bytes, at: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, at)
        data, at = data[written:], at + written


def append(descriptor: int, chunks: Iterable[bytes]) -> None:
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | os.O_APPEND)
    try:
        for chunk in chunks:
            while chunk:
                chunk = chunk[os.write(descriptor, chunk) :]
    finally:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags)


def finish_writes() -> None:
    """Finish the writes that were interrupted. The caller holds the lock.

    One that fails stays pending, so the step that it belongs to tries again, and reports why.
    """
    with suppress(OSError):
        intents.drop_drafts()
    for intent in intents.pending():
        with suppress(*EXPECTED):
            _finish(intent)


def _finish(intent: intents.Intent) -> None:
    if os.path.isfile(intent.path) and not os.path.islink(intent.path):
        with held(intent.path) as descriptor, writers_paused(descriptor):
            if (start := intent.others_start(descriptor)) is not None:
                rewrite(intent.path, descriptor, intent.outcome(descriptor, start), intent.target)
    intents.drop(intent.path)
