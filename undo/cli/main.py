"""The command on a host: everything that needs no spec. The full command builds on it."""

import os
import sys

from hostundo.undo.cli import commands, flow
from hostundo.undo.cli.parser import Arguments, parse
from hostundo.undo.cli.target import ThisHost
from hostundo.undo.model import HostundoError
from hostundo.undo.store import places
from hostundo.undo.system.programs import PATH


def main() -> int:
    return flow.guarded(parse(), _run)


def _run(arguments: Arguments) -> int:
    if arguments.needs_controller or arguments.inventory:
        _hand_over()
    return commands.run(arguments, ThisHost())


def _hand_over() -> None:
    """Our launcher comes early on the PATH, and must not hide a full install."""
    for folder in f"{os.environ.get('PATH', '')}:{PATH}".split(":"):
        other = os.path.join(folder, "hostundo")
        found = os.path.isabs(other) and os.access(other, os.X_OK)
        if found and os.path.realpath(other) != os.path.realpath(places.LAUNCHER):
            os.execv(other, [other, *sys.argv[1:]])
    raise HostundoError(
        "this copy of hostundo works on this host only, and reads no spec",
        code="usage",
        fix="run that command where hostundo is installed in full",
    )
