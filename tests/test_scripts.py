"""The tests' shell scripts have no check whose failure `set -e` would pass over."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FILES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ("tests/**/*.py", "tests/**/*.sh", "benchmarks/*.py")
    for path in ROOT.glob(pattern)
    if path.name != Path(__file__).name
)
# What the script's own shell takes as data: here-documents, quoted text and comments.
DATA = re.compile(
    r"""<<-? ?'?(\w+)'?.*?\n\s*\1$|\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*""", re.S | re.M
)
CONDITION = re.compile(r"\b(?:if|elif|while|until) .*?[;\n]\s*(?:then|do)\b", re.S)
# The test passes whenever the command fails without printing.
EMPTY_OUTPUT = re.compile(r'-z "\$\(.*')


def unchecked(script, *, whole=True):
    """The commands that could fail unnoticed. Only a `whole` script's last one gives its status."""
    code = CONDITION.sub("", DATA.sub("_", script.replace("\\\n", " ")))
    code = re.sub(r"(&&|\|)\s+", r"\1 ", code)
    commands = list(filter(None, map(str.strip, re.split(r"[;\n]", code))))
    return EMPTY_OUTPUT.findall(script) + [
        command
        for command in (commands[:-1] if whole else commands)
        if "||" not in command and re.search(r"^(?:do |else |[({] ?)*! | && ", command)
    ]


def texts(node, *, whole=False):
    """Each string's line and text, and whether it is whole: any other may be joined to more."""
    if isinstance(node, ast.JoinedStr):
        parts = (part.value if isinstance(part, ast.Constant) else "_" for part in node.values)
        yield node.lineno, "".join(parts), whole
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.lineno, node.value, whole
    else:
        for child in ast.iter_child_nodes(node):
            yield from texts(child, whole=isinstance(node, ast.Call | ast.keyword | ast.Tuple))


@pytest.mark.parametrize(
    ("script", "sound"),
    [
        ("! a; b", False),
        ("a && b\nc", False),
        ("a &&\n  b; c", False),
        ("for x in y; do ! a; done", False),
        ('[ -z "$(a)" ]', False),
        ("a; ! b", True),
        ("a; ! b &&\n  c", True),
        ("! a || exit 1; b", True),
        ("until ! a && b; do c; done; d", True),
        ("sh -c '! a; b && c; d'; e", True),
        ("cat <<'END'\na && b\nEND\nc", True),
        ('out=$(a); [ -z "$out" ]', True),
    ],
)
def test_the_scan_tells_sound_scripts_from_others(script, sound):
    assert (unchecked(script) == []) == sound


def test_every_check_can_fail():
    found = []
    for name in FILES:
        source = (ROOT / name).read_text()
        scripts = texts(ast.parse(source)) if name.endswith(".py") else [(1, source, False)]
        for line, script, whole in scripts:
            if not script.startswith("#!"):  # a program of its own runs without `set -e`
                found += [f"{name}:{line}: {found}" for found in unchecked(script, whole=whole)]
    advice = 'write `a; b`, `! a || exit 1`, or `out=$(a); [ -z "$out" ]` in place of:'
    assert not found, "\n".join([advice, *found])
