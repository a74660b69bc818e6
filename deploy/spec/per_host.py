"""Sections of a spec whose strings differ by host. Each is validated once it is rendered."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from operator import getitem
from typing import Any

from hostundo.inventories.yaml_file import Document, map_strings
from hostundo.operations.base.discretion import redacted
from hostundo.operations.base.problems import NUMBER_FOR_TEXT, Place, Problem, validate
from hostundo.operations.base.section import PerHost
from hostundo.operations.base.templates import SpecTemplate, for_host, is_per_host
from hostundo.operations.base.values import Scalar
from hostundo.undo.model import HostundoError

_PUBLIC_SECTIONS = ("apt", "hooks", "modules", "network", "node", "packages", "swap", "sysctl")
_PUBLIC_KEYS = ("enabled", "group", "link", "masked", "mode", "owner", "running", "sha256")


class RenderedSection(PerHost):
    def __init__(self, spec: Document, name: str) -> None:
        self._spec, self._name = spec, name
        self._values: dict[Place, SpecTemplate] = {}
        self._keys: dict[Place, SpecTemplate] = {}
        self._templated: list[Place] = []
        self._find_templates(spec.value[name], (name,))

    @property
    def varies(self) -> bool:
        return bool(self._templated)

    def host_independent(self, problems: list[Problem]) -> Iterator[Problem]:
        """The problems of the section as written that no host's values could fix."""
        for problem in problems:
            at = problem.place
            if not any(at[: len(place)] == place for place in self._values):
                # A check of a whole mapping or list has seen the braces in it as text.
                around = any(place[: len(at)] == at for place in self._templated)
                if not around or problem.message.startswith("unknown key"):
                    yield problem

    def model(self, variables: Mapping[str, Any]) -> Any:
        as_text: set[Place] = set()
        while True:
            written_at: dict[Place, Place] = {}
            at = (self._name,)
            value = self._render(self._spec.value[self._name], at, at, variables, written_at)
            for place in as_text:
                value = _stringify_at(value, place[1:])
            if value is None:
                return None
            models, problems = validate({self._name: value})
            numbers = {p.place for p in problems if p.message == NUMBER_FOR_TEXT} - as_text
            if not numbers & written_at.keys():
                break
            as_text |= numbers & written_at.keys()
        lines = self._spec.lines
        moved = {now: lines[was] for now, was in written_at.items() if was in lines}
        document = replace(self._spec, lines=lines | moved, problems=[])
        from_data = [now for now, was in written_at.items() if was in self._values]
        for place, message in problems:
            from_host = any(place[: len(above)] == above for above in from_data)
            if from_host and isinstance(text := _value_at(value, place[1:]), str):
                message = message.replace(repr(text), "its value")  # perhaps a secret
            document.add_problem(place, f"{for_host(variables)}{message}")
        document.raise_problems()
        return models[self._name]

    def _find_templates(self, value: Any, place: Place) -> None:
        if isinstance(value, str):
            self._compile(value, place, self._values)
        elif isinstance(value, list):
            for position, inner in enumerate(value):
                self._find_templates(inner, (*place, position))
        elif isinstance(value, dict):
            for key, inner in value.items():
                self._compile(key, (*place, key), self._keys)
                # With `template`, the files section decides what becomes of the content.
                if not (place[0] == "files" and key == "content" and "template" in value):
                    self._find_templates(inner, (*place, key))

    def _compile(self, text: str, place: Place, into: dict[Place, SpecTemplate]) -> None:
        if not is_per_host(text):
            return
        self._templated.append(place)
        file, line = self._spec.line_of(place)
        try:
            # A block of text starts on the line after its key.
            start = line + (text.count("\n") > 1)
            secret = into is self._values and _may_be_secret(place)
            into[place] = SpecTemplate(text, file, start, secret=secret)
        except HostundoError as error:
            _, at, message = str(error).removeprefix(file).split(":", 2)
            message = message.strip() + (f"; {error.fix}" if error.fix else "")
            self._spec.add_problem(place, message, (file, int(at)))

    def _render(
        self,
        value: Any,
        was: Place,
        now: Place,
        variables: Mapping[str, Any],
        written_at: dict[Place, Place],
    ) -> Any:
        """`was` is the value's place as written, and `now` its place once keys are rendered."""
        if was != now or was in self._values:
            written_at[now] = was
        if was in self._values:
            rendered, file = self._values[was].value(variables), getattr(value, "file", "")
            return map_strings(rendered, lambda text: _tag_with_file(text, file))
        if isinstance(value, list):
            items: list[Any] = []
            for position, inner in enumerate(value):
                at = (*was, position)
                item = self._render(inner, at, (*now, len(items)), variables, written_at)
                items += [] if item is None and at in self._values else [item]
            return items
        if not isinstance(value, dict):
            return value
        entries: dict[str, Any] = {}
        for key, inner in value.items():
            at = (*was, key)
            name = self._keys[at].render(variables) if at in self._keys else key
            if name in entries:
                message = f"{for_host(variables)}two keys both come to {redacted(name)}; keep one"
                twice = replace(self._spec, problems=[])
                twice.add_problem(at, message)
                twice.raise_problems()
            entry = self._render(inner, at, (*now, name), variables, written_at)
            if entry is not None or at not in self._values:
                entries[name] = entry
        return entries


def _may_be_secret(place: Place) -> bool:
    return place[0] not in _PUBLIC_SECTIONS and not (len(place) == 3 and place[2] in _PUBLIC_KEYS)


def _value_at(value: Any, place: Place) -> Any:
    try:
        return reduce(getitem, place, value)
    except (LookupError, TypeError):  # a key that is required, and is not there
        return None


def _tag_with_file(text: str, file: str) -> Scalar:
    """A rendered `source` stays relative to the file that names it."""
    tagged = Scalar(text)
    tagged.file = file
    return tagged


def _stringify_at(value: Any, place: Place) -> Any:
    if not place:
        return str(value)
    value[place[0]] = _stringify_at(value[place[0]], place[1:])
    return value
