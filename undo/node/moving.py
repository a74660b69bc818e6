"""Moves a file or folder of any size from under a claim into the rescue folder."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable

from hostundo.undo.model.errors import HostundoError
from hostundo.undo.node.remover import remove
from hostundo.undo.node.tree import Tree
from hostundo.undo.store import places, rescue
from hostundo.undo.system import programs
from hostundo.undo.system.folders import follow_links, parent_of
from hostundo.undo.system.mounts import holder_of, read_mounts
from hostundo.undo.system.walk import Item, Met

_SPARE = 0.05  # of the filesystem, which a copy never fills
_SLOWEST = 1 << 20  # bytes a second


def move(path: str, tree: Tree) -> str | None:
    """Where it went, or None if it stays for lack of room. It must have no mount inside."""
    if not has_room(path, tree):
        return None
    place, name = rescue.place_for(path), os.path.basename(path)
    with parent_of(path) as folder:
        try:
            os.rename(name, place, src_dir_fd=folder)
            return place
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        # One mount can have parts that no rename crosses, such as Btrfs subvolumes.
        if (size := _space(tree.items(path))) > _room():
            return None
        # Through our descriptor, so that no link that is swapped in above can redirect the copy.
        _copy(f"/proc/{os.getpid()}/fd/{folder}/{name}", place, size)
    removal = remove(path, lambda item: False, tree.closed.__contains__)
    for stuck, reason in removal.failures.items():
        raise HostundoError(f"{stuck} is rescued as {place}, but {reason}")
    return place


def _copy(source: str, place: str, size: int) -> None:
    """A copy has its name only once it is whole, and on the disk."""
    partial, timeout = f"{place}.partial", rescue.COPY_TIMEOUT + size / _SLOWEST
    try:
        programs.run(["cp", "-aT", "--", source, partial], timeout=timeout)
        programs.run(["sync", "-f", os.path.dirname(place)], timeout=timeout)
    except HostundoError:
        if os.path.lexists(partial):
            rescue.discard(partial)
        raise
    os.rename(partial, place)
    rescue.secure(place)


def has_room(path: str, tree: Tree) -> bool:
    """A rename needs none."""
    table = read_mounts()
    same = holder_of(path, table).id == holder_of(follow_links(places.RESCUED), table).id
    return same or _space(tree.items(path)) <= _room()


def _room() -> float:
    target = places.RESCUED if os.path.isdir(places.RESCUED) else os.path.dirname(places.RESCUED)
    room = os.statvfs(target)
    return (room.f_bavail - room.f_blocks * _SPARE) * room.f_frsize


def _space(items: Iterable[Item]) -> int:
    counted = (item for item in items if item.met in (Met.FILE, Met.FOLDER))
    return sum(os.lstat(item.name, dir_fd=item.folder).st_blocks * 512 for item in counted)
