"""File contents by their SHA-256: those that came with the request, and those saved for undo."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from hashlib import sha256

from hostundo.undo.model import HostundoError
from hostundo.undo.model.reports import Problem, problem
from hostundo.undo.store import places
from hostundo.undo.system import disk

CHUNK = 1 << 20
SAVE_LIMIT = 2 << 30
MEMORY_LIMIT = 8 << 20
_NAME = "[0-9a-f]{64}"


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()


def digest_chunks(chunks: Iterable[bytes]) -> str:
    total = sha256()
    for chunk in chunks:
        total.update(chunk)
    return total.hexdigest()


def read_chunks(descriptor: int) -> Iterator[bytes]:
    while chunk := os.read(descriptor, CHUNK):
        yield chunk


class ContentStore:
    def __init__(self) -> None:
        self.missing: set[str] = set()  # what the controller has yet to send
        self.warnings: list[Problem] = []  # of what `discard` has rescued
        self._names: dict[str, set[str]] = {}  # by the file that has them
        self._held: dict[str, list[bytes | tuple[int, int]]] = {}
        self._in_memory = 0
        self._spool: int | None = None
        self._unsynced: list[str] = []

    def receive(self, name: str, chunk: bytes) -> None:
        """Take the next piece of a content. Large ones wait in a file that has no name."""
        pieces = self._held.setdefault(name, [])
        if self._in_memory + len(chunk) <= MEMORY_LIMIT:
            self._in_memory += len(chunk)
            pieces.append(chunk)
            return
        if self._spool is None:
            self._spool = os.open(os.path.dirname(places.HOME), os.O_TMPFILE | os.O_RDWR, 0o600)
        with open(self._spool, "ab", closefd=False) as spool:
            pieces.append((len(chunk), spool.tell()))
            spool.write(chunk)

    def close(self) -> None:
        if self._spool is not None:
            os.close(self._spool)

    def hold(self, data: bytes) -> str:
        """Keep bytes in memory, so that a state can name them."""
        name = digest(data)
        self._held[name] = [data]
        return name

    def has(self, name: str) -> bool:
        return name in self._held or os.path.exists(_stored(name))

    def chunks(self, name: str) -> Iterator[bytes]:
        """The bytes of a content. It raises at the end if they are not the right ones."""
        total = sha256()
        for chunk in self.unverified(name):
            total.update(chunk)
            yield chunk
        if total.hexdigest() != name:
            raise HostundoError("its saved content is damaged", code="content-lost")

    def unverified(self, name: str) -> Iterator[bytes]:
        if name in self._held:
            for piece in self._held[name]:
                yield piece if isinstance(piece, bytes) else os.pread(self._spool or 0, *piece)
        elif self.has(name):
            with open(_stored(name), "rb") as file:
                yield from read_chunks(file.fileno())
        else:
            raise HostundoError("its saved content is missing", code="content-lost")

    def read(self, name: str) -> bytes:
        return b"".join(self.chunks(name))

    def save(self, name: str, chunks: Iterable[bytes] | None = None) -> None:
        """Store a content for undo. It is on the disk after the next `sync`."""
        path = _stored(name)
        os.makedirs(places.CONTENTS, 0o700, exist_ok=True)
        if not _holds(path, name):
            # A run may be killed before it logs this. The list then shows that it is only a copy.
            with open(places.CONTENTS_LIST, "ab", opener=disk.open_private) as file:
                file.write(f"{name}\n".encode())
            self._names.clear()
            with open(f"{path}~", "wb", opener=disk.open_private) as file:
                file.writelines(self.chunks(name) if chunks is None else chunks)
            if not _holds(f"{path}~", name):
                raise HostundoError("it changed while it was being saved", fix="try again")
            os.rename(f"{path}~", path)
        self._unsynced.append(path)

    def sync(self) -> None:
        if self._unsynced:
            disk.sync([*self._unsynced, places.CONTENTS_LIST, places.CONTENTS, places.HOME])
            self._unsynced.clear()

    def stored(self) -> list[str]:
        return disk.list_folder(places.CONTENTS)

    def discard(self, name: str) -> None:
        """One that neither the list nor the log explains may be an original, so is rescued."""
        explained = any(name in self._named_in(file) for file in (places.CONTENTS_LIST, places.LOG))
        if not explained and _is_whole(name):
            self.warnings.append(_rescue(name))
        disk.remove(_stored(name))

    def copy_unexplained(self) -> list[Problem]:
        """Rescue, once, each content that the log does not name. The right log may yet need it."""
        from glob import glob

        kept = set(map(os.path.basename, glob(f"{places.RESCUED}/*/contents/*")))
        unexplained = set(self.stored()) - self._named_in(places.LOG)
        return [_rescue(name) for name in sorted(unexplained) if name not in kept]

    def _named_in(self, file: str) -> set[str]:
        if file not in self._names:
            self._names[file] = names_in(disk.read(file) or b"")
        return self._names[file]


def names_in(data: bytes) -> set[str]:
    return set(re.findall(_NAME, data.decode("latin-1")))


def _is_whole(name: str) -> bool:
    """False for what a kill or a power cut left half saved."""
    if name.endswith("~"):
        return False
    return not re.fullmatch(_NAME, name) or _holds(_stored(name), name)


def _rescue(name: str) -> Problem:
    from hostundo.undo.store import rescue

    with open(_stored(name), "rb") as file:
        place = rescue.keep_chunks(f"contents/{name}", read_chunks(file.fileno()))
    message = f"the log does not explain this saved content, so it is kept as {place}"
    fix = "see whether it is a file that you miss"
    return problem(("log", places.CONTENTS), message, code="unexplained-content", fix=fix)


def _stored(name: str) -> str:
    return f"{places.CONTENTS}/{name}"


def _holds(path: str, name: str) -> bool:
    if not os.path.exists(path):
        return False
    with open(path, "rb") as file:
        return digest_chunks(read_chunks(file.fileno())) == name
