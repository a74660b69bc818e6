"""Moves a file or folder of any size from under a claim into the rescue folder."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from hostundo.undo import places, programs, rescue
from hostundo.undo.errors import HostundoError
from hostundo.undo.files.folders import follow_links, parent_of
from hostundo.undo.mounts import holder_of, read_mounts
from hostundo.undo.node.remover import remove
from hostundo.undo.walk import Item, Met

if TYPE_CHECKING:
    from hostundo.undo.node.tree import Tree

_SPARE = 0.05  # of the filesystem, which a copy never fills
_SLOWEST = 1 << 20  # bytes a second


def move(path: str, tree: Tree) -> str | None:
    """Where it went, or None if it stays for lack of room."""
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
        # Through our descriptor, so that no link that is swapped in above can redirect the copy.
        source = f"/proc/{os.getpid()}/fd/{folder}/{name}"
        timeout = rescue.COPY_TIMEOUT + _space(tree.items(path)) / _SLOWEST
        programs.run(["cp", "-axT", "--", source, place], timeout=timeout)
    programs.run(["sync", "-f", os.path.dirname(place)], timeout=timeout)
    for stuck, reason in remove(
        path, lambda item: False, tree.closed.__contains__
    ).failures.items():
        raise HostundoError(f"{stuck} is rescued as {place}, but {reason}")
    return place


def has_room(path: str, tree: Tree) -> bool:
    """A rename needs none. A copy from another filesystem must not fill the host's disk."""
    target = places.RESCUED if os.path.isdir(places.RESCUED) else os.path.dirname(places.RESCUED)
    table = read_mounts()
    if holder_of(path, table).id == holder_of(follow_links(target), table).id:
        return True
    room = os.statvfs(target)
    return _space(tree.items(path)) <= (room.f_bavail - room.f_blocks * _SPARE) * room.f_frsize


def _space(items: Iterable[Item]) -> int:
    counted = (item for item in items if item.met in (Met.FILE, Met.FOLDER))
    return sum(os.lstat(item.name, dir_fd=item.folder).st_blocks * 512 for item in counted)
