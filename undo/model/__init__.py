"""The types that every other layer, and every plugin, is written in. None touches a host."""

from hostundo.undo.model.context import Context
from hostundo.undo.model.errors import HostundoError
from hostundo.undo.model.kind import Description, Kind
from hostundo.undo.model.resource import Change, Key, Stage, State, Step

__all__ = [
    "Change", "Context", "Description", "HostundoError", "Key", "Kind", "Stage", "State", "Step",
]  # fmt: skip
