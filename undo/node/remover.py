"""Removes trees, within the bounds that `walk` keeps."""

from __future__ import annotations

import errno
import os
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress

from hostundo.undo.files.folders import ancestors, parent_of
from hostundo.undo.mounts import Mount, read_mounts
from hostundo.undo.node.bounds import within
from hostundo.undo.node.releaser import Releaser
from hostundo.undo.walk import Item, Met, type_of, walk

MOST_FAILURES = 10
ANY_TYPE = "any"
_MOUNTED = "it is a mount point, and nothing is deleted through one"


def is_kept(item: Item, kept: Mapping[str, str]) -> bool:
    return item.path in kept and kept[item.path] in (ANY_TYPE, type_of(item))


def remove(
    root: str, kept: Mapping[str, str], closed: Container[str], *, root_is_mount: bool = False
) -> dict[str, str]:
    """Delete a tree, and return the first few paths that would not go, each with the reason.

    A `kept` path stays if it is of the type given; what is inside it need not. A `closed` one is
    left alone, with all inside.
    """
    failures: dict[str, str] = {}
    holding: set[str] = set()  # the folders above a failure, which need no report of their own
    holder = max(
        (m for m in read_mounts()[::-1] if within(root, m.point)), key=_depth, default=None
    )
    # On a file server, a file that is deleted while open is only renamed.
    with Releaser(allowed=bool(holder and holder.holds_local_files)) as releaser:
        for item in walk(root, closed.__contains__, root_is_mount=root_is_mount):
            if item.met is Met.FOLDER or (item.met is not Met.MOUNT and is_kept(item, kept)):
                continue
            reason = _MOUNTED if item.met is Met.MOUNT else _delete(item, releaser)
            if reason and item.path not in holding:
                holding.update(ancestors(item.path))
                failures[item.path] = reason
                if len(failures) >= MOST_FAILURES:
                    break
    return failures


def _depth(mount: Mount) -> int:
    return len(mount.point)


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


def remove_if_empty(folders: Iterable[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError), parent_of(folder) as parent:
            os.rmdir(os.path.basename(folder), dir_fd=parent)
