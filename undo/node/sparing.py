"""Leaves what a claim covers but is plainly someone else's, and says so."""

from __future__ import annotations

from collections.abc import Mapping

from hostundo.undo.node.claims import Claim


def spare(selected: Mapping[str, Claim], notes: Mapping[str, str]) -> dict[str, Claim]:
    """The selection without the names that have a note."""
    for name, claim in selected.items():
        if name in notes and notes[name] not in claim.step.notes:
            claim.step.notes.append(notes[name])
    return {name: claim for name, claim in selected.items() if name not in notes}
