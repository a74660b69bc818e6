"""Adds the cleanup of a node to the plan of an undo, where claims go with it."""

from collections.abc import Callable, Sequence

from hostundo.undo.engine.context import PlanContext, Wants
from hostundo.undo.engine.plan import Plan
from hostundo.undo.node import settings
from hostundo.undo.node.claims import Claim, logged, of_sort
from hostundo.undo.node.cleanup import Cleanup
from hostundo.undo.node.stop import find_cgroups
from hostundo.undo.node.tree import Options
from hostundo.undo.system.processes import is_populated


def plan_with_cleanup(
    context: PlanContext, wants: Wants, make: Callable[[PlanContext], Plan]
) -> Plan:
    """`make` gives the plan that leaves only `wants`."""
    going = [claim for claim in logged(context) if claim.step.key not in wants]
    if not going or (context.action != "reset" and not _need_cleanup(context, going, wants)):
        return make(context)
    # The earliest claim comes last, since it saw the host before the node did anything.
    for claim in sorted(going, key=lambda claim: -claim.step.entry.first_run):
        for extra in settings.to_restore(context, claim, wants):
            context.restore_also(extra)
    plan = make(context)
    if add_cleanup(plan, going).blocked:  # the node stays, so what it has changed stays too
        add_cleanup(plan := make(PlanContext(context.host, context.action)), going)
    return plan


def add_cleanup(plan: Plan, claims: Sequence[Claim]) -> Cleanup:
    keys = {claim.step.key for claim in claims}
    planned = [Claim(step) for key, step in plan.steps.items() if key in keys]
    plan.phase = cleanup = Cleanup(plan.context, planned, _options(plan.context))
    cleanup.review()
    return cleanup


def _options(context: PlanContext) -> Options:
    asked = context.host.request
    return Options(
        asked["level"] if context.action == "cleanup" else "wipe",
        bool(asked.get("dry")),
        bool(asked.get("forget")),
        bool(asked.get("no_rescue")),
        bool(asked.get("control_plane")),
    )


def _need_cleanup(context: PlanContext, claims: Sequence[Claim], wants: Wants) -> bool:
    """Whether claims that are rolled back need a cleanup, or can just be forgotten.

    Pods that ran before them, or that run under a claim that stays, may need what is there.
    """
    staying = [claim for claim in of_sort(logged(context), "slice") if claim.step.key in wants]
    had_pods = any(claim.record.get("had_pods", True) for claim in of_sort(claims, "slice"))
    if had_pods or any(map(is_populated, find_cgroups(staying).values())):
        return False
    begun = any((claim.step.entry.last_written or {}).get("claimed") is False for claim in claims)
    return begun or Cleanup(context, claims, _options(context)).finds_anything()
