"""Loads a spec with all that it extends, and reports every problem at once."""

import os
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from hostundo.deploy.spec.built_in import PROFILES, profile_names
from hostundo.deploy.spec.per_host import RenderedSection
from hostundo.inventories.yaml_file import Document, read_yaml
from hostundo.operations.base.discretion import may_hold_a_secret
from hostundo.operations.base.problems import Place, problems_of, validate
from hostundo.operations.base.section import SECTIONS
from hostundo.operations.base.values import Model, Name, optional
from hostundo.operations.plugin import load_plugins

MOST_FILES = 100


class Header(Model):
    version: Literal[1] = optional("The version of the spec format.", default=1)
    name: Name = optional("An apply converges only what this name wants.", default="default")
    extends: list[str] = optional("Built-in profiles or relative paths. Later wins.", default=[])


@dataclass(frozen=True)
class Spec:
    name: str
    sections: dict[str, Any]


def load_spec(file: str) -> Spec:
    load_plugins()
    merged = Document(file, {})
    header = _read_into(merged, file, [], set())
    sections: dict[str, Any] = {}
    for name, value in merged.value.items():
        rendered = RenderedSection(merged, name)
        models, problems = validate({name: value})
        sections[name] = rendered if rendered.varies else models.get(name)
        for problem in rendered.host_independent(problems):
            merged.add_problem(*problem)
    merged.raise_problems()
    return Spec(header.name, sections)


def _read_into(merged: Document, file: str, chain: list[str], seen: set[str]) -> Header:
    document = read_yaml(file)
    seen.add(os.path.realpath(file))
    header = Header()
    if not isinstance(document.value, dict) or not document.value:
        # Taking an empty file for an empty spec would undo everything.
        document.add_problem((), "expected a spec: keys such as `version: 1` and `sysctl:`")
    else:
        header, chain = _header(document), [*chain, os.path.realpath(file)]
        for position, name in enumerate(header.extends):
            try:
                other = _find(name, file, chain, seen)
            except ValueError as error:
                document.add_problem(("extends", position), str(error))
                continue
            if os.path.realpath(other) not in seen:
                _read_into(merged, other, chain, seen)
        given = {name: value for name, value in document.value.items() if name in SECTIONS}
        _merge(merged, merged.value, document, given, ())
    merged.problems += document.problems
    merged.stray_keys.update(document.stray_keys)
    return header


def _header(document: Document) -> Header:
    document.check_keys(document.value, (), [*SECTIONS, *Header.model_fields])
    given = {key: value for key, value in document.value.items() if key in Header.model_fields}
    if isinstance(given.get("extends"), str):
        given["extends"] = [given["extends"]]
    if given.get("version") == "1":
        given["version"] = 1
    try:
        return Header.model_validate(given)
    except ValidationError as error:
        for problem in problems_of(error, TypeAdapter(Header), ()):
            document.add_problem(*problem)
        return Header()


def _find(name: str, beside: str, chain: list[str], seen: set[str]) -> str:
    profiles, path = profile_names(), os.path.join(os.path.dirname(beside), name)
    if name in profiles:
        path = str(PROFILES / f"{name}.yaml")
    if not os.path.isfile(path):
        shown = "it" if may_hold_a_secret(name) else path
        raise ValueError(f"{shown} is no file, nor one of the profiles {', '.join(profiles)}")
    if os.path.realpath(path) in chain:
        raise ValueError(f"{name} extends itself, through this file")
    if len(seen) >= MOST_FILES:
        raise ValueError(f"more than {MOST_FILES} files are extended")
    return path


def _merge(
    merged: Document, into: dict[str, Any], source: Document, given: dict[str, Any], at: Place
) -> None:
    """Later wins, null drops, and lists add up. A JSON list is one value, so it is replaced."""
    for key, value in given.items():
        place, earlier = (*at, key), into.get(key)
        whole = len(place) == 2 and SECTIONS[str(place[0])].whole_entries
        if value is None:
            if at and key not in into:  # more likely a slip than a wish
                nothing = "it has no value, and no extended spec has it for null to drop"
                source.add_problem(place, nothing)
            into.pop(key, None)
        elif isinstance(value, dict) and not whole:
            into[key] = dict(earlier) if isinstance(earlier, dict) else {}
            _copy_lines(merged, source, None, place, place)
            _merge(merged, into[key], source, value, place)
        elif (
            isinstance(value, list) and isinstance(earlier, list) and not whole and "json" not in at
        ):
            into[key] = list(earlier)
            for position, item in enumerate(value):
                if item not in earlier:
                    _copy_lines(merged, source, item, (*place, position), (*place, len(into[key])))
                    into[key].append(item)
        else:
            into[key] = value
            _copy_lines(merged, source, value, place, place)


def _copy_lines(merged: Document, source: Document, value: Any, old: Place, new: Place) -> None:
    if old not in source.lines:  # it came through an alias, so the line above it stands for it
        merged.lines.pop(new, None)
        return
    merged.lines[new] = source.lines[old]
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _copy_lines(merged, source, inner, (*old, key), (*new, key))
