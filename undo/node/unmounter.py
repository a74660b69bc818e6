"""Makes the unmount calls in a child process, since one that hangs cannot be interrupted."""

from __future__ import annotations

import errno
import json
import os
import select
import signal
from contextlib import suppress

from hostundo.undo.model import HostundoError
from hostundo.undo.system import libc
from hostundo.undo.system.folders import parent_of
from hostundo.undo.system.programs import encode

DEADLINE = 10
_DETACH, _NO_FOLLOW, _SLAVE = 2, 8, 1 << 19


class Unmounter:
    def __enter__(self) -> Unmounter:
        libc.load()  # once here, and not in each child
        requests, self._ask = os.pipe()
        self._hear, answers = os.pipe()
        self._hung = False
        self._child = os.fork()
        if not self._child:
            try:
                self._serve(requests, answers)
            finally:
                os._exit(0)
        os.close(requests)
        os.close(answers)
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._ask)
        os.close(self._hear)
        os.kill(self._child, signal.SIGKILL)
        os.waitpid(self._child, os.WNOHANG if self._hung else 0)

    def unmount(self, point: str, parent: str | None = None, *, lazily: bool = False) -> int:
        """The error number, or 0. A `parent` mount first stops passing unmounts on to its peers."""
        if not self._hung:
            os.write(self._ask, json.dumps([point, parent, lazily]).encode() + b"\n")
            self._hung = not select.select([self._hear], [], [], DEADLINE)[0]
        return errno.ETIMEDOUT if self._hung else int(os.read(self._hear, 16) or errno.EIO)

    def _serve(self, requests: int, answers: int) -> None:
        # If it hangs, it must hold neither our lock nor the connection to the controller.
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            if descriptor not in (requests, answers):
                with suppress(OSError):
                    os.close(descriptor)
        with open(requests, "rb") as lines:
            for line in lines:
                try:
                    self._unmount(*json.loads(line))
                    error = 0
                except (OSError, HostundoError) as failure:
                    error = getattr(failure, "errno", None) or errno.ELOOP
                os.chdir("/")  # or we could keep the next mount busy
                os.write(answers, b"%d" % error)

    def _unmount(self, point: str, parent: str | None, lazily: bool) -> None:
        # Under a stacked mount the parent has no name of its own.
        if parent and parent != point:
            libc.call("mount", None, self._reach(parent), None, _SLAVE, None)
        libc.call("umount2", self._reach(point), _NO_FOLLOW | _DETACH * lazily)

    def _reach(self, path: str) -> bytes:
        """Step into the folder above, through no link, and give the last name."""
        with parent_of(path) as folder:
            os.fchdir(folder)
        return encode(os.path.basename(path))
