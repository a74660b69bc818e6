"""Keeps other programs off a file for a moment. The kernel ends all of it if we are killed."""

import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from hostundo.undo.system import libc

_FAN_CLOEXEC, _FAN_CLASS_CONTENT, _FAN_MARK_ADD, _FAN_OPEN_PERM = 0x1, 0x4, 0x1, 0x10000

# The kernel calls a lease gone as soon as somebody waits for it.
_leased: set[int] = set()


def _lease(descriptor: int, kind: int) -> bool:
    try:
        # The usual signal for a broken lease would end us. This one is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, kind)
    except OSError:
        return False
    return True


@contextmanager
def leased(descriptor: int, kind: int = fcntl.F_WRLCK, patience: float = 0) -> Iterator[bool]:
    """Whether nobody else has the file open. If so, their opens wait until the block ends."""
    deadline = time.monotonic() + patience
    while not (held := _lease(descriptor, kind)) and time.monotonic() < deadline:
        time.sleep(0.0002)
    try:
        _leased.update([descriptor] if held else ())
        yield held
    finally:
        if held:
            _leased.discard(descriptor)
            _lease(descriptor, fcntl.F_UNLCK)


def is_ours_alone(descriptor: int) -> bool:
    if descriptor in _leased:
        return bool(fcntl.fcntl(descriptor, fcntl.F_GETLEASE) == fcntl.F_WRLCK)
    with leased(descriptor) as alone:
        return alone


def has_writers(reader: int, patience: float = 0) -> bool:
    """Whether anyone has the file open for writing. Where there are no leases, anyone may."""
    with leased(reader, fcntl.F_RDLCK, patience) as quiet:
        return not quiet


@contextmanager
def opens_held_back(descriptor: int) -> Iterator[None]:
    """Make every open of the file wait until the block ends. Our own would wait for ever.

    It is the last resort where no lease can be had, since Debian's kernel taints itself for it.
    """
    import ctypes

    with ExitStack() as stack:
        if descriptor not in _leased:
            with suppress(OSError):  # as in an unprivileged container
                group = libc.call("fanotify_init", _FAN_CLOEXEC | _FAN_CLASS_CONTENT, os.O_RDONLY)
                stack.callback(os.close, group)  # which grants all that it was asked
                events = ctypes.c_uint64(_FAN_OPEN_PERM)
                libc.call("fanotify_mark", group, _FAN_MARK_ADD, events, descriptor, None)
        yield


@contextmanager
def writers_paused(descriptor: int) -> Iterator[None]:
    """Pause the processes that write to a file, since no system call shortens one safely."""
    with ExitStack() as stack:
        if not is_ours_alone(descriptor):
            from hostundo.undo.kinds.files.pausing import paused

            file = os.fstat(descriptor)
            stack.enter_context(paused(lambda: _writers(file)))
        yield


def _writers(file: os.stat_result) -> Iterator[int]:
    """A file's writers, from /proc alone: a stat of their files could hang on a network mount."""
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            numbers = os.listdir(f"/proc/{process}/fd") if int(process) != os.getpid() else ()
            if any(_writes_to(process, number, file) for number in numbers):
                yield int(process)


def _writes_to(process: str, number: str, file: os.stat_result) -> bool:
    link = f"/proc/{process}/fd/{number}"
    try:
        # The link's own mode tells how the descriptor was opened.
        if not (os.lstat(link).st_mode & 0o200 and os.readlink(link).startswith("/")):
            return False
        with open(f"/proc/{process}/fdinfo/{number}") as details:
            inode = next((line.split()[1] for line in details if line.startswith("ino:")), None)
        return inode in (None, str(file.st_ino)) and os.path.samestat(os.stat(link), file)
    except OSError:
        return False
