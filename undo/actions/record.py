"""Saves the watched paths and the live state, lets others work, and logs what they changed."""

from __future__ import annotations

import os

from hostundo.undo import baseline, guard, install
from hostundo.undo.actions.boot import await_boot
from hostundo.undo.errors import EXPECTED, HostundoError
from hostundo.undo.host import Host
from hostundo.undo.ledger import Ledger
from hostundo.undo.lock import locked
from hostundo.undo.recording import abandoned, child, closing, manifest, paths, require_name
from hostundo.undo.requests import Request, failure
from hostundo.undo.resource import Report


def record(request: Request, host: Host) -> Report:
    """Takes `name` and `paths`, and one of these:

    - `command`, to run between opening and closing; it has the terminal if `attached`;
    - `open`, a token, for work that comes over other connections;
    - `close`, that token, or True for a recording that was cut short.
    """
    if request.get("close"):
        return _close(request, host)
    name = request["name"]
    tops = paths.roots(request.get("paths") or paths.DEFAULT)
    report = _look(request, host, name, tops)
    if request.get("dry") or host.contents.missing:
        return report
    runner = child.Child(attached=bool(request.get("attached")))
    abandoned.require_finished(host)
    await_boot(host)
    install.install_launcher()
    with locked():
        earlier = abandoned.close_late(host)
        told = {part: earlier.get(part, []) for part in ("notes", "rescued")}
        header = {"name": name, "boot": host.boot, "process": {"pid": 0, "since": None}}
        header["token"] = request.get("open") or os.urandom(16).hex()
        try:
            _open(host, header, tops)
            if "open" in request:
                install.keep_caches(host)
                return {"outcome": "unchanged", "name": name, **told}
            ran = runner.run(request, lambda now: manifest.write_header({**header, "process": now}))
        except BaseException as error:
            closing.discard(host)
            leftovers = install.tidy_after_undo(host)
            if not isinstance(error, EXPECTED):
                raise
            return {**failure(error), **told, "leftovers": leftovers}
        # Only the program is logged, since its arguments may be secrets.
        program = os.path.basename(request["command"][0])
        about = {**request.get("about", {}), "program": program, "status": ran["status"]}
        closed = closing.close(host, header, late=False, **about)
        report = _tidied(host, {**closed, **told, **ran})
    if ran["status"]:
        fix = "take back what it changed with: hostundo rollback" if "run" in report else ""
        message = f"the command exited with status {ran['status']}"
        report.update(failure(HostundoError(message, code="command-failed", fix=fix)))
    return report


def _look(request: Request, host: Host, name: str, tops: list[str]) -> Report:
    require_name(name)
    if "command" in request:
        child.require_runnable(request["command"])
    ledger = Ledger.open()
    ledger.require_whole()
    _require_own_name(ledger, name)
    install.check_launcher()
    if not request.get("dry"):
        guard.require_settled()
    saves = paths.size(tops, paths.moving())
    install.ask_for_library(host)
    plan = {"name": name, "watched": tops, "saves": saves, "steps": [], "fingerprints": {}}
    return {"outcome": "planned", **plan}


def _require_own_name(ledger: Ledger, name: str) -> None:
    """A spec converges all of its name, so the next apply could only undo the recording."""
    kinds = {key.kind for key, by_name in ledger.wants.items() if name in by_name}
    if kinds and "recording" not in kinds:
        message = f"{name} is the name of a spec, or the owner of operations"
        raise HostundoError(message, code="name-taken", fix="give the recording another name")


def _open(host: Host, header: Report, tops: list[str]) -> None:
    host.ledger = Ledger.open()
    guard.require_settled()
    install.install(host)
    baseline.cover(host, tops)
    install.reserve_space(host)
    manifest.save(host, header, tops)


def _close(request: Request, host: Host) -> Report:
    token = request["close"]
    if token is True and (request.get("dry") or manifest.read_header() is None):
        outcome = "planned" if manifest.read_header() else "unchanged"
        return {"outcome": outcome, "steps": [], "fingerprints": {}}
    abandoned.require_finished(host)
    with locked():
        header = manifest.read_header()
        if token is True:
            report = abandoned.close_late(host)
        elif header and header["token"] == token:
            report = closing.close(host, header, late=False, **request.get("about", {}))
        else:
            raise HostundoError(
                "another hostundo run closed this recording, so what came after is not recorded",
                code="recording-closed",
                fix="see what was recorded with: hostundo log",
            )
        return _tidied(host, report) if header else report


def _tidied(host: Host, report: Report) -> Report:
    """A recording that logged nothing leaves nothing, or else says what stays."""
    if leftovers := install.tidy_after_undo(host):
        error = HostundoError(leftovers[0]["reason"], fix=leftovers[0]["fix"])
        return {**report, **failure(error, "leftovers"), "leftovers": leftovers}
    if "run" in report:
        install.keep_caches(host)
    return report
