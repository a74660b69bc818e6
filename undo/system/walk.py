"""Walks trees: `walk` for what will be saved or deleted, and `scan` for what is only looked at.

`walk` goes through descriptors. It enters no mount and follows no link, whatever moves.
A folder is opened first and its mount is checked after, on the descriptor, so nothing can be
swapped in between. Mount ids tell a bind mount from its parent; device numbers would not. One
descriptor is open at a time, so depth has no limit.

`scan` goes by name, in the order that its caller picks, and carries on past errors.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import NamedTuple

from hostundo.undo.model import HostundoError, count, in_units
from hostundo.undo.system.folders import TYPES, parent_of

LONGEST_PATH = 4096
_HANDLE = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY

IsClosed = Callable[[str], bool]


class Met(Enum):
    FILE = auto()  # anything but a folder
    FOLDER = auto()  # before what is in it
    FOLDER_END = auto()
    MOUNT = auto()


class Item(NamedTuple):
    met: Met
    folder: int  # a descriptor of what holds it, good until the next item
    name: str
    path: str  # for messages and lookups only; past LONGEST_PATH its middle is left out


class Size(NamedTuple):
    paths: int
    bytes: int
    whole: bool = True  # False if measuring stopped early

    def __str__(self) -> str:
        amount = f"{count(self.paths, 'path')}, {in_units(self.bytes)}"
        return amount if self.whole else f"at least {amount}"


class _Level(NamedTuple):
    name: str
    path: str
    identity: os.stat_result
    folders: list[str]


def walk(root: str, is_closed: IsClosed, *, root_is_mount: bool = False) -> Iterator[Item]:
    """Everything at and below `root`, but for the closed paths, which are not even looked up."""
    try:
        with parent_of(root) as parent:
            here = os.dup(parent)
    except (FileNotFoundError, NotADirectoryError):
        return
    try:
        mount = None if root_is_mount else _mount_id(here)
        above, name = root.rsplit("/", 1)
        levels = [_Level("", above, os.fstat(here), [] if is_closed(root) else [name])]
        while levels[-1].folders or len(levels) > 1:
            level = levels[-1]
            if not level.folders:
                levels.pop()
                inner, here = here, os.open("..", _HANDLE, dir_fd=here)
                os.close(inner)
                if not os.path.samestat(os.fstat(here), levels[-1].identity):
                    message = f"{level.path} was moved while it was being gone through"
                    raise HostundoError(message, code="moved", fix="stop whatever is using it")
                yield Item(Met.FOLDER_END, here, level.name, level.path)
                continue
            name = level.folders.pop()
            path = _join(level.path, name)
            try:
                inner = os.open(name, _HANDLE, dir_fd=here)
            except FileNotFoundError:
                continue
            except NotADirectoryError:
                yield Item(Met.FILE, here, name, path)
                continue
            inner_mount = _mount_id(inner)
            if mount not in (None, inner_mount):
                os.close(inner)
                yield Item(Met.MOUNT, here, name, path)
                continue
            mount, outer, here = inner_mount, here, inner
            try:
                yield Item(Met.FOLDER, outer, name, path)
            finally:
                os.close(outer)
            levels.append(_Level(name, path, os.fstat(here), []))
            yield from _files(here, levels[-1], is_closed)
    finally:
        os.close(here)


def _files(folder: int, level: _Level, is_closed: IsClosed) -> Iterator[Item]:
    """The files in a folder. Its folders are noted for later."""
    with suppress(FileNotFoundError), _listing(".", folder) as (_, entries):
        for entry in entries:
            path = _join(level.path, entry.name)
            if is_closed(path):
                continue
            if entry.is_dir(follow_symlinks=False):
                level.folders.append(entry.name)
            else:
                yield Item(Met.FILE, folder, entry.name, path)


def scan(
    folders: list[str], on_error: Callable[[str, OSError], None] = lambda folder, error: None
) -> Iterator[tuple[str, os.DirEntry[str], int]]:
    """The entries of `folders`, each with its path and its folder's descriptor.

    This empties the list from its end. To descend, the caller appends to it meanwhile.
    """
    while folders:
        folder = folders.pop()
        prefix = folder.rstrip("/") + "/"
        try:
            with _listing(folder) as (descriptor, entries):
                for entry in entries:
                    yield prefix + entry.name, entry, descriptor
        except OSError as error:
            on_error(folder, error)


@contextmanager
def _listing(
    name: str, parent: int | None = None
) -> Iterator[tuple[int, Iterator[os.DirEntry[str]]]]:
    descriptor = open_noatime(name, parent, os.O_DIRECTORY)
    try:
        with os.scandir(descriptor) as entries:
            yield descriptor, entries
    finally:
        os.close(descriptor)


def open_noatime(name: str, folder: int | None, flags: int = 0) -> int:
    """Open a file to read it, without changing its access time. It must not be a link."""
    try:
        return os.open(name, _READ | os.O_NOATIME | flags, dir_fd=folder)
    except PermissionError:
        # In a user namespace even root may not ask that of an unmapped owner's file.
        return os.open(name, _READ | flags, dir_fd=folder)


def _join(folder: str, name: str) -> str:
    if len(folder) > LONGEST_PATH:
        folder = f"{folder[:LONGEST_PATH]}/..."
    return f"{folder}/{name}"


def _mount_id(descriptor: int) -> int:
    info = os.open(f"/proc/self/fdinfo/{descriptor}", os.O_RDONLY)
    try:
        return int(os.read(info, 4096).partition(b"mnt_id:")[2].split()[0])
    finally:
        os.close(info)


def measure(items: Iterable[Item], most: Size) -> Size:
    paths = size = 0
    for item in items:
        if item.met is Met.FILE:
            with suppress(FileNotFoundError):
                size += os.lstat(item.name, dir_fd=item.folder).st_size
        paths += item.met in (Met.FILE, Met.FOLDER)
        if paths > most.paths or size > most.bytes:
            return Size(paths, size, whole=False)
    return Size(paths, size)


def type_of(item: Item) -> str:
    if item.met is not Met.FILE:
        return "directory"
    try:
        return TYPES.get(stat.S_IFMT(os.lstat(item.name, dir_fd=item.folder).st_mode), "special")
    except FileNotFoundError:
        return "absent"
