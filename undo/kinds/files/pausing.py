"""Pauses other processes as a debugger does. Unlike SIGSTOP, that cannot outlast us."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from hostundo.undo.system import libc

PATIENCE = 2
_PTRACE_SEIZE, _PTRACE_INTERRUPT = 0x4206, 0x4207


@contextmanager
def paused(processes: Callable[[], Iterable[int]]) -> Iterator[None]:
    """Pause processes for the block. One that cannot be traced, or is slow to stop, runs on."""
    stopped, done = threading.Event(), threading.Event()

    def trace() -> None:
        try:
            _stop_all(processes)
        finally:
            stopped.set()
        done.wait()

    # When a thread ends, the kernel lets go of all that it traced, and loses none of their signals.
    tracer = threading.Thread(target=trace, daemon=True)
    tracer.start()
    try:
        stopped.wait()
        yield
    finally:
        done.set()
        tracer.join()
        while os.path.exists(f"/proc/self/task/{tracer.native_id}"):
            time.sleep(0.0005)


def _stop_all(processes: Callable[[], Iterable[int]]) -> None:
    """Look again until there are no new ones, since a process may fork as it is stopped."""
    deadline, tried = time.monotonic() + PATIENCE, set[int]()
    while time.monotonic() < deadline:
        threads = {thread for process in processes() for thread in _threads(process)} - tried
        if not threads:
            return
        tried |= threads
        for thread in list(filter(_interrupt, threads)):
            while _is_running(thread) and time.monotonic() < deadline:
                time.sleep(0.0005)


def _threads(process: int) -> list[int]:
    with suppress(OSError):
        return list(map(int, os.listdir(f"/proc/{process}/task")))
    return []


def _interrupt(thread: int) -> bool:
    try:
        for request in (_PTRACE_SEIZE, _PTRACE_INTERRUPT):
            libc.call("ptrace", request, thread, 0, 0)
    except OSError:
        return False
    return True


def _is_running(thread: int) -> bool:
    with suppress(OSError), open(f"/proc/{thread}/stat", "rb") as file:
        return file.read().rpartition(b") ")[2][:1] not in b"tTZX"
    return False
