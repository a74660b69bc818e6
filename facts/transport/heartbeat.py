"""Tells a host that a deploy with an open recording is still there, so that its guard waits."""

import time
from contextlib import suppress

import gevent

from hostundo.facts.transport.pyinfra_engine import PyinfraEngine
from hostundo.undo.model import HostundoError
from hostundo.undo.runtime import guard


class Heartbeat:
    """A block that ends before the first beat costs nothing."""

    def __init__(self, engine: PyinfraEngine, token: str) -> None:
        self._engine = engine
        self._script = guard.beat_script(token)
        self._heard = time.monotonic()
        self._beating = gevent.spawn(self._keep_beating)

    def stop(self) -> None:
        self._beating.kill()

    def has_lapsed(self) -> bool:
        """Whether the guard no longer waits. The host is asked only after a long silence."""
        if self._is_overdue():
            with suppress(HostundoError):
                self._beat(self._engine)
        return self._is_overdue()

    def _is_overdue(self) -> bool:
        return time.monotonic() - self._heard > guard.WINDOW - guard.BEAT

    def _beat(self, engine: PyinfraEngine) -> None:
        self._note(engine.run(self._script, lambda: iter(()))[0])

    def _note(self, output: str) -> None:
        if guard.WAITING in output.split():
            self._heard = time.monotonic()

    def _keep_beating(self) -> None:
        while True:
            gevent.sleep(guard.BEAT)
            # Over a connection of its own, since sshd may allow only one command at a time on each.
            with suppress(HostundoError), self._engine.fresh_login() as fresh:
                while True:
                    self._beat(fresh)
                    gevent.sleep(guard.BEAT)
            if self._engine.connected:  # the block may refuse new logins, and later allow them
                with suppress(HostundoError):
                    self._note(self._engine.run_aside(self._script))
