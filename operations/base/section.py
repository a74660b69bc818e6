"""A section of the spec, and how sections become the changes that are sent to a host."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from hostundo.facts.transport import bundle
from hostundo.facts.transport.engine import Engine
from hostundo.facts.transport.payload import Payload
from hostundo.operations.base.budget import unlimited
from hostundo.undo.kinds import KINDS
from hostundo.undo.model import EXPECTED, Change, HostundoError, Kind, Report, Stage, State, explain


class BuiltInChange(Change):
    """A change that hostundo's own code has made. A plugin may make only its own kinds'."""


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
        if isinstance(mode := wanted.get("mode"), int):
            wanted["mode"] = f"{mode:04o}"
        return BuiltInChange("path", path, {"type": "file", **self.payload.add(source), **wanted})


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
PLUGIN_KINDS: dict[str, State] = {}  # as undo/runtime/plugins.py takes them
_HEADER = ("version", "name", "extends")


def section(
    name: str, shape: Any, *, whole_entries: bool = False
) -> Callable[[AnyExpand], AnyExpand]:
    """Make a function from a model to changes a section. Its docstring goes into the schema."""

    def register(expand: AnyExpand) -> AnyExpand:
        _require_free(
            "section", name, name in _HEADER, name in SECTIONS and SECTIONS[name].expand.__module__
        )
        SECTIONS[name] = Section(name, shape, expand, whole_entries)
        return expand

    return register


def register_kind(name: str, kind: type[Kind]) -> None:
    """Add a plugin's kind. The package that defines it is sent to hosts whose changes need it."""
    _require_free("kind", name, name in {*KINDS, "claim"}, PLUGIN_KINDS.get(name, {}).get("class"))
    if problem := _problem_with(kind):
        raise HostundoError(f"the kind {name!r} {problem}", code="plugin-broken")
    packages = [kind.__module__.partition(".")[0], *kind.libraries]
    for package in packages:
        bundle.library(package)  # one that cannot be sent fails now, and not for each host
    PLUGIN_KINDS[name] = {"class": f"{kind.__module__}:{kind.__name__}", "packages": packages}


def _problem_with(kind: Any) -> str | None:
    if not (isinstance(kind, type) and issubclass(kind, Kind)):
        return "is not a subclass of Kind"
    for pair in (("read", "read_all"), ("write", "write_all")):
        if all(getattr(kind, method) is getattr(Kind, method) for method in pair):
            return f"has no `{pair[0]}` method"
    for name, sort in (("stages", Stage), ("libraries", str)):
        values = getattr(kind, name)
        if not (isinstance(values, tuple | list) and all(isinstance(v, sort) for v in values)):
            return f"needs a tuple of {sort.__name__} as its `{name}`"
    return None


def _require_free(what: str, name: str, is_reserved: bool, owner: object) -> None:
    if is_reserved or owner:
        package = str(owner or "hostundo").partition(".")[0].partition(":")[0]
        raise HostundoError(f"{package} has a {what} named {name!r} already", code="plugin-clash")
    if not re.fullmatch(r"(?!x-)[a-z][a-z0-9_-]*", name):
        message = f"{name!r} is no name for a {what}: use small letters, digits, - and _"
        raise HostundoError(message, code="plugin-broken")


def expand(sections: Mapping[str, Any], engine: Engine) -> tuple[list[Change], Payload]:
    expansion = Expansion(engine)
    changes: list[Change] = []
    for name, given in sections.items():
        model = given.model(expansion.variables) if isinstance(given, PerHost) else given
        if model is not None:
            changes += _changes(SECTIONS[name], model, expansion)
    if used := PLUGIN_KINDS.keys() & {change.kind for change in changes}:
        expansion.payload.add_plugins({name: PLUGIN_KINDS[name] for name in sorted(used)})
    return changes, expansion.payload


def _changes(section: Section, model: Any, expansion: Expansion) -> Iterable[Change]:
    package = section.expand.__module__.partition(".")[0]
    if package == "hostundo":
        return section.expand(model, expansion)
    try:
        changes = list(section.expand(model, expansion))
        for change in changes:
            if not (isinstance(change, BuiltInChange) or change[0] in PLUGIN_KINDS):
                raise TypeError(f"{change[0]!r} is no plugin's kind; for ours, use built_in()")
        plain = json.loads(json.dumps(changes))
        return [Change(str(kind), str(name), dict(wanted)) for kind, name, wanted in plain]
    except EXPECTED:
        raise
    except Exception as error:
        message = f"the plugin {package} fails on the section {section.name}: {explain(error)}"
        raise HostundoError(message, code="plugin-broken", fix="tell its author") from None
