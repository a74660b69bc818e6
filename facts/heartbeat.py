"""Tells a host that a deploy with an open recording is still there, so that its guard waits."""

from contextlib import suppress

import gevent

from hostundo.facts.pyinfra_engine import PyinfraEngine
from hostundo.undo import guard
from hostundo.undo.errors import HostundoError


def keep_alive(engine: PyinfraEngine, token: str) -> None:
    """Runs until it is killed. A block that ends before the first beat costs nothing."""
    beat = guard.beat_script(token)
    while True:
        gevent.sleep(guard.BEAT)
        # Over a connection of its own, since sshd may allow only one command at a time on each.
        with suppress(HostundoError), engine.fresh_login() as fresh:
            while True:
                fresh.run(beat, lambda: iter(()))
                gevent.sleep(guard.BEAT)
        if engine.connected:  # the block may refuse new logins for a while, and then allow them
            with suppress(HostundoError):
                engine.run_aside(beat)
