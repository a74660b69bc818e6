"""One run at a time. The lock is our own folder, which only root can open."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hostundo.undo.model import HostundoError
from hostundo.undo.store import places

PATIENCE = 120


@contextmanager
def locked(patience: float = PATIENCE) -> Iterator[None]:
    deadline = time.monotonic() + patience
    while (descriptor := _try_lock()) is None:
        if time.monotonic() > deadline:
            raise HostundoError(
                f"another hostundo run has held this host for {patience:g} s",
                code="locked",
                fix="see it with `hostundo status`, and try again when it has finished",
            )
        time.sleep(0.05)
    try:
        yield
    finally:
        with suppress(OSError):
            if _is_home(descriptor):
                os.rmdir(places.HOME)  # only if the run put nothing in it
        os.close(descriptor)


def _try_lock() -> int | None:
    with suppress(FileExistsError):
        os.mkdir(places.HOME, 0o700)
    try:
        descriptor = os.open(places.HOME, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return None
    if os.fstat(descriptor).st_mode & 0o077:
        os.fchmod(descriptor, 0o700)
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if _is_home(descriptor):  # a reset may have removed it since we opened it
            return descriptor
    os.close(descriptor)
    return None


def _is_home(descriptor: int) -> bool:
    return os.path.samestat(os.fstat(descriptor), os.stat(places.HOME))
