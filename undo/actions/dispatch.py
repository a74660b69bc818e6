"""Turns a request into a report. Every interface comes through here."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial

from hostundo.undo.actions import ACTIONS
from hostundo.undo.engine.host import Host
from hostundo.undo.engine.registry import Registry, load
from hostundo.undo.kinds import KINDS
from hostundo.undo.model import EXPECTED, HostundoError, Report, Request, failure
from hostundo.undo.model.requests import Action
from hostundo.undo.runtime import boot_unit, libraries
from hostundo.undo.store import places, rescue


def open_host(engine: bytes | None = None) -> Host:
    kinds = {name: f"hostundo.undo.kinds.{reference}" for name, reference in KINDS.items()}
    registry = Registry({"claim": "hostundo.undo.node.kind:Claims", **kinds}, boot_unit.changes)
    return Host(registry, engine)


def load_action(name: Action) -> Callable[[Request, Host], Report]:
    action: Callable[[Request, Host], Report] = load(f"hostundo.undo.actions.{ACTIONS[name]}")
    return action


def dispatch(request: Request, host: Host) -> Report:
    os.umask(0o022)
    rescue.start_afresh()
    host.request = request
    try:
        _require_usable_host()
        action = load_action(request["action"])
        if os.path.exists(places.RECORDING):
            from hostundo.undo.recording.abandoned import close_first

            action = partial(close_first, action)
        if libraries.has_plugins(host):
            from hostundo.undo.runtime import plugins

            plugins.register(host)
        with libraries.importable(host):
            report = action(request, host)
    except (*EXPECTED, libraries.Lacking) as error:
        report = failure(error)
    if report.get("error", {}).get("code") == "guard-pending":
        from hostundo.undo.runtime import guard

        report["ended"] = guard.ended()
    if host.contents.missing:
        report["missing"] = sorted(host.contents.missing)
    if warnings := [*host.warnings, *host.contents.warnings]:
        report = {**report, "warnings": [*report.get("warnings", ()), *warnings]}
    if any(warning.get("code") == "unexplained-content" for warning in warnings):
        # A fleet's summary repeats notes, but no warnings.
        kept = f"saved contents that the log does not explain are kept in {places.RESCUED}"
        report["notes"] = [
            *report.get("notes", ()),
            {"kind": "log", "id": places.LOG, "message": kept},
        ]
    return {"action": request["action"], **report}


def _require_usable_host() -> None:
    if os.geteuid():
        raise HostundoError(
            "hostundo needs root on this host",
            code="not-root",
            fix="add --sudo when connecting to it, or on the host run: sudo hostundo ...",
        )
    if not os.path.isdir("/run/systemd/system"):
        raise HostundoError(
            "this host was not booted with systemd",
            code="no-systemd",
            fix="apt-get install systemd-sysv (or dnf install systemd), then reboot",
        )
