"""Reads the YAML that CDI specs are written in, since hosts have no YAML library.

Every scalar but null is text. What it cannot read for certain, such as an alias, raises ValueError.
"""

from __future__ import annotations

import re
from typing import Any

_SPACE = r"(?:\s|#.*|^(?:---|\.\.\.)(?!\S))*"
_QUOTED = r"\"(?:[^\"\\]|\\[\s\S])*\"|'(?:[^']|'')*'"
_ITEM = r"-(?!\S)"
_REST_OF_LINE = r"(?:[ \t]+[^\s#]|\S)*"
_KEY = rf"({_QUOTED}|[^\s\"'\[{{]{_REST_OF_LINE}?)[ \t]*:(?!\S)"
_IN_BRACKETS = r"(?:[^\s,:\[\]{}]|:(?![\s,\[\]{}]))"
_PLAIN_IN_BRACKETS = rf"{_IN_BRACKETS}(?:(?:\s+(?!#))?{_IN_BRACKETS})*"
_BREAK = r"[ \t]*\n\s*"
_ESCAPE = r"\\(\n[ \t]*|x\w\w|u\w{4}|U\w{8}|.)"
_ESCAPED = dict(zip('0abtnvfreN_LP \t"/\\', '\0\a\b\t\n\v\f\r\x1b\x85\xa0\u2028\u2029 \t"/\\'))


def load(text: str) -> Any:
    reader = _Reader(text.replace("\r\n", "\n"))
    value = reader.block(0)
    if reader.column >= 0:
        raise reader.refusal()
    return value


class _Reader:
    """Always stands at the start of a token, or at the end of the text."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._take("")

    @property
    def column(self) -> int:
        ended = self._at == len(self._text)
        return -1 if ended else self._at - self._text.rfind("\n", 0, self._at) - 1

    def refusal(self) -> ValueError:
        line = self._text.count("\n", 0, self._at) + 1
        return ValueError(f"line {line} is not YAML of a simple form")

    def _sees(self, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern, re.MULTILINE).match(self._text, self._at)

    def _take(self, pattern: str) -> re.Match[str] | None:
        if found := self._sees(pattern):
            self._at = found.end()
            space = self._sees(_SPACE)
            assert space
            self._at = space.end()
        return found

    def _expect(self, pattern: str) -> str:
        if found := self._take(pattern):
            return found[0]
        raise self.refusal()

    def block(self, least: int) -> Any:
        """The value that is indented by at least this much."""
        column = self.column
        if column < least:
            return None
        if self._sees(_ITEM):
            items = []
            while self.column == column and self._take(_ITEM):
                items.append(self.block(column + 1))
            return items
        if self._sees(_KEY):
            pairs = {}
            while self.column == column and not self._sees(_ITEM) and (key := self._take(_KEY)):
                # A list may stand level with its key.
                pairs[_scalar(key[1])] = self.block(column + (not self._sees(_ITEM)))
            return pairs
        if self._sees(r"[\[{\"']"):
            return self._flow()
        further = rf"[ \t]*\n(?:[ \t]*\n)* {{{least},}}"
        if lines := self._take(rf"[|>].*((?:{further}\S.*)*)"):
            return _unfolded(lines[1].strip())
        return _scalar(self._expect(rf"{_REST_OF_LINE}(?:{further}[^\s#]{_REST_OF_LINE})*"))

    def _flow(self) -> Any:
        opening = self._take(r"[\[{]")
        if not opening:
            return _scalar(self._expect(rf"{_QUOTED}|(?![\"']){_PLAIN_IN_BRACKETS}"))
        items: list[Any] = []
        closing = r"\]" if opening[0] == "[" else r"\}"
        while not self._take(closing):
            items.append(self._flow())
            if opening[0] == "{":
                self._expect(":")
                items[-1] = str(items[-1]), self._flow()
            self._expect(f",|(?={closing})")
        return items if opening[0] == "[" else dict(items)


def _scalar(text: str) -> str | None:
    if text.startswith(("*", "&", "!")) or text == "<<":
        raise ValueError("it uses an anchor, alias or tag")
    if text.startswith("'"):
        return _unfolded(text[1:-1]).replace("''", "'")
    if text.startswith('"'):
        return re.sub(f"{_ESCAPE}|{_BREAK}", _unescaped, text[1:-1])
    return None if text in ("null", "~") else _unfolded(text)


def _unfolded(text: str) -> str:
    """One line break is a space, and each further one is a line break."""
    return re.sub(_BREAK, lambda found: "\n" * (found[0].count("\n") - 1) or " ", text)


def _unescaped(found: re.Match[str]) -> str:
    escape = found[1]
    if escape is None:
        return _unfolded(found[0])
    if escape.startswith("\n"):
        return ""
    return _ESCAPED.get(escape) or chr(int(escape[1:], 16))
