"""Saves tables to the store, and restores them. The log holds only the content's name."""

from __future__ import annotations

import json
import zlib
from _socket import if_nameindex
from collections.abc import Iterable
from typing import Any

from hostundo.undo.kinds.firewall import legacy, live
from hostundo.undo.kinds.firewall.merge import merge
from hostundo.undo.kinds.firewall.model import CHAIN, LEGACY, Table, Tables, equivalent, from_json
from hostundo.undo.model import EXPECTED, Context, HostundoError, State, Step, explain
from hostundo.undo.model.phrases import count, first_few


def others(context: Context) -> live.Choose:
    """A filter that chooses every table but our own."""
    ours = {key.id for key in [*context.entries, *context.steps] if key.kind == "table"}
    return lambda name: name not in ours


def summary(tables: Tables) -> State:
    """A small description of the tables, which does not change as counters move."""
    return {
        name: {"digest": table.digest, "rules": table.rules, "drops": table.drops}
        for name, table in tables.items()
    }


def store(context: Context, tables: Tables) -> str:
    """Save the tables to disk, and return the name of that content."""
    name = context.contents.hold(zlib.compress(json.dumps(tables).encode(), 1))
    context.contents.save(name)
    context.contents.sync()
    return name


def load(context: Context, content: str | None) -> Tables:
    plain = json.loads(zlib.decompress(context.contents.read(content))) if content else {}
    return {name: from_json(*table) for name, table in plain.items()}


def amend(context: Context, step: Step, **fields: Any) -> None:
    """Update a step's entry in mid-run, so that tables can be saved just before they go."""
    context.record({step.key: context.entries[step.key]._replace(**fields)})


def merged(original: Tables, written: Tables, now: Tables, step: Step | None = None) -> Tables:
    """`now` with the change from `original` to `written` undone. A clash fails the step, if any."""
    result = {}
    for name in {**original, **now}:
        try:
            table = merge(original.get(name), written.get(name), now.get(name))
        except HostundoError as error:
            table = now[name] if step else original[name]
            if step:
                step.fail(f"{name} cannot come back: {error}", error.fix)
        if table and not (name.startswith(LEGACY) and legacy.is_empty(table)):
            result[name] = table
    return result


def restore_tables(
    step: Step,
    original: Tables,
    written: Tables,
    start: Tables | None = None,
    also: Iterable[str] = (),
) -> None:
    """Undo the change from `original` to `written`, and keep what others have done since.

    `start` gives the tables as they were a moment ago, if a service has just overwritten them,
    and `also` names the tables that it has loaded.
    """
    names = list(dict.fromkeys([*original, *written, *(start or ()), *also]))
    if not names:
        return

    def restore(chosen: list[str], *, present_links: bool = False) -> None:
        def change(now: Tables) -> live.Changes:
            source = now if start is None else start
            old, new = ({n: side[n] for n in chosen if n in side} for side in (original, source))
            goal = merged(old, written, new, step)
            if present_links:
                goal = {name: _on_present_links(table) for name, table in goal.items()}
            differing = (n for n in chosen if not equivalent(goal.get(n), now.get(n), moving=True))
            return {name: goal.get(name) for name in differing}

        changes = live.update(chosen.__contains__, change)
        found = live.read(changes.__contains__)
        if wrong := [n for n, table in changes.items() if not _same_chains(found.get(n), table)]:
            raise HostundoError(f"after the write {', '.join(wrong)} still differs")

    try:
        restore(names)
    except EXPECTED:  # one table that cannot come back must not hold up the others
        for name in names:
            try:
                restore([name], present_links=True)
            except EXPECTED as error:
                step.fail(f"{name} cannot come back: {explain(error)}", getattr(error, "fix", ""))


def _same_chains(found: Table | None, written: Table | None) -> bool:
    """Compare tables by their chains alone, since a set's merged ranges may overlap."""
    if not (found and written):
        return found is written
    bare = (t._replace(parts={CHAIN + n: c for n, c in t.chains.items()}) for t in (found, written))
    return equivalent(*bare)


def _on_present_links(table: Table) -> Table:
    """The table without hooks on links that have gone, as the kernel would have left it."""
    present = {name for _, name in if_nameindex()}
    parts = {}
    for name, part in table.parts.items():
        devices = [device for device in part.devices if device in present or device.endswith("*")]
        if devices or not (part.devices and name.startswith(CHAIN)):
            parts[name] = part._replace(devices=devices)
    return table._replace(parts=parts)


def describe_summary(tables: State) -> str:
    """A phrase such as "12 rules in 2 tables", from the result of `summary`."""
    rules = sum(table["rules"] for table in tables.values())
    text = f"{count(rules, 'rule')} in {count(len(tables), 'table')}"
    drops = [f"{name} {chain}" for name, table in tables.items() for chain in table["drops"]]
    return f"{text}, and the drop policy of {first_few(drops, 8)}" if drops else text
