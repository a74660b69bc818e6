"""Writes that are on the disk when they return."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from hostundo.undo.model import HostundoError
from hostundo.undo.system import libc
from hostundo.undo.system.folders import parent_of
from hostundo.undo.system.programs import decode

# Past this many files, one sync of their filesystem is quicker than one sync each.
MANY = 48


def sync(paths: Iterable[str]) -> None:
    """Flush these files and folders, as a group."""
    paths = set(paths)
    if len(paths) > MANY:
        _each({_device(path): path for path in paths}.values(), partial(libc.call, "syncfs"))
        return
    if len(paths) > 2:
        _each(paths, _begin_writing)
    _each(paths, os.fsync)


def _begin_writing(descriptor: int) -> None:
    """Start a file's writeback. With all started, the first fsync commits the journal for all."""
    with suppress(OSError):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def _each(paths: Iterable[str], flush: Callable[[int], object]) -> None:
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            try:
                flush(descriptor)
            finally:
                os.close(descriptor)


def _device(path: str) -> int | None:
    try:
        return os.lstat(path).st_dev
    except (FileNotFoundError, NotADirectoryError):
        return None


def open_private(path: str, flags: int) -> int:
    """An `opener` for files that only root may read."""
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


def replace(path: str, data: bytes) -> None:
    """Make one of our own files wholly new, or leave it wholly old."""
    with open(f"{path}~", "wb", opener=open_private) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    os.rename(f"{path}~", path)


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def remove_if_empty(folder: str) -> None:
    """Remove an empty folder. One that is a mount point, or is behind a link, stays."""
    with suppress(FileNotFoundError, NotADirectoryError, HostundoError), parent_of(folder) as up:
        try:
            os.rmdir(os.path.basename(folder), dir_fd=up)
        except OSError as error:
            expected = error.errno in (errno.ENOENT, errno.ENOTEMPTY, errno.ENOTDIR, errno.EBUSY)
            # A read-only filesystem refuses before it sees whether there is anything to remove.
            if not expected and not os.listdir(folder):
                error.filename = folder
                raise


def read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


def write_for_user(path: str, data: bytes) -> None:
    """Write a file that the user named. A new one is private: it describes the whole host."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)


def read_text(path: str) -> str:
    """A file's text, which is empty if there is no such file."""
    return decode(read(path) or b"")


def list_folder(path: str) -> list[str]:
    """The sorted names in a folder. There are none if there is no such folder."""
    return sorted(os.listdir(path)) if os.path.isdir(path) else []
