"""What a plugin's controller side imports, and the loading of the installed plugins."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.problems import validate
from hostundo.operations.base.section import (
    SECTIONS,
    BuiltInChange,
    Expansion,
    register_kind,
    section,
)
from hostundo.operations.base.values import Model
from hostundo.undo.model import Change, HostundoError, explain

__all__ = [
    "OWNER", "Change", "Commands", "Expansion", "Model", "add", "built_in", "host_operation",
    "register_kind", "section",
]  # fmt: skip

GROUP = "hostundo.plugins"


def built_in(sections: Mapping[str, Any], expansion: Expansion) -> list[Change]:
    """The changes of other sections, given as a spec has them: {"sysctl": {"vm.swappiness": 1}}."""
    models, problems = validate(sections)
    if problems:
        raise ValueError("; ".join(map(str, problems)))
    changes = (c for name in models for c in SECTIONS[name].expand(models[name], expansion))
    return [BuiltInChange(*change) for change in changes]


def load_plugins() -> None:
    """Only what reads a spec calls this, so no plugin here can stand in the way of a reset."""
    if error := _load_once():
        raise error


@cache
def _load_once() -> HostundoError | None:
    for entry_point in sorted(entry_points(group=GROUP), key=lambda found: found.name):
        known = set(SECTIONS)
        try:
            entry_point.load()
            for name in SECTIONS.keys() - known:
                SECTIONS[name].adapter.json_schema()  # so that a bad model fails here
        except (Exception, SystemExit) as error:
            name = entry_point.dist.name if entry_point.dist else entry_point.name
            clashes = getattr(error, "code", "") == "plugin-clash"
            mend = "rename that" if clashes else "mend it"
            return HostundoError(
                f"the plugin {name} cannot be loaded: {explain(error)}",
                code="plugin-clash" if clashes else "plugin-broken",
                fix=f"{mend}, or remove it with: pip uninstall {name}",
            )
    return None
