"""The snapshot from before the first change, and the check against it that ends a reset."""

from __future__ import annotations

import json
from collections.abc import Sequence

from hostundo.undo import disk, places
from hostundo.undo.errors import HostundoError
from hostundo.undo.host import Host
from hostundo.undo.kinds import KINDS
from hostundo.undo.plan import Plan
from hostundo.undo.programs import decode
from hostundo.undo.resource import Key, Report, Step
from hostundo.undo.snapshot import Difference, Section, Snapshot
from hostundo.undo.snapshot.accounts import Accounts, read_accounts
from hostundo.undo.snapshot.capture import extend, retake, take
from hostundo.undo.snapshot.format import loads
from hostundo.undo.snapshot.system import installed_packages

_OURS = (places.HOME, places.RESCUED, places.LAUNCHER)


def cover(host: Host, paths: Sequence[str]) -> None:
    """Take the baseline if this is the first run, or add the paths that it does not cover."""
    if not host.ledger.last_run:
        snapshot = {**take(extra_paths=paths), "accounts": read_accounts()}
    else:
        try:
            snapshot = _load()
        except HostundoError:
            return  # a later one would hold our own changes; reset reports that it is gone
        if not extend(snapshot, paths):
            return
    disk.replace(places.BASELINE, json.dumps(snapshot).encode())


def _load() -> Snapshot:
    if (data := disk.read(places.BASELINE)) is None:
        raise HostundoError(f"{places.BASELINE} is missing")
    return loads(decode(data), places.BASELINE)


def section(name: str) -> Section:
    """One part of the baseline, which is empty if there is none."""
    try:
        found: Section = _load()["sections"].get(name, {})
    except HostundoError:
        return {}
    return found


def packages_changed() -> set[str]:
    """Those installed or upgraded since the baseline. Without one, any may have been."""
    before = section("package")
    return {name for name, now in installed_packages().items() if before.get(name) != now}


def compare_host(allow: Sequence[str] = ()) -> tuple[list[Difference], Accounts | None]:
    """How the host differs from the baseline, and the accounts that it had then, if known."""
    from hostundo.undo.snapshot.compare import compare

    before = _load()
    return compare(before, retake(before), [*_OURS, *allow]), before.get("accounts")


def check(plan: Plan) -> Report:
    """Fail the steps that the snapshot shows were not undone, and report the other differences."""
    try:
        differences, accounts = compare_host()
    except HostundoError as error:
        unknown = {"kind": "snapshot", "id": places.BASELINE, "before": None, "after": None}
        return {"differences": [{**unknown, "unknown": str(error)}], "packages": []}
    installed = []
    if any(found["kind"] == "package" for found in differences):
        from hostundo.undo.snapshot.explain import explain_by_log

        installed = explain_by_log(differences)
    steps = [s for s in plan.steps.values() if s.key.kind in KINDS and not s.left_alone]
    # A file answers only for itself, so thousands of them are not asked about each difference.
    files = {step.key: [step] for step in steps if plan.files([step.key])}
    others = [step for step in steps if step.key not in files]
    foreign = [
        d
        for d in differences
        if "package" in d or not _blame(plan, others + files.get(Key(d["kind"], d["id"]), []), d)
    ]
    if foreign:
        from hostundo.undo.snapshot.causes import add_causes

        add_causes(foreign, accounts)
    return {"differences": foreign, "packages": installed}


def _blame(plan: Plan, steps: Sequence[Step], difference: Report) -> bool:
    for step in steps:
        if "unknown" not in difference and plan.host.kind(step.key.kind).owns(step, difference):
            if not step.leftovers or step.key != (difference["kind"], difference["id"]):
                about = Key(difference["kind"], difference["id"])
                step.fail("it differs from the snapshot taken before the first change", about=about)
            return True
    return False
