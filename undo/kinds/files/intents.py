"""Notes of writes in place, which a kill or a power cut can leave half done.

An intent holds a file's old and new bytes, and is synced before the file is touched. From then on
the write counts as done: whoever reads the file through us gets the new bytes, so half of it never
passes for someone's version, or for an original.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from hostundo.undo.model import State
from hostundo.undo.store import places
from hostundo.undo.store.contents import CHUNK, digest, read_chunks
from hostundo.undo.system import disk
from hostundo.undo.system.folders import follow_links_above
from hostundo.undo.system.programs import encode

# What fills a file while its size is changed. Most formats allow it, so the file stays usable.
PADDING = b"\n"
_FILLERS = PADDING + b"\0"  # a power cut may leave zeros
_BLOCK = 4096


class Intent(NamedTuple):
    path: str
    owner: int  # before the write
    target: State
    old: memoryview
    new: memoryview

    def others_start(self, descriptor: int) -> int | None:
        """The offset of what others have appended since, or None if they rewrote the file."""
        found, old, new = os.fstat(descriptor), self.old, self.new
        size, (short, long) = found.st_size, sorted((len(old), len(new)))
        if found.st_uid not in (self.owner, self.target["owner"]) or size < short:
            return None
        if not self._is_mixture(descriptor, 0, short):
            return None
        if self._is_mixture(descriptor, short, min(size, long), _FILLERS):
            return min(size, long)
        is_cut = len(new) < len(old) and self._is_new(descriptor)
        return short if is_cut else None

    def outcome(self, descriptor: int, others_start: int) -> Iterator[bytes]:
        """The bytes that the file has once the write is finished."""
        yield from pieces(self.new)
        os.lseek(descriptor, others_start, os.SEEK_SET)
        yield from read_chunks(descriptor)

    def _is_new(self, descriptor: int) -> bool:
        return self._replace(old=self.new)._is_mixture(descriptor, 0, len(self.new))

    def _is_mixture(self, descriptor: int, start: int, end: int, fillers: bytes = b"") -> bool:
        for at in range(start, end, _BLOCK):
            found = os.pread(descriptor, min(_BLOCK, end - at), at)
            old, new = (bytes(side[at : at + len(found)]) for side in (self.old, self.new))
            if found not in (old, new) and found.strip(fillers):
                sides = zip(found, old.ljust(len(found), PADDING), new.ljust(len(found), PADDING))
                if not all(byte in both or byte in fillers for byte, *both in sides):
                    return False
        return True


def pieces(data: memoryview) -> Iterator[bytes]:
    return (bytes(data[at : at + CHUNK]) for at in range(0, len(data), CHUNK))


def _note(path: str) -> str:
    return f"{places.REWRITES}/{digest(encode(path))}"


def save(path: str, descriptor: int, size: int, new: Iterable[bytes], target: State) -> Intent:
    """Save an intent. It replaces any earlier one, so its old bytes are those now on disk."""
    os.makedirs(places.REWRITES, 0o700, exist_ok=True)
    note, found = _note(path), os.fstat(descriptor)
    try:
        with open(f"{note}~", "wb", opener=disk.open_private) as file:
            file.writelines(new)
            sizes = [file.tell()]
            for at in range(0, size, CHUNK):
                file.write(os.pread(descriptor, min(CHUNK, size - at), at))
            sizes.append(file.tell())
            file.write(b"\n" + json.dumps([path, found.st_uid, target, *sizes]).encode())
            file.flush()
            os.fsync(file.fileno())
        os.rename(f"{note}~", note)
    finally:
        disk.remove(f"{note}~")
    disk.sync([places.REWRITES, places.HOME])
    return _load(note)


def _load(note: str) -> Intent:
    import mmap

    with open(note, "rb") as file:
        data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    path, owner, target, middle, end = json.loads(data[data.rfind(b"\n") :])
    return Intent(path, owner, target, memoryview(data)[middle:end], memoryview(data)[:middle])


def pending() -> list[Intent]:
    if not os.access(places.REWRITES, os.F_OK):
        return []
    intents = []
    with suppress(FileNotFoundError):  # a run under way has just finished its write
        for name in os.listdir(places.REWRITES):
            if not name.endswith("~"):
                intents.append(_load(f"{places.REWRITES}/{name}"))
    return intents


def is_pending(path: str) -> bool:
    return os.access(places.REWRITES, os.F_OK) and os.path.exists(_note(path))


def unfinished(descriptor: int) -> tuple[Intent, int] | None:
    """The write that was cut short in this file, under any of its names, and `others_start`."""
    for intent in pending():
        with suppress(FileNotFoundError, NotADirectoryError):
            if os.path.samestat(os.lstat(intent.path), os.fstat(descriptor)):
                start = intent.others_start(descriptor)
                return None if start is None else (intent, start)
    return None


def drop(path: str) -> None:
    if is_pending(path):
        os.unlink(_note(path))
        disk.sync([places.REWRITES])
        disk.remove_if_empty(follow_links_above(places.REWRITES))


def drop_drafts() -> None:
    """Delete what a killed `save` has left, which may hold a secret. The caller holds the lock."""
    if os.access(places.REWRITES, os.F_OK):
        for name in os.listdir(places.REWRITES):
            if name.endswith("~"):
                os.unlink(f"{places.REWRITES}/{name}")
        disk.remove_if_empty(follow_links_above(places.REWRITES))
