"""Writes again what a reboot has lost. The boot unit runs it."""

from hostundo.undo.engine.context import PlanContext
from hostundo.undo.engine.host import Host
from hostundo.undo.engine.plan import Plan
from hostundo.undo.engine.report import plan_report, run_report
from hostundo.undo.engine.run import Run
from hostundo.undo.engine.wants import without
from hostundo.undo.model import Report, Request
from hostundo.undo.runtime.boot import is_due
from hostundo.undo.store.ledger import Ledger
from hostundo.undo.store.lock import locked

_UNCHANGED: Report = {"outcome": "unchanged", "steps": []}


def boot(request: Request, host: Host) -> Report:
    # Looked at before the lock too: a run that holds it may be waiting for this unit.
    if not is_due(Ledger.open(), host):
        return _UNCHANGED
    with locked():
        ledger = host.ledger = Ledger.open()
        ledger.require_undamaged()
        if not is_due(ledger, host):
            return _UNCHANGED
        wants, context = without(ledger.wants, ()), PlanContext(host, "boot")
        # A kind that cannot be asked may be volatile, so its steps fail the unit and say why.
        scope = [key for key in wants if not context.knows(key.kind) or context.is_volatile(key)]
        plan = Plan(context, wants, scope)
        report = plan_report(plan)
        run = Run(plan)
        run.write()
        run.finish()
        return {**report, **run_report(run)}
