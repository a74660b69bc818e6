"""Captures the host, or compares it with a snapshot."""

import os

from hostundo.undo.engine.host import Host
from hostundo.undo.model import Difference, HostundoError, Report, Request
from hostundo.undo.snapshot.capture import retake, take
from hostundo.undo.snapshot.compare import compare
from hostundo.undo.store import places


def snapshot(request: Request, host: Host) -> Report:
    captured = take(deep=bool(request.get("deep")), extra_paths=request.get("paths", ()))
    return {"outcome": "unchanged", "snapshot": captured}


def diff(request: Request, host: Host) -> Report:
    allow = request.get("allow", ())
    if request.get("baseline"):
        from hostundo.undo.snapshot import baseline

        _require_baseline()
        differences, accounts = baseline.compare_host(allow)
    else:
        before = request["snapshot"]
        differences, accounts = compare(before, retake(before), allow), None
    if differences:
        from hostundo.undo.snapshot.causes import add_causes

        add_causes(differences, accounts)
    return differences_report(differences)


def _require_baseline() -> None:
    if not os.path.exists(places.BASELINE):
        why = "the first change takes one, and a full reset removes it"
        why = f"{places.BASELINE} is missing" if os.path.exists(places.LOG) else why
        fix = "compare with a snapshot of your own: hostundo diff FILE"
        raise HostundoError(f"this host has no baseline: {why}", code="no-baseline", fix=fix)


def differences_report(differences: list[Difference]) -> Report:
    return {"outcome": "different" if differences else "unchanged", "differences": differences}
