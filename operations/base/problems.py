"""Validates sections, and says what is wrong in the spec's own words."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from hostundo.operations.base.discretion import redacted
from hostundo.operations.base.section import SECTIONS

Place = tuple[str | int, ...]

_EXPECTED = {
    "string_type": "text (put quotes round it)",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "list_type": "a list",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
}
_FOUND = {str: "text", bool: "true or false", int: "a number", float: "a number", list: "a list"}
UNKNOWN_KEY = "unknown key; use"
NUMBER_FOR_TEXT = f"expected {_EXPECTED['string_type']}, found a number"


class Problem(NamedTuple):
    place: Place
    message: str

    def __str__(self) -> str:
        where = "".join(f"[{p}]" if isinstance(p, int) else f" > {redacted(p)}" for p in self.place)
        return f"{where.removeprefix(' > ')}: {self.message}" if where else self.message


def validate(given: Mapping[str, Any]) -> tuple[dict[str, Any], list[Problem]]:
    """The models of the sections that are right, and every problem of the rest."""
    models: dict[str, Any] = {}
    problems: list[Problem] = []
    for name, value in given.items():
        try:
            models[name] = SECTIONS[name].adapter.validate_python(value)
        except ValidationError as error:
            problems += problems_of(error, SECTIONS[name].adapter, (name,))
        else:
            if isinstance(models[name], dict) and len(models[name]) < len(value):
                problems += _spelled_twice(name, value)
    return models, problems


def _spelled_twice(name: str, entries: Mapping[str, Any]) -> Iterator[Problem]:
    """Keys such as /etc/a and /etc/a/ become one, and the later would silently win."""
    spellings: dict[str, str] = {}
    for key, entry in entries.items():
        [normalised] = SECTIONS[name].adapter.validate_python({key: entry})
        if spellings.setdefault(normalised, key) != key:
            yield Problem((name, key), f"it is the same path as {spellings[normalised]}; keep one")


def problems_of(error: ValidationError, adapter: TypeAdapter[Any], at: Place) -> Iterator[Problem]:
    schema = adapter.json_schema()
    for details in error.errors():
        place = tuple(part for part in details["loc"] if part != "[key]")
        inside = getattr(details.get("ctx", {}).get("error"), "place", ())  # of NestedValueError
        yield Problem((*at, *place, *inside), _message(details, schema))


def unknown_key(key: str, known: Iterable[str]) -> str:
    known = sorted(known)
    if close := get_close_matches(key, known, n=1):
        return f"unknown key; did you mean {close[0]}?"
    return f"{UNKNOWN_KEY} {', '.join(known)}"


def _message(details: ErrorDetails, schema: dict[str, Any]) -> str:
    """Reword a pydantic error. The value may be a secret, so is never quoted."""
    kind = details["type"]
    if kind == "extra_forbidden":
        return unknown_key(str(details["loc"][-1]), _keys_at(schema, schema, details["loc"][:-1]))
    if kind == "missing":
        return "this key is required"
    if kind in _EXPECTED:
        value = details["input"]
        other = "nothing" if value is None else "a mapping"
        found = next((name for sort, name in _FOUND.items() if isinstance(value, sort)), other)
        return f"expected {_EXPECTED[kind]}, found {found}"
    return details["msg"].removeprefix("Value error, ").replace("Input should be", "expected")


def _keys_at(root: dict[str, Any], schema: Any, place: Place) -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    for alternative in schema.get("anyOf", ()):
        yield from _keys_at(root, alternative, place)
    if not place:
        yield from schema.get("properties", ())
        return
    named = schema.get("properties", {}).get(place[0])
    for inner in (named, schema.get("items"), schema.get("additionalProperties")):
        yield from _keys_at(root, inner, place[1:])
