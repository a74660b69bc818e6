"""Which saved contents an undo could still need."""

from __future__ import annotations

import json
import re

from hostundo.undo.ledger import Ledger


def named_contents(states: object) -> set[str]:
    return set(re.findall(r"[0-9a-f]{64}", json.dumps(states)))


def needed_contents(ledger: Ledger) -> set[str]:
    """Those of a reset, and of a rollback."""
    entries, before = list(ledger.entries.values()), []
    if ledger.trail:
        entries += filter(None, ledger.trail.prior.values())
        before = list(ledger.trail.before.values())
    return named_contents([[vars(entry) for entry in entries], before])
