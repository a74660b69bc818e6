"""Deletes the saved contents that no undo could still need."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from hostundo.undo.engine.context import PlanContext
from hostundo.undo.engine.host import Host
from hostundo.undo.model import EXPECTED, Key, State
from hostundo.undo.model.protocols import Saves
from hostundo.undo.store.contents import names_in
from hostundo.undo.store.ledger import Ledger

States = Iterable[tuple[Key, State]]


def discard_unused(
    host: Host, among: Iterable[str] | None = None, needed: States | None = None
) -> None:
    """Delete contents that no `needed` state names: by default, those of a reset or rollback."""
    if stored := set(host.contents.stored() if among is None else among):
        named = contents_of(host, _restorable(host.ledger) if needed is None else needed)
        for name in stored - named:
            host.contents.discard(name)


def contents_of(host: Host, states: States) -> set[str]:
    """The stored contents that these states name."""
    context, names = PlanContext(host, "check"), set[str]()
    for key, state in states:
        try:
            if isinstance(kind := context.kind(key.kind), Saves):
                names.update(filter(None, kind.contents_of(state)))
        except EXPECTED:  # its kind is unknown or broken, so keep whatever it could mean
            names |= names_in(json.dumps(state).encode())
    return names


def _restorable(ledger: Ledger) -> Iterator[tuple[Key, State]]:
    point = ledger.rollback_point
    yield from point.before.items() if point else ()
    for key, entry in [*ledger.entries.items(), *(point.prior.items() if point else ())]:
        if entry:
            states = (entry.original, entry.last_written, entry.before, *entry.wants.values())
            yield from ((key, state) for state in states if state)
