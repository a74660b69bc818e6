"""The types that every other layer, and every plugin, is written in. None touches a host."""

from hostundo.undo.model.context import Contents, Context, StepView
from hostundo.undo.model.errors import EXPECTED, HostundoError, explain
from hostundo.undo.model.kind import Description, Kind
from hostundo.undo.model.reports import Report
from hostundo.undo.model.requests import Request
from hostundo.undo.model.resource import Change, Entry, Key, Stage, State, Step

__all__ = [
    "EXPECTED", "Change", "Contents", "Context", "Description", "Entry", "HostundoError", "Key",
    "Kind", "Report", "Request", "Stage", "State", "Step", "StepView", "explain",
]  # fmt: skip
