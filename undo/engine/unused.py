"""Deletes the saved contents that no undo could still need."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from hostundo.undo.engine.context import PlanContext
from hostundo.undo.engine.host import Host
from hostundo.undo.model.protocols import Saves
from hostundo.undo.model.resource import Key, State
from hostundo.undo.store.ledger import Ledger

States = Iterable[tuple[Key, State]]


def discard_unused(
    host: Host, among: Iterable[str] | None = None, needed: States | None = None
) -> None:
    """Delete contents that no `needed` state names: by default, those of a reset or rollback."""
    if stored := set(host.contents.stored() if among is None else among):
        named = contents_of(host, _restorable(host.ledger) if needed is None else needed)
        for name in () if named is None else stored - named:
            host.contents.discard(name)


def contents_of(host: Host, states: States) -> set[str] | None:
    """The contents that these states name, or None if a state's kind is not available."""
    context, names = PlanContext(host, "check"), set[str]()
    for key, state in states:
        if not context.knows(key.kind):
            return None
        if isinstance(kind := context.kind(key.kind), Saves):
            names.update(filter(None, kind.contents_of(state)))
    return names


def _restorable(ledger: Ledger) -> Iterator[tuple[Key, State]]:
    point = ledger.rollback_point
    yield from point.before.items() if point else ()
    for key, entry in [*ledger.entries.items(), *(point.prior.items() if point else ())]:
        if entry:
            states = (entry.original, entry.last_written, entry.before, *entry.wants.values())
            yield from ((key, state) for state in states if state)
