"""The state of a path: type, content hash, mode, owner, extended attributes and time."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from hashlib import sha256

from hostundo.undo.kinds.files import intents
from hostundo.undo.kinds.files.attributes import read_attributes
from hostundo.undo.model import HostundoError, State, in_units
from hostundo.undo.store.contents import read_chunks
from hostundo.undo.system.folders import ancestors, opened, parent_of

ABSENT: State = {"type": "absent"}
# These tell how a state came about, and two states that differ only in them are the same.
_REMARKS = ("secret", "inode", "links")


def read_path(path: str, *, limit: int | None = None, into: bytearray | None = None) -> State:
    """A file with hard links has its `inode`, and the number of `links`. `into` gets its bytes."""
    try:
        with parent_of(path) as parent:
            name = os.path.basename(path)
            found = os.lstat(name, dir_fd=parent)
            if stat.S_ISLNK(found.st_mode):
                link = os.readlink(name, dir_fd=parent)
                owner = {"owner": found.st_uid, "group": found.st_gid}
                return {"type": "link", "link": link, **owner, "mtime": found.st_mtime_ns}
    except (FileNotFoundError, NotADirectoryError):
        return dict(ABSENT)
    if not stat.S_ISREG(found.st_mode) and not stat.S_ISDIR(found.st_mode):
        raise HostundoError(
            "it is a device, socket or pipe, which cannot be saved and put back",
            code="special-file",
            fix="remove it yourself, or take it out of the spec",
        )
    if limit is not None and found.st_size > limit:
        raise HostundoError(
            f"it holds {in_units(found.st_size)}, and at most {in_units(limit)} can be saved",
            code="too-large",
            fix="move it away yourself first",
        )
    with opened(path) as descriptor:
        return read_open(descriptor, into)


def still_as_read(path: str, state: State) -> bool:
    """Whether a path is unchanged since it was read, judged only by size and time."""
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return state == ABSENT
    if stat.S_ISDIR(found.st_mode):
        return bool(state["type"] == "directory")
    same_size = found.st_size == state.get("size", found.st_size)
    return same_size and found.st_mtime_ns == state.get("mtime")


def read_open(descriptor: int, into: bytearray | None = None) -> State:
    found = os.fstat(descriptor)
    if stat.S_ISDIR(found.st_mode):
        return {"type": "directory", **read_attributes(descriptor)}
    intended, chunks = _as_intended(descriptor)
    total, size = sha256(), 0
    for chunk in chunks:
        total.update(chunk)
        size += len(chunk)
        if into is not None:
            into += chunk
    state: State = {"type": "file", "content": total.hexdigest(), "size": size}
    state["mtime"] = intended.get("mtime", found.st_mtime_ns)
    if intended:
        attributes = ("mode", "owner", "group", "xattrs")
        state.update((name, intended[name]) for name in attributes if name in intended)
    else:
        state.update(read_attributes(descriptor))
    if found.st_nlink > 1:
        state.update(inode=found.st_ino, links=found.st_nlink)
    return state


def _as_intended(descriptor: int) -> tuple[State, Iterator[bytes]]:
    """A file's bytes. If a write to it was cut short: that write's target, and its outcome."""
    if unfinished := intents.unfinished(descriptor):
        intent, others_start = unfinished
        return intent.target, intent.outcome(descriptor, others_start)
    os.lseek(descriptor, 0, os.SEEK_SET)
    return {}, read_chunks(descriptor)


def file_chunks(path: str) -> Iterator[bytes]:
    with opened(path) as descriptor:
        yield from _as_intended(descriptor)[1]


def same_path(one: State, other: State) -> bool:
    """Times count only where both states give one: a spec never does, and an original does."""
    ignored = _REMARKS if "mtime" in one and "mtime" in other else (*_REMARKS, "mtime")
    return all(one.get(name) == other.get(name) for name in {*one, *other} if name not in ignored)


def others_can_read(path: str, *states: State) -> bool:
    if any(s.get("secret") or not int(s.get("mode", "4"), 8) & stat.S_IROTH for s in states):
        return False
    return all(
        os.stat(folder).st_mode & stat.S_IXOTH
        for folder in ancestors(path)
        if os.path.isdir(folder)
    )
