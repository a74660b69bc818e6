"""The record command."""

from __future__ import annotations

import os
import time

from hostundo.undo.cli.flow import change
from hostundo.undo.cli.parser import Arguments
from hostundo.undo.cli.target import Target
from hostundo.undo.model import HostundoError, Request


def record(arguments: Arguments, target: Target) -> int:
    if arguments.close == bool(arguments.words):
        fix = "hostundo record [--path P]... -- COMMAND"
        raise HostundoError("give either a command or --close", code="usage", fix=fix)
    if arguments.close:
        return change(arguments, target, {"action": "record", "close": True})
    paths = arguments.path or []
    # Made here, so that it is the same on every host.
    name = arguments.name or time.strftime("recorded-%Y%m%d-%H%M%S", time.gmtime())
    request: Request = {"action": "record", "name": name, "command": arguments.words}
    if not arguments.inventory:
        paths = [path and os.path.abspath(path) for path in paths]
        os.umask(umask := os.umask(0o077))
        # With --json the output is the report's alone.
        request |= {"attached": True, "umask": umask, "quiet": arguments.json}
    return change(arguments, target, {**request, "paths": paths})
