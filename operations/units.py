"""The `units` section."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, model_validator

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.values import AbsolutePath, Model, UnitName, optional
from hostundo.undo.model import Change
from hostundo.undo.runtime.boot_unit import NODE_UNITS
from hostundo.undo.system.systemd import UNIT_FOLDER

_MASK = "/dev/null"


class Unit(Model):
    content: str | None = optional("The unit file. A change restarts the unit.")
    masked: bool | None = optional("true also stops it; false removes a mask.")
    enabled: bool | None = optional("Whether it starts at boot.")
    running: bool | None = optional("Whether it runs now.")
    before_node: bool = optional("Order it before the kubelet and the runtimes.", default=False)
    restart_on: list[AbsolutePath] = optional(
        "Restart it, if it runs, when hostundo changes one of these paths.", default=[]
    )

    @model_validator(mode="after")
    def _mask_excludes_others(self) -> "Unit":
        for name in ("content", "enabled", "running", "before_node", "restart_on"):
            if self.masked and getattr(self, name):
                raise ValueError(f"a masked unit cannot have {name}; remove one of the two")
        return self


def _templates_do_not_run(units: dict[str, Unit]) -> dict[str, Unit]:
    for name, unit in units.items():
        if "@." in name and (unit.enabled, unit.running, unit.restart_on) != (None, None, []):
            example = name.replace("@.", "@one.")
            raise ValueError(f"{name} is a template: enable or run an instance, such as {example}")
    return units


def unit_changes(name: str, unit: Unit, expansion: Expansion) -> Iterator[Change]:
    path, restart_on = f"{UNIT_FOLDER}/{name}", list(unit.restart_on)
    wanted = unit.model_dump(include={"enabled", "running"}, exclude_none=True)
    if unit.masked:
        yield Change("path", path, {"type": "link", "link": _MASK})
        wanted["running"] = False
    elif unit.content is not None:
        yield expansion.file(path, unit.content)
        restart_on.append(path)
    elif unit.masked is False:
        yield Change("path", path, {"type": "absent", "only_link": _MASK})
    if unit.before_node:
        others = " ".join(other for other in NODE_UNITS if other != name)
        yield expansion.file(f"{path}.d/hostundo-before-node.conf", f"[Unit]\nBefore={others}\n")
    if restart_on:
        wanted["restart_on"] = restart_on
    if wanted and "@." not in name:
        yield Change("unit", name, wanted)


@section(
    "units",
    Annotated[dict[UnitName, Unit], AfterValidator(_templates_do_not_run)],
    whole_entries=True,
)
def expand(entries: Mapping[str, Unit], expansion: Expansion) -> Iterator[Change]:
    """systemd units, by full name. What is left out stays as it is."""
    for name, unit in entries.items():
        yield from unit_changes(name, unit, expansion)


@host_operation
def units(units: Mapping[str, Mapping[str, Any]], owner: str = OWNER) -> Commands:
    """Manage systemd units: `units(units={"docker.socket": {"masked": True}})`."""
    yield from add({"units": units}, owner)
