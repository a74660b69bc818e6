"""Removes trees, within the bounds that `walk` keeps."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable
from typing import NamedTuple

from hostundo.undo.node.releaser import Releaser
from hostundo.undo.system.folders import ancestors
from hostundo.undo.system.mounts import holder_of, read_mounts
from hostundo.undo.system.walk import IsClosed, Item, Met, walk

MOST_FAILURES = 10
_MOUNTED = "it is a mount point, and nothing is deleted through one"


class Removal(NamedTuple):
    deleted: int
    failures: dict[str, str]  # the first few paths that would not go, each with the reason


def remove(
    root: str, stays: Callable[[Item], object], is_closed: IsClosed, *, root_is_mount: bool = False
) -> Removal:
    """Delete a tree. What is inside a folder that `stays` may go; a closed one is not entered."""
    failures: dict[str, str] = {}
    holding: set[str] = set()  # the folders above a failure, which need no report of their own
    # On a file server, a file that is deleted while open is only renamed.
    with Releaser(allowed=holder_of(root, read_mounts()).holds_local_files) as releaser:
        for item in walk(root, is_closed, root_is_mount=root_is_mount):
            if item.met is Met.FOLDER or (item.met is not Met.MOUNT and stays(item)):
                continue
            reason = _MOUNTED if item.met is Met.MOUNT else _delete(item, releaser)
            if reason and item.path not in holding:
                holding.update(ancestors(item.path))
                failures[item.path] = reason
                if len(failures) >= MOST_FAILURES:
                    break
    return Removal(releaser.deleted, failures)


def _delete(item: Item, releaser: Releaser) -> str | None:
    try:
        releaser.delete(os.unlink if item.met is Met.FILE else os.rmdir, item.name, item.folder)
    except OSError as error:
        # A folder may hold what is kept. Whether it holds more shows when the tree is read back.
        if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
            return (
                _MOUNTED if error.errno == errno.EBUSY else f"deleting it failed: {error.strerror}"
            )
    return None
