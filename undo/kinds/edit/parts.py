"""The sorts of part: a line, a line commented out, a JSON value, and an object that holds ours.

A part's id is `PATH#SORT:SELECTOR`. A line is selected by its hash and not its text, since ids
appear in logs and reports, and the file may be one that others cannot read.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from hostundo.undo.kinds.edit import json_text
from hostundo.undo.kinds.swap.fstab import commented, uncommented
from hostundo.undo.model import HostundoError
from hostundo.undo.store.contents import digest
from hostundo.undo.system.programs import encode


class Part:
    """Gets and puts one part of a text. None stands for a part that is not there."""

    def __init__(self, selector: str) -> None:
        self.selector = selector

    def check(self, text: str) -> None:
        """Raise if the text is not of a form that this can edit."""
        if "\0" in text:
            message = "it is not plain text (it may be UTF-16), so it cannot be edited"
            raise HostundoError(message, code="not-text", fix="save it as UTF-8")

    def get(self, text: str) -> str | None:
        raise NotImplementedError

    def put(self, text: str, value: str | None) -> str:
        raise NotImplementedError

    @classmethod
    def put_all(cls, text: str, values: Mapping[Part, str | None]) -> str:
        for part, value in values.items():
            text = part.put(text, value)
        return text

    def meaning(self, value: str) -> str:
        """A value in canonical form, which is the same however it is written."""
        return value

    def holders(self) -> list[str]:
        """The `SORT:SELECTOR` of each part that must exist for this one to."""
        return []

    label = ""  # names the part in a plan; a part with none is shown as a line of a diff


class Line(Part):
    def get(self, text: str) -> str | None:
        return _by_selector(text).get(self.selector)

    def put(self, text: str, value: str | None) -> str:
        return self.put_all(text, {self: value})

    @classmethod
    def put_all(cls, text: str, values: Mapping[Part, str | None]) -> str:
        """Put many lines in one pass. Of a line that appears twice, only the first is removed."""
        going = {part.get(text) for part, value in values.items() if value is None}
        added = [value for part, value in values.items() if value and part.get(text) is None]
        kept = []
        for line in lines_of(text):
            if (bare := line.rstrip("\r\n")) in going:
                going.remove(bare)
            else:
                kept.append(line)
        text = "".join(kept)
        newline = "\r\n" if text[: text.rfind("\n") + 1].endswith("\r\n") else "\n"
        unended = added and text and not text.endswith("\n")
        return text + (newline if unended else "") + "".join(line + newline for line in added)


class Comment(Part):
    """Our mark on a line of someone else's, selected as that line reads without it."""

    def _is_mine(self, line: str) -> bool:
        return line_selector(line.rstrip("\r\n")) == self.selector

    def _is_marked(self, line: str) -> bool:
        return uncommented(line) != line and self._is_mine(uncommented(line))

    def get(self, text: str) -> str | None:
        marked = next(filter(self._is_marked, lines_of(text)), None)
        # A live copy beside it defeats the mark.
        return marked and _by_selector(text).get(self.selector, marked.rstrip("\r\n"))

    def put(self, text: str, value: str | None) -> str:
        lines = lines_of(text)
        if any(map(self._is_mine, lines)):  # someone has put the line back, so theirs takes over
            lines = [line for line in lines if not self._is_marked(line)]
        if value is None:
            return "".join(uncommented(line) if self._is_marked(line) else line for line in lines)
        if uncommented(value) == value:  # back to a mark with a live copy beside it
            return "".join(f"{value}\n{line}" if self._is_marked(line) else line for line in lines)
        return "".join(commented(line) if self._is_mine(line) else line for line in lines)


class JsonValue(Part):
    def __init__(self, selector: str) -> None:
        super().__init__(selector)
        self.keys = [re.sub("~.", _unescape, key) for key in selector.split("/")[1:]]
        self.label = ".".join(self.keys)

    def check(self, text: str) -> None:
        super().check(text)
        json_text.check(text)

    def get(self, text: str) -> str | None:
        return json_text.get(text, self.keys)

    def put(self, text: str, value: str | None) -> str:
        return json_text.put(text, self.keys, value)

    def meaning(self, value: str) -> str:
        return json_text.canonical(json.loads(value))

    def holders(self) -> list[str]:
        return [f"object:{json_selector(self.keys[:end])}" for end in range(1, len(self.keys))]


class JsonObject(JsonValue):
    """An object that we made to hold our keys. It is removed only when it is empty."""

    def get(self, text: str) -> str | None:
        value = super().get(text)
        return "{}" if value and value.startswith("{") else value

    def put(self, text: str, value: str | None) -> str:
        present = super().get(text) or ""
        if present.startswith("{") and (value == "{}" or json.loads(present)):
            return text
        return super().put(text, value)


SORTS: dict[str, type[Part]] = {
    "line": Line,
    "comment": Comment,
    "json": JsonValue,
    "object": JsonObject,
}
_ID = re.compile(rf"(.*)#({'|'.join(SORTS)}):([^#]*)", re.DOTALL)
_ESCAPES = {"~": "~0", "/": "~1", "#": "~2"}


def split_id(name: str) -> tuple[str, Part | None]:
    """The file, and the part of it. An id with no part stands for the file as a whole."""
    match = _ID.fullmatch(name)
    return (match[1], SORTS[match[2]](match[3])) if match else (name, None)


def clashing(names: Iterable[str]) -> set[str]:
    """The ids that cannot stand together, since one sets a key whole and another goes inside it."""
    values, reach = {}, {}
    for name in names:
        path, part = split_id(name)
        if isinstance(part, JsonValue):
            as_object = f"{path}#object:{part.selector}"
            reach[name] = {f"{path}#{holder}" for holder in part.holders()}
            if isinstance(part, JsonObject):
                reach[name].add(as_object)
            else:
                values[as_object] = name
    shared = {name: objects & values.keys() for name, objects in reach.items()}
    return {one for name, both in shared.items() for key in both for one in (name, values[key])}


def lines_of(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


@lru_cache(maxsize=4)  # every part of a file asks about the same text
def _by_selector(text: str) -> dict[str, str]:
    lines = {line.rstrip("\r\n") for line in set(lines_of(text))}
    return {line_selector(line): line for line in lines}


def line_selector(line: str) -> str:
    return digest(encode(line))[:16]


def json_selector(keys: Sequence[str]) -> str:
    return "".join("/" + "".join(_ESCAPES.get(letter, letter) for letter in key) for key in keys)


def _unescape(match: re.Match[str]) -> str:
    return next(letter for letter, escape in _ESCAPES.items() if escape == match[0])
