"""Converges one name's resources, wholly or not at all."""

import os
from collections.abc import Iterable

from hostundo.undo.actions.common import guarded
from hostundo.undo.engine.context import PlanContext
from hostundo.undo.engine.host import Host
from hostundo.undo.engine.plan import Plan
from hostundo.undo.engine.report import plan_report, require_approved, run_report
from hostundo.undo.engine.run import StrictRun
from hostundo.undo.engine.unused import discard_unused
from hostundo.undo.engine.wants import without
from hostundo.undo.kinds.hook import hooks
from hostundo.undo.model import HostundoError, Key, Note, Report, Request, State, failure
from hostundo.undo.model.verdict import taken_back
from hostundo.undo.runtime import guard, install, space
from hostundo.undo.runtime.boot import await_boot
from hostundo.undo.snapshot import baseline
from hostundo.undo.store import launcher, places
from hostundo.undo.store.ledger import Ledger
from hostundo.undo.store.lock import locked


def apply(request: Request, host: Host) -> Report:
    plan = None
    if request.get("dry") or not os.path.exists(places.HOME):
        # Taking the lock makes our folder, and a refusal must leave no trace.
        plan, report = plan_apply(request, host)
        if request.get("dry") or not _ready(report, host):
            return report
        launcher.install()
    await_boot(host)
    with locked():
        if plan is None or os.path.exists(places.LOG):
            plan, report = plan_apply(request, host)
            if report["outcome"] == "unchanged" and host.ledger.entries:
                report["notes"] += _renewed(install.keep_plugins(host))  # they may be mended
            if not _ready(report, host):
                return report
        report = _carry_out(request, plan, report)
        if report["outcome"] == "done":
            plan.context.release()  # it takes as much memory as the next two do
            del plan
            discard_unused(host)
            install.keep_caches(host)
        return report


def plan_apply(request: Request, host: Host) -> tuple[Plan, Report]:
    plan = _steps(request, host)
    report: Report = {**plan_report(plan), "name": request["name"]}
    if plan.pending:
        _check_host(plan.context, report)
    if report["blockers"]:
        report["outcome"] = "blocked"
        return plan, report
    if not request.get("dry"):
        guard.require_none_pending()
    elif guard.pending():
        report["warnings"].append(failure(guard.unconfirmed())["error"])
    if plan.pending:
        require_approved(report["fingerprints"], request.get("approved"))
        install.ask_for_libraries(plan.context)
    return plan, report


def _check_host(context: PlanContext, report: Report) -> None:
    from hostundo.undo.engine import preflight
    from hostundo.undo.kinds.hook.preflight import ask_hooks

    preflight.add_to(report, preflight.findings(context, space.checks(context)))
    preflight.add_to(report, ask_hooks(context, report))


def _steps(request: Request, host: Host) -> Plan:
    host.ledger = Ledger.open()
    host.ledger.require_undamaged()
    launcher.check()
    name, context = request["name"] or "", PlanContext(host, "apply")
    wants = without(host.ledger.wants, () if request.get("additive") else [name])
    scope: dict[Key, None] = {}
    for kind, spelling, wanted in request["changes"]:
        key = Key(kind, context.kind(kind).identify(spelling))
        by_name = wants.setdefault(key, {})
        if key in scope:
            wanted = _merge(key, by_name[name], wanted)
        scope[key], by_name[name] = None, wanted
    if not request.get("additive"):  # another name may still want what this one drops
        scope.update((key, None) for key, was in host.ledger.wants.items() if name in was)
    return Plan(context, wants, scope)


def _merge(key: Key, one: State, other: State) -> State:
    if any(one[field] != other[field] for field in one.keys() & other.keys()):
        message = f"{key} is given twice, with different values"
        raise HostundoError(message, code="conflict", fix="keep one of them")
    return {**one, **other}


def _ready(report: Report, host: Host) -> bool:
    return report["outcome"] == "planned" and not host.contents.missing


def _renewed(plugin_files: Iterable[str]) -> list[Note]:
    message = "the host's copy of this plugin, which undo uses, is replaced"
    packs = (path for path in plugin_files if path != places.PLUGINS)
    return [{"kind": "path", "id": path, "message": message} for path in packs]


def _carry_out(request: Request, plan: Plan, report: Report) -> Report:
    from hostundo.undo.runtime.login import checks

    host, warnings = plan.context.host, report["warnings"]
    token = request.get("token") if plan.due else None
    about = {"name": request["name"], **request.get("about", {})}
    about.update({"guard": token} if token else {})
    before, after = hooks.for_prepare(plan.context)
    run = StrictRun(plan, **about)
    logins: State = {}
    old_plugins: dict[str, bytes] = {}
    try:
        install.install(plan.context)
        old_plugins = install.keep_plugins(host)
        if plan.due and request.get("guard", True):
            logins = guarded.note_logins(host, plan)
        if before:
            warnings += hooks.run_all(plan.context, before, hooks.about(report))
            # They may have taken minutes, and changed what is to be recorded as the original.
            run = StrictRun(plan := _steps(request, host), **about)
            report = {**report, **plan_report(plan), "warnings": warnings}
            require_approved(report["fingerprints"], request.get("approved"))
        baseline.cover(host, plan.context.files(step.key for step in plan.due))
        space.reserve(plan.context)
        if token:
            guard.arm(token, {"action": "apply", **logins})
        run.write()
        warnings += hooks.run_all(plan.context, after, hooks.about(report))
        if logins:
            checks.require_sound(logins)
        run.finish()
        report = {**report, **run_report(run)}
        report["notes"] += _renewed(old_plugins)
        if token:
            guard.await_confirmation({"action": "apply", **report})
    except Exception as error:  # even a fault of ours must not leave the host half changed
        from hostundo.undo.actions.common.taking_back import roll_back_failed

        undone = roll_back_failed(host, run, logins)
        if old_plugins:
            from hostundo.undo.runtime.plugins import put_back

            put_back(host, old_plugins)
        return taken_back({"action": "apply", **report}, undone, error)
    return {**report, "guard": "armed"} if token else report
