"""Reads and sets one member of a JSON document, keeping the document's own formatting."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from hostundo.undo.model import HostundoError

MAKE_OBJECT = "make it one, or remove it"
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()
_MISTAKES = {
    ("/", "#"): "JSON has no comments",
    ("\xa0",): "it has a no-break space",
    ("\u201c", "\u201d", "'"): 'JSON takes only straight double quotes (")',
}


class NotAnObjectError(HostundoError):
    """Something else stands where the object that holds a key should."""


class Member(NamedTuple):
    start: int
    key_end: int
    value_start: int
    end: int


def canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


@lru_cache(maxsize=4)  # every part of a file asks about the same text
def check(text: str) -> None:
    try:
        document = {} if _is_blank(text) else json.loads(text)
    except json.JSONDecodeError as error:
        cause = _cause(text, error)
        message = f"it is not valid JSON: line {error.lineno}, column {error.colno}: {cause}"
        raise HostundoError(message, code="bad-json", fix="correct that line") from None
    except (RecursionError, ValueError):
        message = "its JSON is nested too deeply, or has a number of thousands of digits"
        raise HostundoError(message, code="bad-json") from None
    if not isinstance(document, dict):
        raise HostundoError("its JSON is not an object, so it has no keys", code="bad-json")


def _cause(text: str, error: json.JSONDecodeError) -> str:
    """Why JSON does not parse. It names mistakes that are hard to see, or valid elsewhere."""
    before, rest = text[: error.pos].rstrip(), text[error.pos :]
    if before.endswith(",") and rest.startswith(("}", "]")):
        return "a comma comes before this closing bracket"
    return next((slip for start, slip in _MISTAKES.items() if rest.startswith(start)), error.msg)


def _is_blank(text: str) -> bool:
    return _skip(text, 0) == len(text)


def get(text: str, keys: Sequence[str]) -> str | None:
    """The member's value, as it is written."""
    start, member = _skip(text, 0), None
    for depth, key in enumerate(keys):
        member = _find(text, start, keys[:depth], key)[1] if not _is_blank(text) else None
        if member is None:
            return None
        start = member.value_start
    return text[start : member.end] if member else None


def put(text: str, keys: Sequence[str], value: str | None) -> str:
    """Set the member to this JSON text, or remove it, which is the exact inverse of adding it."""
    if _is_blank(text):
        if value is None:
            return text
        text = "{}" + (text or "\n")
    start = _skip(text, 0)
    for depth, key in enumerate(keys):
        members, member = _find(text, start, keys[:depth], key)
        last = depth == len(keys) - 1
        if member is None:
            if value is None:
                return text
            text = _insert(text, start, members, key, value if last else "{}")
            return text if last else put(text, keys, value)
        if last:
            if value is None:
                return _remove(text, start, members, member)
            return text[: member.value_start] + value + text[member.end :]
        start = member.value_start
    return text


def _skip(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    assert space
    return space.end()


def _find(
    text: str, start: int, above: Sequence[str], key: str
) -> tuple[list[Member], Member | None]:
    if text[start] != "{":
        message = f"{'.'.join(above)} on line {_line(text, start)} is not an object"
        raise NotAnObjectError(message, code="bad-json", fix=MAKE_OBJECT)
    members, by_key = _members(text, start)
    matches = by_key.get(key, [])
    if len(matches) > 1:
        lines = " and ".join(str(_line(text, member.start)) for member in matches)
        message = f"the key {key!r} is given more than once, on lines {lines}"
        raise HostundoError(message, code="bad-json", fix="keep one of them")
    return members, matches[0] if matches else None


@lru_cache(maxsize=8)
def _members(text: str, start: int) -> tuple[list[Member], dict[str, list[Member]]]:
    """The members of the object at `start`: in order, and by key."""
    members, position = [], _skip(text, start + 1)
    by_key: dict[str, list[Member]] = {}
    while text[position] != "}":
        name, key_end = _DECODER.raw_decode(text, position)
        value_start = _skip(text, _skip(text, key_end) + 1)
        end = _DECODER.raw_decode(text, value_start)[1]
        members.append(Member(position, key_end, value_start, end))
        by_key.setdefault(name, []).append(members[-1])
        position = _skip(text, end)
        if text[position] == ",":
            position = _skip(text, position + 1)
    return members, by_key


def _line(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _insert(text: str, start: int, members: Sequence[Member], key: str, value: str) -> str:
    name = canonical(key)
    if members:
        last = members[-1]
        gap = text[len(text[: last.start].rstrip()) : last.start]
        colon = text[last.key_end : last.value_start]
        colon = ": " if "\n" in colon else colon
        gap = gap or (" " if len(members) == 1 and colon.endswith(" ") else "")
        return f"{text[: last.end]},{gap}{name}{colon}{value}{text[last.end :]}"
    newline = "\r\n" if "\r\n" in text else "\n"
    line = text[text.rfind("\n", 0, start) + 1 : start]
    outer = line[: len(line) - len(line.lstrip(" \t"))]
    step = re.search(r'\n([ \t]+)"', text)
    inside = f"{newline}{outer}{step[1] if step else '  '}{name}: {value}{newline}{outer}"
    return text[: start + 1] + inside + text[_skip(text, start + 1) :]


def _remove(text: str, start: int, members: Sequence[Member], member: Member) -> str:
    index = members.index(member)
    if index:
        return text[: members[index - 1].end] + text[member.end :]
    if len(members) > 1:
        return text[: member.start] + text[members[1].start :]
    return text[: start + 1] + text[_skip(text, member.end) :]
