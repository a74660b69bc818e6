"""Takes the claimed node down to a level. The host stays prepared, and the claims stay."""

import os

from hostundo.undo.actions.common import guarded
from hostundo.undo.engine.context import PlanContext
from hostundo.undo.engine.host import Host
from hostundo.undo.engine.plan import Plan
from hostundo.undo.engine.report import plan_report, require_approved, run_report
from hostundo.undo.engine.run import Run
from hostundo.undo.engine.wants import without
from hostundo.undo.kinds.files.in_place import finish_writes
from hostundo.undo.kinds.hook import hooks
from hostundo.undo.model import HostundoError, Report, Request, State
from hostundo.undo.node.claims import Claim, logged, of_sort
from hostundo.undo.node.cleanup import LEVELS
from hostundo.undo.node.planning import add_cleanup
from hostundo.undo.runtime import guard, install
from hostundo.undo.runtime.boot import await_boot
from hostundo.undo.store import places
from hostundo.undo.store.ledger import Ledger
from hostundo.undo.store.lock import locked
from hostundo.undo.system import systemd


def cleanup(request: Request, host: Host) -> Report:
    if request.get("level") not in LEVELS:
        message = f"{request.get('level')!r} is not a level of cleanup"
        raise HostundoError(message, code="usage", fix=f"use one of {', '.join(LEVELS)}")
    if request.get("dry") or not os.path.exists(places.HOME):
        return _look(request, host)[1]
    await_boot(host)
    with locked():
        guard.require_none_pending()
        finish_writes()  # or a file that a killed cleanup was restoring would pass for restored
        plan, report = _look(request, host)
        if report["outcome"] != "planned":
            return report

        def carry_out(run: Run) -> Report:
            run.write()
            run.finish()
            install.keep_caches(host)
            return run_report(run)

        about: State = {"level": request["level"]}
        if request.get("token") and request["level"] != "wipe":
            about["stopped"] = _running_units(plan)
        idle = not (report["steps"] or hooks.listed(host.ledger.wants))
        return guarded.undo(plan, report, carry_out, idle=idle, **about)


def _running_units(plan: Plan) -> list[str]:
    claims = of_sort(map(Claim, plan.steps.values()), "unit")
    shown = systemd.show([claim.name for claim in claims], "ActiveState")
    return [name for name, unit in shown.items() if systemd.is_running(unit)]


def _look(request: Request, host: Host) -> tuple[Plan, Report]:
    ledger = host.ledger = Ledger.open()
    ledger.require_undamaged()
    wants, context = without(ledger.wants, ()), PlanContext(host, "cleanup")
    claims = [claim for claim in logged(context) if claim.step.key in wants]
    plan = Plan(context, wants, keys := [claim.step.key for claim in claims])
    for key in plan.steps.keys() - keys:  # drift is for an apply to put right
        del plan.steps[key]
    if claims:
        add_cleanup(plan, claims)
    report: Report = {**plan_report(plan), "level": request["level"]}
    if report["blockers"]:
        report["outcome"] = "blocked"
    elif keys:
        require_approved(report["fingerprints"], request.get("approved"))
    return plan, report
