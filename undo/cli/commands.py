"""Sends each command that needs no spec to the function that carries it out."""

import os
import time
from typing import cast

from hostundo.undo.cli.flow import change, finish
from hostundo.undo.cli.parser import Arguments
from hostundo.undo.cli.target import Target
from hostundo.undo.model import HostundoError, Request

_REQUEST_OPTIONS = ("name", "strict", "forget", "level", "no_rescue", "control_plane")


def run(arguments: Arguments, target: Target) -> int:
    options = {name: value for name, value in vars(arguments).items() if name in _REQUEST_OPTIONS}
    request = cast(Request, {"action": arguments.command, **options})
    if arguments.command in ("snapshot", "diff"):
        from hostundo.undo.cli import snapshots

        return (snapshots.diff if "before" in arguments else snapshots.snapshot)(arguments, target)
    if arguments.command == "record":
        return _record(arguments, target)
    if "yes" in arguments:
        return change(arguments, target, request)
    return finish(arguments, target.look(request))


def _record(arguments: Arguments, target: Target) -> int:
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
