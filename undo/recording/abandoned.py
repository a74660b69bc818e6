"""A recording that is still open because hostundo, the controller or the host was killed."""

import os
from collections.abc import Callable

from hostundo.undo.engine.host import Host
from hostundo.undo.model import EXPECTED, HostundoError, Report, Request
from hostundo.undo.model.reports import Problem, Rescued
from hostundo.undo.model.requests import UNDOING
from hostundo.undo.recording import child, manifest
from hostundo.undo.runtime import guard, uninstall
from hostundo.undo.store import rescue
from hostundo.undo.store.lock import locked

_CHANGING = ("apply", *UNDOING)
_PASSING = ("guard-pending", "locked", "recording")  # no reason to give up on what was saved


def close_first(action: Callable[[Request, Host], Report], request: Request, host: Host) -> Report:
    """Carry out a request. One that would change the host closes the open recording first."""
    if request["action"] == "record":
        return action(request, host)
    if request["action"] not in _CHANGING or request.get("dry"):
        report = action(request, host)
        message = "a recording is open, and its changes are not in the log yet"
        fix = "if it was cut short, close it with: hostundo record --close"
        warning: Problem = {"code": "recording-open", "message": message, "fix": fix}
        return {**report, "warnings": [*report.get("warnings", ()), warning]}
    overtakes = request["action"] == "reset" and not (request.get("name") or request.get("token"))
    try:
        require_finished(host)
        if request["action"] != "rollback" and not overtakes:
            guard.require_none_pending()  # before closing what may be another's recording
        with locked():
            closed = close_late(host)
            may_tidy = "name" in closed and not guard.pending()
            leftovers = uninstall.tidy_after_undo(host) if may_tidy else []
    except EXPECTED as error:
        if not request.get("forget") or getattr(error, "code", "") in _PASSING:
            raise
        closed, leftovers = {"rescued": _give_up()}, []
    report = action(request, host)
    # Any other run needs hostundo on the host, or has tried again to remove it.
    if leftovers and report["outcome"] == "unchanged":
        report |= {"outcome": "leftovers", "leftovers": leftovers}
    notes = [*closed.get("notes", ()), *report.get("notes", ())]
    rescued = [*closed.get("rescued", ()), *report.get("rescued", ())]
    return {**report, "notes": notes, "rescued": rescued}


def require_finished(host: Host) -> None:
    """Refuse at once, since waiting for the lock would only stall a command that has called us."""
    header = manifest.read_header() or {}
    if header.get("boot") == host.boot and child.is_running(header["process"]):
        raise HostundoError(
            f"the command of the recording {header['name']} is still running",
            code="recording",
            fix=f"wait for it, or end it with: kill {header['process']['pid']}",
        )


def close_late(host: Host) -> Report:
    """Close the open recording, if there is one. Call it holding the lock."""
    from hostundo.undo.recording.closing import close

    header = manifest.read_header()
    if header is None:
        return {"outcome": "unchanged", "steps": []}
    require_finished(host)
    report = close(host, header, late=True)
    message = (
        "it was cut short, and is now closed. What changed since it began is in the log, "
        "and undo rescues all of that, since some may be the work of others"
        if report["outcome"] == "done"
        else "it was cut short, and is now closed, with nothing to undo"
    )
    return {**report, "notes": [{"kind": "recording", "id": header["name"], "message": message}]}


def close_guarded(host: Host, token: str) -> None:
    """Log what a recording that the guard takes back has changed so far. Hold the lock."""
    if (manifest.read_header() or {}).get("guard") == token:
        close_late(host)


def _give_up() -> list[Rescued]:
    """Move the recording to the rescue folder, since it may hold the only copy of an original."""
    kept: list[Rescued] = []
    for path in filter(os.path.exists, reversed(manifest.FILES)):
        os.rename(path, place := rescue.place_for(os.path.basename(path)))
        kept.append({"kind": "recording", "id": path, "place": rescue.secure(place)})
    return kept
