"""The snapshot from before the first change, and the check against it that ends a reset."""

from __future__ import annotations

import json
from collections.abc import Sequence

from hostundo.undo.engine.host import Host
from hostundo.undo.engine.plan import Plan
from hostundo.undo.model import Difference, HostundoError, Key, Report, Step
from hostundo.undo.snapshot import Snapshot
from hostundo.undo.snapshot.accounts import Accounts, read_accounts
from hostundo.undo.snapshot.capture import extend, retake, take
from hostundo.undo.snapshot.format import loads
from hostundo.undo.store import places
from hostundo.undo.system import disk
from hostundo.undo.system.programs import decode

_OURS = (places.HOME, places.RESCUED, places.LAUNCHER)
_BROUGHT_BY_PACKAGES = ("package", "unit")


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
        unknown = Difference(kind="snapshot", id=places.BASELINE, before=None, after=None)
        return {"differences": [{**unknown, "unknown": str(error)}], "packages": []}
    installed = []
    if any(found["kind"] == "package" for found in differences):
        from hostundo.undo.snapshot.explain import explain_by_log

        installed = explain_by_log(differences)
    foreign = [d for d in differences if "package" in d or "unknown" in d or not _blame(plan, d)]
    if foreign:
        from hostundo.undo.snapshot.causes import add_causes

        add_causes(foreign, accounts)
    return {"differences": foreign, "packages": installed}


def _blame(plan: Plan, difference: Difference) -> bool:
    """Fail the step whose undo should have removed this difference. False if there is none."""
    about = Key(difference["kind"], difference["id"])
    step = plan.phase and plan.phase.responsible_for(difference)
    if not step and about in plan.steps and _fell_short(plan, plan.steps[about], difference):
        step = plan.steps[about]
    if step and (not step.leftovers or step.key != about):
        step.fail("it differs from the snapshot taken before the first change", about=about)
    return bool(step)


def _fell_short(plan: Plan, step: Step, difference: Difference) -> bool:
    """Only an original from the first run, in this boot, must be what the baseline has."""
    entry = step.entry
    return (
        not (step.left_alone or step.key.kind in _BROUGHT_BY_PACKAGES)
        and (difference["before"] is not None or plan.context.file(step.key) is not None)
        and (entry.first_run, entry.boot) == (1, plan.context.boot)
        and entry.last_written != entry.original == step.target
    )
