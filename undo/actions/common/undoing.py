"""Plans an undo: a reset, or a rollback."""

from collections.abc import Callable

from hostundo.undo.engine.context import PlanContext, Wants
from hostundo.undo.engine.host import Host
from hostundo.undo.engine.plan import Plan
from hostundo.undo.engine.wants import without
from hostundo.undo.model.requests import Action
from hostundo.undo.node import claims


def plan_undo(
    host: Host, action: Action, wants: Wants, make: Callable[[PlanContext, Wants], Plan]
) -> Plan:
    """The plan that `make` gives for leaving only `wants`, with the cleanup of any node."""
    context = PlanContext(host, action)
    if not any(key.kind == claims.KIND for key in context.entries):
        return make(context, wants)
    from hostundo.undo.node.planning import plan_with_cleanup

    return plan_with_cleanup(context, wants, lambda fresh: make(fresh, without(wants, ())))
