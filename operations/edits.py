"""The `edits` section."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, model_validator

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.problems import Place
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.values import (
    AMBIGUOUS,
    AbsolutePath,
    Model,
    NestedValueError,
    NonEmptyLine,
    is_ambiguous,
    optional,
)
from hostundo.undo.kinds.edit.json_text import canonical
from hostundo.undo.kinds.edit.parts import json_selector, line_selector, split_id
from hostundo.undo.model import Change


def _json(value: Any, at: Place = ()) -> Any:
    if is_ambiguous(value):
        message = AMBIGUOUS  # digits may be a password
        if value.isalpha():
            message = f'{value} is ambiguous: write "{value}" for text, or true or false'
        raise NestedValueError(message, at)
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _json(inner, (*at, key)) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_json(inner, (*at, position)) for position, inner in enumerate(value)]
    if not isinstance(value, str | int | float | None) or value in (math.inf, -math.inf):
        raise NestedValueError(f"JSON cannot hold this {type(value).__name__}", at)
    return value


def _not_a_part_id(path: str) -> str:
    if split_id(path)[1]:
        raise ValueError("hostundo names the parts of a file in this way; use `files` for it")
    return path


class Edit(Model):
    json_: dict[str, Annotated[Any, AfterValidator(lambda value: _json(value))]] | None = optional(
        "Keys to set. Objects are merged; lists are set whole.", alias="json"
    )
    lines: list[NonEmptyLine] | None = optional(
        "Lines to add at the end, unless the file has them."
    )

    @model_validator(mode="after")
    def _has_one_form(self) -> "Edit":
        if (self.json_ is None) == (self.lines is None):
            raise ValueError("give exactly one of json, lines")
        return self


def line_change(path: str, line: str, expansion: Expansion) -> Change:
    return _part_change(f"{path}#line:{line_selector(line)}", line, expansion)


def json_changes(
    path: str, values: Mapping[str, Any], expansion: Expansion, above: tuple[str, ...] = ()
) -> Iterator[Change]:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from json_changes(path, value, expansion, (*above, key))
        else:
            sort = "object" if isinstance(value, dict) else "json"
            name = f"{path}#{sort}:{json_selector((*above, key))}"
            yield _part_change(name, canonical(value), expansion)


def _part_change(name: str, text: str, expansion: Expansion) -> Change:
    return Change("edit", name, {"content": expansion.payload.add(text.encode())["content"]})


@section("edits", dict[Annotated[AbsolutePath, AfterValidator(_not_a_part_id)], Edit])
def expand(entries: Mapping[str, Edit], expansion: Expansion) -> Iterator[Change]:
    """Our part of files that others own. Every other byte of them stays as it is."""
    for path, edit in entries.items():
        yield from json_changes(path, edit.json_ or {}, expansion)
        yield from (line_change(path, line, expansion) for line in edit.lines or ())


@host_operation
def edits(paths: Mapping[str, Mapping[str, Any]], owner: str = OWNER) -> Commands:
    """Edit shared files: `edits(paths={"/etc/hosts": {"lines": ["192.0.2.5 registry"]}})`."""
    yield from add({"edits": paths}, owner)
