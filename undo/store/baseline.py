"""Reads the snapshot from before the first change. `snapshot/baseline.py` takes and checks it."""

import json
from typing import Any

from hostundo.undo.store import places
from hostundo.undo.system import disk, packages


def section(name: str) -> dict[str, Any]:
    """One part of the baseline, which is empty if that is missing or damaged."""
    try:
        return dict(json.loads(disk.read(places.BASELINE) or b"")["sections"][name])
    except (ValueError, LookupError, TypeError):
        return {}


def packages_changed() -> set[str]:
    """The packages installed or upgraded since the baseline. Without one, any may have been."""
    before, now = section("package"), packages.installed()
    return {name for name, version in now.items() if before.get(name) != {"version": version}}
