"""Patterns for what a node's programs make under a claimed path. A wipe deletes only that."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from hostundo.undo.model import State
from hostundo.undo.node.claims import Claim
from hostundo.undo.system.programs import decode

STATE, DATABASES, CREDENTIALS = GROUPS = ("state", "databases", "credentials")
WHOLE = "."  # the pattern for the claimed path itself, with all inside

# A claim has a field for each pattern, so that the lists of two names add up and never conflict.
FIELD = "makes"
Lists = Mapping[str, Iterable[str]]  # patterns by group


def as_fields(lists: Lists | None) -> State:
    """The wanted fields that carry these lists. With no lists, all of the path is the node's."""
    if lists is None:
        return {f"{FIELD} everything": True}
    patterns = (f"{FIELD} {group} {pattern}" for group in lists for pattern in lists[group])
    return dict.fromkeys([f"{FIELD} only", *patterns], True)


@cache
def built_in() -> dict[str, dict[str, list[str]]]:
    """The lists of the built-in profiles, by path."""
    file = os.path.join(os.path.dirname(__file__), "products.txt")
    lists: dict[str, dict[str, list[str]]] = {}
    for line in decode(__loader__.get_data(file)).splitlines():  # type: ignore[name-defined]
        if not line.startswith("#"):
            path, group, *patterns = line.split()
            lists.setdefault(path, {})[group] = patterns
    return lists


def _fields_of(claim: Claim) -> list[str]:
    wants = (claim.step.wants or claim.step.entry.wants).values()
    fields = [field for wanted in wants for field in wanted if field.startswith(f"{FIELD} ")]
    # hostundo 0.1.0 logged no lists, so its claims go by the profiles.
    return fields or list(as_fields(built_in().get(claim.name)))


class Products:
    """The lists of all the claims that lead to one folder. Any list there limits the wipe."""

    def __init__(self, root: str, claims: Iterable[Claim]) -> None:
        self.root = root
        fields = {field for claim in claims for field in _fields_of(claim)}
        self.patterns: dict[str, list[str]] = {group: [] for group in GROUPS}
        for field in sorted(fields):
            _, group, *pattern = field.split(" ", 2)
            self.patterns.get(group, []).extend(pattern)
        if fields and f"{FIELD} only" not in fields:
            self.patterns[STATE].append(WHOLE)
        made = [pattern for group in GROUPS for pattern in self.patterns[group]]
        secret = [*self.patterns[DATABASES], *self.patterns[CREDENTIALS]]
        self.is_everything = WHOLE in made
        self.includes = self._matcher(made, inside=True)
        self.is_secret = self._matcher(secret, inside=True)
        self.is_credential = self._matcher(self.patterns[CREDENTIALS], inside=True)
        self.leads_to_any = self._matcher([WHOLE, *_folders_above(made)], inside=False)
        self.leads_to_secret = self._matcher([WHOLE, *_folders_above(secret)], inside=False)

    def _matcher(self, patterns: list[str], *, inside: bool) -> Callable[[str], object]:
        choices = "|".join(map(_translate, dict.fromkeys(patterns))) if patterns else "(?!)"
        ending = r"(?:/|\Z)" if inside else r"\Z"
        return re.compile(f"{re.escape(self.root)}(?:{choices}){ending}").match


def require_valid(pattern: str) -> str:
    try:
        re.compile(_translate(pattern))
    except re.error as error:
        raise ValueError(f"{pattern!r} is no pattern: {error.msg}") from None
    return pattern


def _folders_above(patterns: Iterable[str]) -> Iterator[str]:
    for pattern in patterns:
        while pattern := pattern.rpartition("/")[0]:
            yield pattern


def _translate(pattern: str) -> str:
    """A shell pattern as a regular expression. No wildcard matches a slash."""
    if pattern == WHOLE:
        return ""
    wildcards = {"*": "[^/]*", "?": "[^/]"}
    parts = re.findall(r"\[[\w-]+\]|.", pattern)
    return "/" + "".join(p if len(p) > 1 else wildcards.get(p) or re.escape(p) for p in parts)
