"""Tables in the store, and bringing them back. The log holds only the name of the content."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable
from typing import Any

from hostundo.undo.kinds.firewall import legacy, live
from hostundo.undo.kinds.firewall.merge import merge
from hostundo.undo.kinds.firewall.model import CHAIN, LEGACY, Table, Tables, alike, from_plain
from hostundo.undo.model.context import Context
from hostundo.undo.model.errors import EXPECTED, HostundoError, explain
from hostundo.undo.model.phrases import count, first_few
from hostundo.undo.model.resource import State, Step


def others(context: Context) -> live.Choose:
    """Chooses every table but our own."""
    ours = {key.id for key in [*context.entries, *context.steps] if key.kind == "table"}
    return lambda name: name not in ours


def summary(tables: Tables) -> State:
    """Small, and steady while counters move."""
    return {
        name: {"digest": table.digest, "rules": table.rules, "drops": table.drops}
        for name, table in tables.items()
    }


def store(context: Context, tables: Tables) -> str:
    """Put them on the disk, and return the name of that content."""
    name = context.contents.hold(zlib.compress(json.dumps(tables).encode(), 1))
    context.contents.save(name)
    context.contents.sync()
    return name


def load(context: Context, content: str | None) -> Tables:
    plain = json.loads(zlib.decompress(context.contents.read(content))) if content else {}
    return {name: from_plain(*table) for name, table in plain.items()}


def amend(context: Context, step: Step, **fields: Any) -> None:
    """Record more of a step in mid-run. Tables are saved as they go, so that none is missed."""
    context.record({step.key: context.entries[step.key]._replace(**fields)})


def merged(original: Tables, left: Tables, now: Tables, step: Step | None = None) -> Tables:
    """`now` with the change from `original` to `left` undone. A clash fails the step, if any."""
    result = {}
    for name in {**original, **now}:
        try:
            table = merge(original.get(name), left.get(name), now.get(name))
        except HostundoError as error:
            table = now[name] if step else original[name]
            if step:
                step.fail(f"{name} cannot come back: {error}", error.fix)
        if table and not (name.startswith(LEGACY) and legacy.is_empty(table)):
            result[name] = table
    return result


def bring_back(
    step: Step,
    original: Tables,
    left: Tables,
    start: Tables | None = None,
    also: Iterable[str] = (),
) -> None:
    """Undo the change from `original` to `left`, and keep what others have done since.

    `start` gives the tables as they were a moment ago, if a service has just overwritten them,
    and `also` names the tables that it has loaded.
    """
    names = list(dict.fromkeys([*original, *left, *(start or ()), *also]))
    if not names:
        return

    def restore(chosen: list[str], *, present_links: bool = False) -> None:
        def change(now: Tables) -> live.Changes:
            source = now if start is None else start
            old, new = ({n: side[n] for n in chosen if n in side} for side in (original, source))
            goal = merged(old, left, new, step)
            if present_links:
                goal = {name: _on_present_links(table) for name, table in goal.items()}
            return {
                n: goal.get(n) for n in chosen if not alike(goal.get(n), now.get(n), moving=True)
            }

        written = live.update(chosen.__contains__, change)
        found = live.read(written.__contains__)
        if wrong := [n for n, table in written.items() if not _holds(found.get(n), table)]:
            raise HostundoError(f"after the write {', '.join(wrong)} still differs")

    try:
        restore(names)
    except EXPECTED:  # one table that cannot come back must not hold up the others
        for name in names:
            try:
                restore([name], present_links=True)
            except EXPECTED as error:
                step.fail(f"{name} cannot come back: {explain(error)}", getattr(error, "fix", ""))


def _holds(found: Table | None, written: Table | None) -> bool:
    """Sets are left out, since merged ranges may cover one another."""
    if not (found and written):
        return found is written
    return alike(
        *(t._replace(parts={CHAIN + n: c for n, c in t.chains.items()}) for t in (found, written))
    )


def _on_present_links(table: Table) -> Table:
    """Without hooks on links that have gone, as the kernel itself would have left it."""
    from _socket import if_nameindex

    present = {name for _, name in if_nameindex()}
    parts = {}
    for name, part in table.parts.items():
        devices = [device for device in part.devices if device in present or device.endswith("*")]
        if devices or not (part.devices and name.startswith(CHAIN)):
            parts[name] = part._replace(devices=devices)
    return table._replace(parts=parts)


def losses(tables: State) -> str:
    """What goes, from a summary."""
    rules = sum(table["rules"] for table in tables.values())
    said = f"{count(rules, 'rule')} in {count(len(tables), 'table')}"
    drops = [f"{name} {chain}" for name, table in tables.items() for chain in table["drops"]]
    return f"{said}, and the drop policy of {first_few(drops, 8)}" if drops else said
