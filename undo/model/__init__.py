"""The types that every other layer, and every plugin, is written in. None touches a host."""

from hostundo.undo.model.context import Contents, Context, StepView
from hostundo.undo.model.errors import EXPECTED, HostundoError, explain
from hostundo.undo.model.kind import Description, Kind
from hostundo.undo.model.phrases import count, first_few, in_units, printable
from hostundo.undo.model.reports import Difference, Note, Problem, Report, failure
from hostundo.undo.model.requests import REVERSIBLE, Request
from hostundo.undo.model.resource import Change, Entry, Key, Stage, State, Step

__all__ = [
    "EXPECTED", "REVERSIBLE", "Change", "Contents", "Context", "Description", "Difference", "Entry",
    "HostundoError", "Key", "Kind", "Note", "Problem", "Report", "Request", "Stage", "State",
    "Step", "StepView", "count", "explain", "failure", "first_few", "in_units", "printable",
]  # fmt: skip
