"""Gets the engine ready for a request that is to come, while the host waits for its turn."""

from __future__ import annotations

from hostundo.undo.host import Host, load
from hostundo.undo.ledger import Ledger
from hostundo.undo.requests import ACTIONS, Request
from hostundo.undo.resource import Report


def warm_up(request: Request, host: Host) -> Report:
    """Takes the `coming` action, and the `kinds` that it will need beyond those in the log."""
    load(ACTIONS[request["coming"]])
    host.ledger = Ledger.open()
    host.logged_kinds()
    for name in request["kinds"]:
        host.kind(name)
    return {"outcome": "unchanged"}
