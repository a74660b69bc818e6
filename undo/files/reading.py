"""The state of a path: type, content hash, mode, owner, extended attributes and time."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator

from hostundo.undo.contents import digest_chunks, read_chunks
from hostundo.undo.errors import HostundoError
from hostundo.undo.files.folders import ancestors, opened, parent_of
from hostundo.undo.phrases import in_units
from hostundo.undo.resource import State

ABSENT: State = {"type": "absent"}
# The kernel keeps these in step with the content by itself, or refuses old values.
_KERNEL_XATTRS = ("security.ima", "security.evm")


def read_path(path: str, *, limit: int | None = None) -> State:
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
        return _read_open(descriptor)


def still_as_read(path: str, state: State) -> bool:
    """A quick look, by size and time."""
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return state == ABSENT
    if stat.S_ISDIR(found.st_mode):
        return bool(state["type"] == "directory")
    same_size = found.st_size == state.get("size", found.st_size)
    return same_size and found.st_mtime_ns == state.get("mtime")


def _read_open(descriptor: int) -> State:
    found = os.fstat(descriptor)
    state: State = {"type": "directory"}
    if not stat.S_ISDIR(found.st_mode):
        content = digest_chunks(read_chunks(descriptor))
        state = {"type": "file", "content": content, "size": found.st_size}
        state["mtime"] = found.st_mtime_ns
    state.update(mode=f"{stat.S_IMODE(found.st_mode):04o}", owner=found.st_uid, group=found.st_gid)
    if xattrs := read_xattrs(descriptor):
        state["xattrs"] = xattrs
    return state


def read_xattrs(descriptor: int) -> dict[str, str]:
    """Extended attributes in hexadecimal. ACLs, capabilities and SELinux labels are among them."""
    try:
        names = sorted(name for name in os.listxattr(descriptor) if name not in _KERNEL_XATTRS)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    return {name: os.getxattr(descriptor, name).hex() for name in names}


def file_chunks(path: str) -> Iterator[bytes]:
    with opened(path) as descriptor:
        yield from read_chunks(descriptor)


def same_path(one: State, other: State) -> bool:
    """Times count only where both states give one: a spec never does, and an original does."""
    ignored = ("secret",) if "mtime" in one and "mtime" in other else ("secret", "mtime")
    return all(one.get(name) == other.get(name) for name in {*one, *other} if name not in ignored)


def others_can_read(path: str, *states: State) -> bool:
    if any(s.get("secret") or not int(s.get("mode", "4"), 8) & stat.S_IROTH for s in states):
        return False
    return all(
        os.stat(folder).st_mode & stat.S_IXOTH
        for folder in ancestors(path)
        if os.path.isdir(folder)
    )
