"""Carries out a change on one host as part of a rollout, and finds out how a lost one ended."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timezone
from functools import cache
from pathlib import Path
from urllib.parse import quote

from pyinfra.api import State

from hostundo.facts.transport.payload import Payload
from hostundo.facts.transport.pyinfra_engine import PyinfraEngine
from hostundo.undo.model import REVERSIBLE, HostundoError, Report, Request

_FOUND_DONE = "the report was lost with the connection; a new login finds nothing left to do"


@cache
def rollout_id(state: State) -> str:
    """One for each command or deploy. It is a time, so a later rollout sorts later."""
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def carry_out(
    engine: PyinfraEngine,
    request: Request,
    payload: Payload | None = None,
    asked_for: Collection[str] = (),
) -> Report:
    rollout = rollout_id(engine.host.state) if request["action"] in REVERSIBLE else None
    if rollout:
        request = {**request, "about": {**request.get("about", {}), "rollout": rollout}}
    report = engine.change(request, payload, asked_for)
    if report["outcome"] == "unknown" and "guard" not in report and engine.remote:
        report = _inquire(engine, request, payload) or report
    if rollout and ("run" in report or report["outcome"] in ("done", "unknown", "rolled-back")):
        _remember(engine.host.name, rollout)
        report["rollout"] = rollout
    return report


def _inquire(engine: PyinfraEngine, request: Request, payload: Payload | None) -> Report | None:
    """The host finishes a run without us. It is done when the same request has nothing to do."""
    deadline = time.monotonic() + (0 if engine.out_of_reach else engine.timeout)
    while True:
        with suppress(HostundoError), engine.fresh_login() as fresh:
            status = fresh.call({"action": "status"})
            if status["outcome"] == "failed":  # sudo hung up on a large request, for example
                return {**status, "action": request["action"]}
            ended = "error" not in status and "outcome" in (status["last_run"] or {"outcome": ""})
            if ended and not request.get("strict"):  # only the lost report knew of differences
                plan = fresh.call({**request, "dry": True}, payload)
                if plan["outcome"] == "unchanged":
                    return {**plan, "outcome": "done", "notes": [{"message": _FOUND_DONE}]}
        if time.monotonic() >= deadline:
            return None
        time.sleep(1)


def remembered(host: str) -> str:
    """The last rollout from this account that reached the host, or nothing.

    Hosts know their own rollouts, but one whose only apply was rolled back keeps no trace of it.
    """
    try:
        return _note(host).read_text("ascii", "replace").strip()
    except OSError:
        return ""


def _remember(host: str, rollout: str) -> None:
    with suppress(OSError):
        _note(host).parent.mkdir(parents=True, exist_ok=True)
        _note(host).write_text(f"{rollout}\n")


def _note(host: str) -> Path:
    folder = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(folder, "hostundo", "rollouts", quote(host, safe=""))
