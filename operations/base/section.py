"""A section of the spec, and how sections become the changes that are sent to a host."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from hostundo.facts.transport.engine import Engine
from hostundo.facts.transport.payload import Payload
from hostundo.operations.base.budget import unlimited
from hostundo.undo.model.errors import HostundoError
from hostundo.undo.model.reports import Report
from hostundo.undo.model.resource import Change


@dataclass
class Expansion:
    """What a section may use while it expands for one host."""

    engine: Engine
    payload: Payload = field(default_factory=Payload)

    @cached_property
    def facts(self) -> Report:
        """One read-only call, made when something first needs it. See undo/actions/facts.py."""
        with unlimited():
            report = self.engine.call({"action": "facts"})
        if problem := report.get("error"):
            raise HostundoError(problem["message"], code=problem["code"], fix=problem["fix"])
        return report

    @cached_property
    def variables(self) -> Mapping[str, Any]:
        """What templates may use."""
        return {**self.engine.variables, "os_release": _OsRelease(self)}

    def file(self, path: str, content: str | bytes | Path, **wanted: Any) -> Change:
        source = content.encode() if isinstance(content, str) else content
        return Change("path", path, {"type": "file", **self.payload.add(source), **wanted})


class _OsRelease(Mapping[str, str]):
    """The host's /etc/os-release, which is asked for only if a template looks into it."""

    def __init__(self, expansion: Expansion) -> None:
        self._expansion = expansion

    def __getitem__(self, name: str) -> str:
        return str(self._expansion.facts["os_release"][name])

    def __iter__(self) -> Iterator[str]:
        yield from self._expansion.facts["os_release"]

    def __len__(self) -> int:
        return len(self._expansion.facts["os_release"])


class PerHost:
    """Stands in for a section's model until it is known which host that is for."""

    def model(self, variables: Mapping[str, Any]) -> Any:
        """None leaves the section out."""
        raise NotImplementedError


Expand = Callable[[Any, Expansion], Iterable[Change]]
AnyExpand = TypeVar("AnyExpand", bound=Expand)


@dataclass(frozen=True)
class Section:
    name: str
    shape: Any
    expand: Expand
    whole_entries: bool  # under `extends`, a later entry replaces an earlier one and is not merged

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.shape)


SECTIONS: dict[str, Section] = {}


def section(
    name: str, shape: Any, *, whole_entries: bool = False
) -> Callable[[AnyExpand], AnyExpand]:
    """Make a function from a model to changes a section. Its docstring goes into the schema."""

    def register(expand: AnyExpand) -> AnyExpand:
        SECTIONS[name] = Section(name, shape, expand, whole_entries)
        return expand

    return register


def expand(sections: Mapping[str, Any], engine: Engine) -> tuple[list[Change], Payload]:
    expansion = Expansion(engine)
    changes: list[Change] = []
    for name, given in sections.items():
        model = given.model(expansion.variables) if isinstance(given, PerHost) else given
        if model is not None:
            changes += SECTIONS[name].expand(model, expansion)
    return changes, expansion.payload
