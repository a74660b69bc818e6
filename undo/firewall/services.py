"""Starting or stopping a firewall service can empty every table, so it is treated as a flush.

The unit's recorded state gains `firewall`: the tables `before` and `after` the job, and the `boot`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from hostundo.undo.firewall import live, proof, saved
from hostundo.undo.firewall.model import Tables, alike
from hostundo.undo.ledger import REVERSIBLE
from hostundo.undo.resource import State, Step

if TYPE_CHECKING:
    from hostundo.undo.host import Host


def review(host: Host, step: Step) -> str:
    """Block the step unless all can be put back, and return what is at stake."""
    with step.checking():
        tables = live.read(saved.others(host))
        proof.prove(tables)
        if tables:
            return f"may remove {saved.losses(saved.summary(tables))}; all is saved first"
    return ""


def change(host: Host, step: Step, job: Callable[[], None]) -> None:
    entry, before = host.ledger.entries[step.key], live.read(saved.others(host))
    proof.prove(before)
    assert entry.original and entry.before
    # Undo goes back past every job of this boot, and a rollback past this run's only.
    states = {"original": entry.original, "before": entry.before}
    if "firewall" in (step.entry.before or {}):  # a killed run, which this one finishes
        states["before"] = {**entry.before, "firewall": (step.entry.before or {})["firewall"]}
    records = {}
    for field, state in states.items():
        earlier = _sides(host, state) if _of_this_boot(host, state) else ({}, {})
        tables = saved.merged(*earlier, before)
        records[field] = {"boot": host.boot, "before": saved.store(host, tables)}

    def record(**more: str) -> None:
        fields = {f: {**states[f], "firewall": {**records[f], **more}} for f in states}
        saved.amend(host, step, **fields)

    record()
    job()
    record(after=saved.store(host, live.read(saved.others(host))))


def undo(host: Host, step: Step, job: Callable[[], None]) -> None:
    before, after = _sides(host, step.target)
    start = live.read(saved.others(host))
    _record_undo(host, step, before=start)
    job()
    if _of_this_boot(host, step.target):
        loaded = live.read(saved.others(host))
        saved.bring_back(step, before, after, start, also=loaded)
    else:  # the service knows this boot's rules best, but other people's tables must survive it
        its_own = {name for name in after if not alike(after[name], before.get(name))}
        saved.bring_back(step, {name: start[name] for name in start if name not in its_own}, {})
    _record_undo(host, step, before=start, ended=True)


def _record_undo(host: Host, step: Step, before: Tables, *, ended: bool = False) -> None:
    """An undo can be taken back too, if it is guarded or is part of an apply."""
    run, state = host.ledger.last_run, host.ledger.entries[step.key].before
    if state and ("guard" in run or run["action"] in REVERSIBLE):
        record = {"boot": host.boot, "before": saved.store(host, before)}
        if ended:
            record["after"] = saved.store(host, live.read(saved.others(host)))
        saved.amend(host, step, before={**state, "firewall": record})


def _of_this_boot(host: Host, state: State) -> bool:
    return bool(state.get("firewall", {}).get("boot") == host.boot)


def _sides(host: Host, state: State) -> tuple[Tables, Tables]:
    record = state.get("firewall", {})
    return saved.load(host, record.get("before")), saved.load(host, record.get("after"))
