"""Moves a file or folder of any size from under a claim into the rescue folder."""

from __future__ import annotations

import os
from collections.abc import Iterable

from hostundo.undo.model import HostundoError
from hostundo.undo.node.remover import remove
from hostundo.undo.node.tree import Tree
from hostundo.undo.store import places, rescue
from hostundo.undo.system.folders import follow_links
from hostundo.undo.system.mounts import holder_of, read_mounts
from hostundo.undo.system.walk import Item, Met

_SPARE = 0.05  # of the filesystem, which a copy never fills


def move(path: str, tree: Tree) -> str | None:
    """The path's new place, or None if it stays for lack of room. It must hold no mount."""

    def size() -> int | None:
        # One mount can have parts that no rename crosses, such as Btrfs subvolumes.
        needed = _space(tree.items(path))
        return needed if needed <= _room() else None

    def delete(place: str) -> None:
        removal = remove(path, lambda item: False, tree.closed.__contains__)
        for stuck, reason in removal.failures.items():
            raise HostundoError(f"{stuck} is rescued as {place}, but {reason}")

    return rescue.move(path, delete, size) if has_room(path, tree) else None


def has_room(path: str, tree: Tree) -> bool:
    """Whether the rescue folder has room for the path. A rename within one mount needs none."""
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
