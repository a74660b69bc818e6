"""docs/preflight.md lists every reason code in the source, and no other."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ("deploy", "facts", "inventories", "operations", "undo")
CODE_ARGUMENT = {"block": 1, "veto": 1, "warn": 1, "Finding": 2}


def code_expressions(node):
    if isinstance(node, ast.Call):
        yield from (keyword.value for keyword in node.keywords if keyword.arg == "code")
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        if name in CODE_ARGUMENT:
            yield from node.args[CODE_ARGUMENT[name] :][:1]
    elif isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        yield from (value for key, value in pairs if getattr(key, "value", None) == "code")


def literals(expression):
    if isinstance(expression, ast.IfExp):
        return literals(expression.body) | literals(expression.orelse)
    return {expression.value} if isinstance(expression, ast.Constant) else set()


def test_every_reason_code_is_documented():
    sources = (path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))
    nodes = (node for path in sources for node in ast.walk(ast.parse(path.read_text())))
    used = {code for node in nodes for found in code_expressions(node) for code in literals(found)}
    listed = re.findall(r"(?m)^\| `([\w-]+)` \|", (ROOT / "docs/preflight.md").read_text())
    assert len(listed) == len(set(listed))
    wrong = sorted(set(listed) ^ (used | {"failed"}))
    assert not wrong, f"add or remove these in docs/preflight.md: {wrong}"
