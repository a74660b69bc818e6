"""Removes trees, within the bounds that `walk` keeps."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Callable
from queue import Queue
from threading import Thread
from typing import NamedTuple

from hostundo.undo.system.folders import ancestors
from hostundo.undo.system.mounts import holder_of, read_mounts
from hostundo.undo.system.walk import IsClosed, Item, Met, walk

MOST_FAILURES = 10
_MOUNTED = "it is a mount point, and nothing is deleted through one"
_THREADS, _BATCH = 64, 4  # with the queue, at most half of the usual 1024 descriptors
_SAMPLE, _SLOW_SECONDS = 200, 0.0002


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
            busy = error.errno == errno.EBUSY
            return _MOUNTED if busy else f"deleting it failed: {error.strerror}"
    return None


class Releaser:
    """A releaser lets a disk free deleted files side by side.

    Deleting a name is quick; freeing the blocks can wait on the disk, and happens when the last
    descriptor closes. So names still go one at a time, in order, and only closing is spread out.
    The threads start only once deleting has proved slow, since they cost time otherwise.
    """

    def __init__(self, *, allowed: bool) -> None:
        self._allowed = allowed
        self.deleted = 0
        self._count, self._seconds = 0, 0.0
        self._held: list[int] = []
        self._batches: Queue[list[int]] = Queue(_THREADS - 2)
        self._threads: list[Thread] = []

    def __enter__(self) -> Releaser:
        return self

    def __exit__(self, *_: object) -> None:
        _close(self._held)
        for _thread in self._threads:
            self._batches.put([])
        for thread in self._threads:
            thread.join()

    def delete(self, call: Callable[..., None], name: str, folder: int) -> None:
        if self._threads:
            if len(self._held) >= _BATCH:
                self._batches.put(self._held)
                self._held = []
            self._held.append(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder))
        start = time.monotonic()
        call(name, dir_fd=folder)
        self.deleted += 1
        if self._allowed and not self._threads:
            self._sample(time.monotonic() - start)

    def _sample(self, seconds: float) -> None:
        self._count, self._seconds = self._count + 1, self._seconds + seconds
        if self._count == _SAMPLE:
            if self._seconds > _SAMPLE * _SLOW_SECONDS:
                self._threads = [Thread(target=self._work, daemon=True) for _ in range(_THREADS)]
                for thread in self._threads:
                    thread.start()
            self._count, self._seconds = 0, 0.0

    def _work(self) -> None:
        while batch := self._batches.get():
            _close(batch)


def _close(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
