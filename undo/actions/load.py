"""Gets the engine ready for a request that is to come, while the host waits for its turn."""

from __future__ import annotations

from importlib import import_module

from hostundo.undo.host import Host
from hostundo.undo.requests import Request
from hostundo.undo.resource import Report


def load(request: Request, host: Host) -> Report:
    """Takes the `kinds` that an apply will need."""
    import_module("hostundo.undo.actions.apply")
    for name in request["kinds"]:
        host.kind(name)
    return {"outcome": "unchanged"}
