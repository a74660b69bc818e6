"""Reaches a path one folder at a time, so that no link swapped in can redirect us."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from hostundo.undo.model import HostundoError

TYPES = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}
KERNEL_TREES = ("/dev", "/proc", "/sys")
_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
_MOST_LINKS = 40


def resolve(path: str, target_of: Callable[[str], str | None]) -> str:
    """Like realpath, but `target_of` is asked at each step for the link to follow, if any.

    In a loop of links it gives up, and the rest of the path stays as it is written.
    """
    reached, remaining, links = "/", path.split("/")[::-1], 0
    while remaining:
        folder, reached = reached, os.path.normpath(os.path.join(reached, remaining.pop()))
        if target := target_of(reached):
            if (links := links + 1) > _MOST_LINKS:
                return os.path.normpath(os.path.join(reached, *reversed(remaining)))
            remaining += target.split("/")[::-1]
            reached = "/" if target.startswith("/") else folder
    return reached


def follow_links(path: str, but: Container[str] = ()) -> str:
    """The path with links resolved, up to the first that someone other than root could change."""
    trusted = True

    def target_of(step: str) -> str | None:
        nonlocal trusted
        with suppress(OSError):
            found = os.lstat(step)
            if stat.S_ISLNK(found.st_mode):
                trusted = trusted and found.st_uid == 0 and step not in but
                return os.readlink(step) if trusted else None
            open_to_all = found.st_mode & stat.S_IWOTH and not found.st_mode & stat.S_ISVTX
            trusted = trusted and found.st_uid == 0 and not open_to_all
        return None

    return resolve(path, target_of)


def follow_links_above(path: str, but: Container[str] = ()) -> str:
    """Like `follow_links`, but a link at the path itself stays."""
    folder, name = os.path.split(path)
    return os.path.join(follow_links(folder, but), name)


def lineage(path: str) -> Iterator[str]:
    """A path, then each folder above it, nearest first, without /."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def ancestors(path: str) -> Iterator[str]:
    """The lineage of a path, without the path itself."""
    return lineage(path.rpartition("/")[0])


@contextmanager
def closing_descriptor(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def parent_of(path: str) -> AbstractContextManager[int]:
    """A descriptor for the folder that holds `path`."""
    return closing_descriptor(_descend(path, _open_folder))


def make_parents(path: str) -> None:
    os.close(_descend(path, _open_or_make_folder))


def _open_folder(name: str, parent: int) -> int:
    return os.open(name, _FOLDER, dir_fd=parent)


def _open_or_make_folder(name: str, parent: int) -> int:
    with suppress(FileNotFoundError):
        return _open_folder(name, parent)
    os.mkdir(name, 0o755, dir_fd=parent)
    return _open_folder(name, parent)


def _descend(path: str, enter: Callable[[str, int], int]) -> int:
    descriptor, reached = os.open("/", _FOLDER), ""
    for name in path.split("/")[1:-1]:
        parent, reached = descriptor, f"{reached}/{name}"
        try:
            descriptor = enter(name, parent)
        except OSError as error:
            if error.errno == errno.ENOTDIR and os.path.islink(reached):
                raise HostundoError(
                    f"{reached} is a symbolic link that is new, or that others than root control",
                    code="unsafe-link",
                    fix="use the real path, or put the folder back",
                ) from None
            error.filename = reached
            raise
        finally:
            os.close(parent)
    return descriptor


def opened(path: str, access: int = os.O_RDONLY) -> AbstractContextManager[int]:
    """A file or folder, opened without following a link or changing its access time."""
    flags = access | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOATIME
    with parent_of(path) as parent:
        return closing_descriptor(os.open(os.path.basename(path), flags, dir_fd=parent))


def within(path: str, folder: str) -> bool:
    """Whether the path is that folder, or is below it."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
