"""Starting or stopping a firewall service can empty every table, so it is treated as a flush.

The unit's recorded state gains `firewall`: the tables `before` and `after` the job, and the `boot`.
"""

from collections.abc import Callable

from hostundo.undo.kinds.firewall import live, proof, saved
from hostundo.undo.kinds.firewall.model import Tables, equivalent
from hostundo.undo.model import Context, State, Step


def review(context: Context, step: Step) -> str:
    """Block the step unless every table can be restored. Returns what the job may remove."""
    with step.checking():
        tables = live.read(saved.others(context))
        proof.prove(tables)
        if tables:
            return f"may remove {saved.describe_summary(saved.summary(tables))}; all is saved first"
    return ""


def change(context: Context, step: Step, job: Callable[[], None]) -> None:
    entry, before = context.entries[step.key], live.read(saved.others(context))
    proof.prove(before)
    assert entry.original and entry.before
    # Undo goes back past every job of this boot, and a rollback past this run's only.
    states = {"original": entry.original, "before": entry.before}
    if "firewall" in (step.entry.before or {}):  # a killed run, which this one finishes
        states["before"] = {**entry.before, "firewall": (step.entry.before or {})["firewall"]}
    records = {}
    for field, state in states.items():
        earlier = _before_and_after(context, state) if _of_this_boot(context, state) else ({}, {})
        tables = saved.merged(*earlier, before)
        records[field] = {"boot": context.boot, "before": saved.store(context, tables)}

    def record(**more: str) -> None:
        fields = {f: {**states[f], "firewall": {**records[f], **more}} for f in states}
        saved.amend(context, step, **fields)

    record()
    job()
    record(after=saved.store(context, live.read(saved.others(context))))


def undo(context: Context, step: Step, job: Callable[[], None]) -> None:
    before, after = _before_and_after(context, step.target)
    start = live.read(saved.others(context))
    _record_undo(context, step, before=start)
    job()
    if _of_this_boot(context, step.target):
        loaded = live.read(saved.others(context))
        saved.restore_tables(step, before, after, start, also=loaded)
    else:  # the service knows this boot's rules best, but other people's tables must survive it
        its_own = {name for name in after if not equivalent(after[name], before.get(name))}
        saved.restore_tables(step, {name: start[name] for name in start if name not in its_own}, {})
    _record_undo(context, step, before=start, ended=True)


def _record_undo(context: Context, step: Step, before: Tables, *, ended: bool = False) -> None:
    """Save the tables around an undo, which a guard or a failed apply may take back."""
    if (state := context.entries[step.key].before) and context.reversible:
        record = {"boot": context.boot, "before": saved.store(context, before)}
        if ended:
            record["after"] = saved.store(context, live.read(saved.others(context)))
        saved.amend(context, step, before={**state, "firewall": record})


def _of_this_boot(context: Context, state: State) -> bool:
    return bool(state.get("firewall", {}).get("boot") == context.boot)


def _before_and_after(context: Context, state: State) -> tuple[Tables, Tables]:
    record = state.get("firewall", {})
    return saved.load(context, record.get("before")), saved.load(context, record.get("after"))
