"""Saves the watched paths and the live state, lets others work, and logs what they changed."""

import os

from hostundo.undo.actions.common import guarded
from hostundo.undo.engine.context import PlanContext
from hostundo.undo.engine.host import Host
from hostundo.undo.model import EXPECTED, HostundoError, Report, Request, State
from hostundo.undo.model.reports import Outcome, failure
from hostundo.undo.recording import abandoned, child, closing, manifest, paths, require_name
from hostundo.undo.runtime import guard, install, space, uninstall
from hostundo.undo.runtime.boot import await_boot
from hostundo.undo.snapshot import baseline
from hostundo.undo.store import launcher
from hostundo.undo.store.ledger import Ledger
from hostundo.undo.store.lock import locked
from hostundo.undo.system.folders import lineage


def record(request: Request, host: Host) -> Report:
    """With a `token`, the guard is armed from the opening on."""
    if request.get("close"):
        return _close(request, host)
    name = request["name"] or ""
    tops = paths.roots(request.get("paths") or paths.DEFAULT)
    report = _look(request, host, name, tops)
    if request.get("dry") or host.contents.missing:
        return report
    runner = child.Child(attached=bool(request.get("attached")))
    abandoned.require_finished(host)
    await_boot(host)
    launcher.install()
    with locked():
        guard.require_none_pending()
        earlier = abandoned.close_late(host)
        told: Report = {"notes": earlier.get("notes", []), "rescued": earlier.get("rescued", [])}
        header: State = {"name": name, "boot": host.boot, "process": {"pid": 0, "since": None}}
        header["token"] = request.get("open") or os.urandom(16).hex()
        header.update({"guard": request["token"]} if request.get("token") else {})
        try:
            _open(host, header, tops)
            if "open" in request:
                install.keep_caches(host)
                armed: Report = {"guard": "open"} if "guard" in header else {}
                return {"outcome": "unchanged", "name": name, **told, **armed}
            ran = runner.run(request, lambda now: manifest.write_header({**header, "process": now}))
        except BaseException as error:
            guard.disarm()
            closing.discard(host)
            leftovers = uninstall.tidy_after_undo(host)
            if not isinstance(error, EXPECTED):
                raise
            return {**failure(error), **told, "leftovers": leftovers}
        # Only the program is logged, since its arguments may be secrets.
        program = os.path.basename(request["command"][0])
        about = {**request.get("about", {}), "program": program, "status": ran["status"]}
        closed = closing.close(host, header, late=False, **about)
        report = {**closed, **told, **ran}
        if ran["status"]:
            fix = "take back what it changed with: hostundo rollback" if "run" in report else ""
            message = f"the command exited with status {ran['status']}"
            report.update(failure(HostundoError(message, code="command-failed", fix=fix)))
        return _ended(host, report)


def _look(request: Request, host: Host, name: str, tops: list[str]) -> Report:
    require_name(name)
    if "command" in request:
        child.require_runnable(request["command"])
    ledger = host.ledger = Ledger.open()
    ledger.require_undamaged()
    _require_own_name(ledger, name)
    launcher.check()
    if not request.get("dry"):
        guard.require_none_pending()
    saves = paths.size(tops, paths.moving())
    install.ask_for_libraries(PlanContext(host, "record"))
    plan: Report = {"name": name, "watched": tops, "saves": saves, "steps": [], "fingerprints": {}}
    return {"outcome": "planned", **plan}


def _require_own_name(ledger: Ledger, name: str) -> None:
    """A spec converges all of its name, so the next apply could only undo the recording."""
    kinds = {key.kind for key, by_name in ledger.wants.items() if name in by_name}
    if kinds and "recording" not in kinds:
        message = f"{name} is the name of a spec, or the owner of operations"
        raise HostundoError(message, code="name-taken", fix="give the recording another name")


def _open(host: Host, header: State, tops: list[str]) -> None:
    host.ledger = Ledger.open()
    install.install(context := PlanContext(host, "record"))
    baseline.cover(host, tops)
    space.reserve(context)
    if "guard" not in header:
        manifest.save(context, header, tops)
        return
    from hostundo.undo.runtime.login.checks import watched_paths

    logins = guarded.note_logins(host)
    needed = paths.roots(watched_paths(logins["caller"]))
    more = [path for path in needed if set(lineage(path)).isdisjoint(tops)]
    manifest.save(context, header, sorted([*tops, *more]))
    guard.arm(header["guard"], {"action": "record", "open": "open" in host.request, **logins})


def _close(request: Request, host: Host) -> Report:
    token = request["close"]
    if token is True and (request.get("dry") or manifest.read_header() is None):
        outcome: Outcome = "planned" if manifest.read_header() else "unchanged"
        return {"outcome": outcome, "steps": [], "fingerprints": {}}
    abandoned.require_finished(host)
    with locked():
        header = manifest.read_header()
        if token is True:
            guard.require_none_pending()
            report = abandoned.close_late(host)
        elif header and header["token"] == token:
            report = closing.close(host, header, late=False, **request.get("about", {}))
        else:
            raise HostundoError(
                "another hostundo run closed this recording, so what came after is not recorded",
                code="recording-closed",
                fix="see what was recorded with: hostundo log",
            )
        return _ended(host, report) if header else report


def _ended(host: Host, report: Report) -> Report:
    """A guarded recording waits for a fresh login, unless it has found no change at all."""
    if guard.pending() and guard.pending() == host.request.get("token"):
        if any(map(report.get, ("run", "differences", "not_undoable"))):
            install.keep_caches(host)
            if "close" in host.request:
                guard.beat()  # the time to confirm it starts now
            return guarded.submit(host, report)
        guard.disarm()
    return _tidied(host, report)


def _tidied(host: Host, report: Report) -> Report:
    """A recording that logged nothing leaves nothing, or else says what stays."""
    if leftovers := uninstall.tidy_unless_guarded(host):
        error = HostundoError(leftovers[0]["reason"], fix=leftovers[0]["fix"])
        return {**report, **failure(error, "leftovers"), "leftovers": leftovers}
    if "run" in report:
        install.keep_caches(host)
    return report
