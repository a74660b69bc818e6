"""Reads a YAML file as people write them, remembering the line of every key.

Only true and false are booleans, and only plain decimals are numbers. So `no`, `0644`, `1.30` and
`1:30` stay the text that was typed, and the model that receives them decides what they mean.
"""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from hostundo.operations.base.discretion import HIDDEN
from hostundo.operations.base.problems import UNKNOWN_KEY, Place, Problem, unknown_key
from hostundo.operations.base.values import Scalar
from hostundo.undo.model import HostundoError, explain, in_units

SIZE_LIMIT = 16 << 20
DEPTH_LIMIT = 64
VALUE_LIMIT = 1_000_000  # with aliases expanded
TEXT_LIMIT = 256 << 20  # likewise
MAX_PROBLEMS = 100
_MAX_LINE_DEPTH = 12  # deeper keys use their parent's line, which saves memory

_KEYWORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")
_MISPLACED_NBSP = re.compile(r"^-?\xa0|:\xa0|\xa0$")
_QUOTE_IT = "if it is part of the value before it, quote or indent that value"
_IF_TEXT = "if it is text, quote it"
_NO_BREAK_SPACE = ("it has a no-break space", "type an ordinary space in its place")


@dataclass
class Document:
    file: str
    value: Any = None
    lines: dict[Place, tuple[str, int]] = field(default_factory=dict)
    problems: list[tuple[str, int, str]] = field(default_factory=list)
    # Keys that may be a piece of an unquoted value, and whether that is likely.
    stray_keys: dict[Place, bool] = field(default_factory=dict)

    def line_of(self, place: Place) -> tuple[str, int]:
        """The file and line of a place, or of the nearest place above it."""
        above = (place[:end] for end in range(len(place), 0, -1))
        return next((self.lines[p] for p in above if p in self.lines), (self.file, 1))

    def add_problem(self, place: Place, message: str, at: tuple[str, int] | None = None) -> None:
        file, line = at or self.line_of(place)
        self.problems.append((file, line, str(self._hide_stray_keys(place, message))))

    def check_keys(self, mapping: dict[str, Any], at: Place, known: Collection[str]) -> None:
        for key in mapping:
            if key not in known and not key.startswith("x-"):  # room for anchors
                self.add_problem((*at, key), unknown_key(key, known))

    def _hide_stray_keys(self, place: Place, message: str) -> Problem:
        for end, key in enumerate(place, 1):
            likely = self.stray_keys.get(place[:end])
            unknown = end == len(place) and message.startswith(UNKNOWN_KEY)
            if likely or (likely is not None and unknown):
                message = message.replace(repr(key), "it")
                return Problem((*place[: end - 1], HIDDEN), f"{message}; {_QUOTE_IT}")
        return Problem(place, message)

    def raise_problems(self) -> None:
        found = [f"{file}:{line}: {text}" for file, line, text in sorted(set(self.problems))]
        if found:
            heading = [f"{len(found)} problems"] if len(found) > 1 else []
            raise HostundoError("\n".join(heading + found[:MAX_PROBLEMS]), code="bad-input")


def map_strings(value: Any, convert: Callable[[str], str]) -> Any:
    """A copy of a value in which every string but the keys is converted."""
    if isinstance(value, dict):
        return {key: map_strings(inner, convert) for key, inner in value.items()}
    if isinstance(value, list):
        return [map_strings(inner, convert) for inner in value]
    return convert(value) if isinstance(value, str) else value


def read_yaml(file: str) -> Document:
    try:
        with open(file, "rb") as stream:
            data = stream.read(SIZE_LIMIT + 1)
    except OSError as error:
        raise HostundoError(explain(error), code="bad-input") from None
    if len(data) > SIZE_LIMIT:
        fix = "move long contents into files of their own, and name them with `source`"
        raise HostundoError(f"{file} is over {in_units(SIZE_LIMIT)}", code="too-large", fix=fix)
    try:
        return _Reader(Document(file), data).read()
    except yaml.MarkedYAMLError as error:
        line = (error.problem_mark.line if error.problem_mark else 0) + 1
        line, message, fix = _explain_syntax_error(data, line, str(error.problem))
        raise HostundoError(f"{file}:{line}: {message}", code="bad-input", fix=fix) from None
    except UnicodeDecodeError:  # from the %-escapes of a tag
        message = f"{file}: a value that starts with ! is no valid tag; {_IF_TEXT}"
        raise HostundoError(message, code="bad-input") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        message = f"{file}:{line}: this is not UTF-8 text ({error.reason})"
        raise HostundoError(message, code="bad-input", fix="save the file as UTF-8") from None


def _explain_syntax_error(data: bytes, line: int, problem: str) -> tuple[int, str, str]:
    """The line, message and fix. The parser may trip one line after invisible white space."""
    lines = data.decode(errors="replace").split("\n")
    for number in range(max(line - 1, 1), min(line, len(lines)) + 1):
        if number == line and re.match(r" *\t", lines[number - 1]):
            return number, "a tab is used to indent", "indent with spaces"
        if "\N{NO-BREAK SPACE}" in lines[number - 1]:
            return (number, *_NO_BREAK_SPACE)
        if lines[number - 1].startswith("```"):
            return number, "this is a Markdown fence", "delete it, and the one that matches it"
    return line, f"not valid YAML: {problem}", "check its indentation, and quote odd text"


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _is_unquoted(event: Any) -> bool:
    return isinstance(event, yaml.ScalarEvent) and bool(event.value) and not event.style


class _Reader:
    def __init__(self, document: Document, data: bytes) -> None:
        self.document = document
        self.events: Iterator[Any] = yaml.parse(data, yaml.CSafeLoader)
        self.tokens: Iterator[Any] = yaml.scan(data, yaml.CSafeLoader)  # seldom needed
        self.token: Any = None
        self.anchors: dict[str, tuple[Any, int, int, int]] = {}  # value, values, text, height
        self.values = self.text = self.deepest = 0

    def read(self) -> Document:
        documents = 0
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                start = next(self.events)
                value = self._value(start, ())
                documents += value is not None
                if documents > 1:
                    raise self._error(start, "a second YAML document; give each its own file")
                self.document.value = self.document.value if value is None else value
        return self.document

    def _error(self, event: Any, message: str, code: str = "bad-input") -> HostundoError:
        return HostundoError(f"{self.document.file}:{_line(event)}: {message}", code=code)

    def _note_line(self, event: Any, place: Place) -> None:
        if len(place) <= _MAX_LINE_DEPTH:
            self.document.lines[place] = self.document.file, _line(event)

    def _check_spaces(self, event: Any) -> None:
        """Refuse a no-break space that would silently turn a key or a list into text."""
        if "\xa0" in event.value and not event.style and _MISPLACED_NBSP.search(event.value):
            raise self._error(event, "; ".join(_NO_BREAK_SPACE))

    def _count(self, event: Any, values: int, text: int, depth: int) -> None:
        self.values, self.text = self.values + values, self.text + text
        self.deepest = max(self.deepest, depth)
        if depth > DEPTH_LIMIT:
            raise self._error(event, f"nested more than {DEPTH_LIMIT} deep", "too-large")
        if self.values > VALUE_LIMIT or self.text > TEXT_LIMIT:
            limits = f"{VALUE_LIMIT:,} values or {in_units(TEXT_LIMIT)}"
            raise self._error(event, f"with its aliases it is over {limits}", "too-large")

    def _value(self, event: Any, place: Place) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                message = f"a value that starts with * names no earlier anchor; {_IF_TEXT}"
                raise self._error(event, message)
            value, values, text, height = self.anchors[event.anchor]
            self._count(event, values, text, len(place) + height)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            message = f"a value that starts with ! has a tag that is not known; {_IF_TEXT}"
            raise self._error(event, message)
        values, text, deepest, self.deepest = self.values, self.text, self.deepest, 0
        scalar = isinstance(event, yaml.ScalarEvent)
        self._count(event, 1, len(event.value) if scalar else 0, len(place))
        if scalar:
            value = self._scalar(event)
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(place, in_braces=bool(event.flow_style))
        else:
            value = self._list(place)
        if event.anchor:
            sizes = self.values - values, self.text - text, self.deepest - len(place)
            self.anchors[event.anchor] = (value, *sizes)
        self.deepest = max(self.deepest, deepest)
        return value

    def _scalar(self, event: Any) -> Any:
        self._check_spaces(event)
        text, plain = event.value, not event.style and not event.tag
        if plain and len(text) < 6 and text.lower() in _KEYWORDS:
            return _KEYWORDS[text.lower()]
        if plain and _INTEGER.fullmatch(text):
            return int(text)
        if plain and _DECIMAL.fullmatch(text) and str(float(text)) == text:
            return float(text)
        scalar = Scalar(text)
        scalar.file, scalar.plain = self.document.file, plain
        return scalar

    def _list(self, place: Place) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            self._note_line(event, at := (*place, len(items)))
            items.append(self._value(event, at))
        return items

    def _has_colon(self, key: Any) -> bool:
        """The parser gives the same events for {a} as for {a: }."""
        while not self.token or self.token.start_mark.index < key.end_mark.index:
            self.token = next(self.tokens)
        return isinstance(self.token, yaml.ValueToken)

    def _check_for_split(self, key: Any, value: Any, before: Any, at: Place) -> None:
        """Between braces a comma ends an unquoted value, and the rest of it is read as keys."""
        after_text = _is_unquoted(before)
        if value.start_mark.index == value.end_mark.index and not self._has_colon(key):
            if after_text:
                message = "a comma ends an unquoted value here, and what follows it is no key"
                raise self._error(key, f"{message}; put quotes round the value, or add a colon")
            self.document.stray_keys[at] = True
        elif isinstance(before, yaml.ScalarEvent) and not key.style:
            no_space = key.start_mark.index == before.end_mark.index + 1  # type: ignore[union-attr]
            if no_space or after_text:
                self.document.stray_keys[at] = no_space or self.document.stray_keys.get(at, False)

    def _mapping(self, place: Place, *, in_braces: bool) -> dict[str, Any]:
        before = None
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        lines: dict[str, int] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be text; quote a value that starts with {")
            self._check_spaces(event)
            key = event.value
            self._note_line(event, at := (*place, key))
            start = next(self.events)
            if in_braces:
                self._check_for_split(event, start, before, at)
            elif getattr(before, "style", "") in ("|", ">"):  # it may be a line of that text
                self.document.stray_keys.setdefault(at, False)
            value, before = self._value(start, at), start
            if key == "<<" and not event.style:
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise self._error(event, "<< takes a mapping, or a list of them")
                    merged.update({name: other[name] for name in other if name not in merged})
                continue
            if key in own:
                twice = f"duplicate key, also on line {lines[key]}; keep one"
                self.document.add_problem(at, twice)
            own[key], lines[key] = value, _line(event)
        return {**merged, **own} if merged else own
