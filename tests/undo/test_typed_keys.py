"""mypy accepts any string in `report.get("...")`, `"..." in report` and `outcome in (...)`."""

import ast
from pathlib import Path
from typing import get_args

import pytest

from hostundo.undo.model.reports import Outcome, Report
from hostundo.undo.model.requests import Action, Request

ROOT = Path(__file__).parents[2]
FOLDERS = ("deploy", "facts", "operations", "undo")
KEYS = {
    **dict.fromkeys(("report", "verdict", "conclusion", "undone"), Report.__annotations__),
    **dict.fromkeys(("request", "host.request", "self.host.request"), Request.__annotations__),
}
VALUES = {
    "report['outcome']": get_args(Outcome),
    **dict.fromkeys(("report['action']", "request['action']"), get_args(Action)),
    **dict.fromkeys(("context.action", "self.context.action"), get_args(Action)),
}


def strings(node):
    items = getattr(node, "elts", [node])
    return [item.value for item in items if isinstance(getattr(item, "value", None), str)]


def uses(node):
    """The strings that an expression names, each list with those that it may name."""
    match node:
        case ast.Call(ast.Attribute(owner, "get"), [names, *_]):
            yield strings(names), KEYS.get(ast.unparse(owner))
        case ast.Call(ast.Name("map"), [ast.Attribute(owner, "get"), names]):
            yield strings(names), KEYS.get(ast.unparse(owner))
        case ast.Compare(left, [ast.In() | ast.NotIn()], [right]):
            yield strings(left), KEYS.get(ast.unparse(right))
            yield strings(right), VALUES.get(ast.unparse(left))


def misspelt(source):
    found = (use for node in ast.walk(ast.parse(source)) for use in uses(node))
    return [name for names, known in found if known for name in names if name not in known]


@pytest.mark.parametrize(
    "source",
    [
        "report.get('oops')",
        "any(map(report.get, ('run', 'oops')))",
        "'oops' not in host.request",
        "report['outcome'] in ('done', 'oops')",
    ],
)
def test_a_misspelling_is_found(source):
    assert misspelt(source) == ["oops"]


def test_the_source_names_only_declared_keys_actions_and_outcomes():
    files = [file for folder in FOLDERS for file in (ROOT / folder).rglob("*.py")]
    assert files
    assert not {str(file): names for file in files if (names := misspelt(file.read_text()))}
