"""Sends each command that needs no spec to the function that carries it out."""

from __future__ import annotations

from typing import cast

from hostundo.undo.cli.flow import change, finish
from hostundo.undo.cli.parser import Arguments
from hostundo.undo.cli.target import Target
from hostundo.undo.model import Request

_REQUEST_OPTIONS = ("name", "strict", "forget", "level", "no_rescue", "control_plane")


def run(arguments: Arguments, target: Target) -> int:
    options = {name: value for name, value in vars(arguments).items() if name in _REQUEST_OPTIONS}
    request = cast(Request, {"action": arguments.command, **options})
    if arguments.command in ("snapshot", "diff"):
        from hostundo.undo.cli import snapshots

        return (snapshots.diff if "before" in arguments else snapshots.snapshot)(arguments, target)
    if arguments.command == "record":
        from hostundo.undo.cli.record import record

        return record(arguments, target)
    if "yes" in arguments:
        return change(arguments, target, request)
    return finish(arguments, target.look(request))
