"""Lets a disk free deleted files side by side.

Deleting a name is quick; freeing the blocks can wait on the disk, and happens when the last
descriptor closes. So names still go one at a time, in order, and only the closing is spread out.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from queue import Queue
from threading import Thread

_THREADS, _BATCH = 64, 4  # with the queue, at most half of the usual 1024 descriptors
_SAMPLE, _SLOW_SECONDS = 200, 0.0002


class Releaser:
    """Starts its threads only once deleting has proved slow, since they cost time otherwise."""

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
