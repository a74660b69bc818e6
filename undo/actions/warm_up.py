"""Gets the engine ready for a request that is to come, while the host waits for its turn."""

from hostundo.undo.actions.dispatch import load_action
from hostundo.undo.engine.context import PlanContext
from hostundo.undo.engine.host import Host
from hostundo.undo.model import Report, Request
from hostundo.undo.store.ledger import Ledger


def warm_up(request: Request, host: Host) -> Report:
    load_action(request["coming"])
    context = PlanContext(host, request["coming"])
    for name in {*request["kinds"], *(key.kind for key in Ledger.open().entries)}:
        context.knows(name)
    return {"outcome": "unchanged"}
