"""All of the host's swap, as one resource."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from hostundo.undo.kinds.edit.parts import line_selector
from hostundo.undo.kinds.swap import areas, fstab
from hostundo.undo.model import Change, Context, Description, Key, Kind, Stage, State, Step
from hostundo.undo.model.protocols import ChangesAtBoot, Derives
from hostundo.undo.system import disk, enablement, systemd
from hostundo.undo.system.container import in_container
from hostundo.undo.system.programs import encode

ALL = "all"
# These call swapon themselves, and not through a swap unit.
_SERVICES = ("zramswap.service", "zram-config.service", "dphys-swapfile.service")


class Swap(Kind, Derives, ChangesAtBoot):
    """The one id is `all`. Wanted: no `areas`. A container has none: its kernel is not its own."""

    stages = (Stage.STOP, Stage.FINISH)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # The boot unit turns off what a script of the host's has turned on.
        self.volatile = not in_container()

    def read(self, name: str) -> State:
        found = {} if in_container() else areas.active()
        return {"areas": [{"path": p, **found[p], "uuid": areas.uuid_of(p)} for p in found]}

    def same(self, one: State, other: State) -> bool:
        return _priorities(one) == _priorities(other)

    def original_after_reboot(self, name: str, original: State) -> State | None:
        return original

    def restore(self, step: Step, recorded: State) -> State:
        back = [{**a, "path": areas.locate(a["path"], a)} for a in recorded["areas"]]
        ours = {*_priorities(step.entry.last_written or recorded), *(area["path"] for area in back)}
        return {"areas": [*back, *(a for a in step.found["areas"] if a["path"] not in ours)]}

    def derive(self, wanted: Mapping[str, State]) -> Iterable[Change]:
        return [*self._fstab_changes(), *(() if in_container() else self._unit_changes())]

    def _fstab_changes(self) -> Iterator[Change]:
        for line in _fstab_lines():
            content = self.context.contents.hold(encode(fstab.commented(line)))
            key = self._line_key(line)
            if self.context.action in ("apply", "check") or key in self.context.entries:
                yield Change(*key, {"content": content})

    def _line_key(self, line: str) -> Key:
        name = f"{fstab.PATH}#comment:{line_selector(line)}"
        return Key("edit", self.context.reader("edit").identify(name))

    def _unit_changes(self) -> Iterator[Change]:
        mask = f"{systemd.UNIT_FOLDER}/{areas.TARGET}"
        yield Change("path", mask, {"type": "link", "link": "/dev/null"})
        ours = [key.id for key, e in self.context.entries.items() if key.kind == "unit" and e.wants]
        enabled = enablement.scan().links if self.context.action in ("apply", "check") else {}
        for name in dict.fromkeys([*enabled, *ours]):
            if name.endswith(".swap") or name in _SERVICES:
                yield Change("unit", name, {"enabled": False, "running": False})

    def _lines_to_comment(self) -> list[str]:
        steps = ((line, self.context.steps.get(self._line_key(line))) for line in _fstab_lines())
        return [line for line, step in steps if step and step.differs and not step.undo]

    def review(self, steps: Sequence[Step]) -> None:
        for step in (step for step in steps if step.wanted is not None):
            if self._lines_to_comment():
                step.affected = True
            if step.differs:
                with step.checking():
                    areas.require_memory()
            if in_container() and not step.entry.wants and areas.active():
                message = "the swap of the container's host stays on"
                step.warn(message, "in-container", "turn it off there")

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        for step in () if in_container() else steps:
            with step.trying():
                if stage is Stage.STOP:
                    for path in areas.active().keys() - _priorities(step.target):
                        areas.turn_off(path)
                elif step.target["areas"]:
                    self._turn_on(step)

    def _turn_on(self, step: Step) -> None:
        units = areas.configured_units()
        for path, priority in _priorities(step.target).items():
            if areas.active().get(path) != {"priority": priority}:
                areas.turn_on(path, priority, units.get(os.path.realpath(path)))
            if path not in areas.active():
                step.notes.append(f"{path} is no longer a swap area, so it stays off")
        # A boot with our mask never started the target. Start it alone, so what was off stays off.
        alone = "--job-mode=ignore-dependencies"
        systemd.systemctl("start", alone, units=[areas.TARGET], check=False)
        step.target = self.read(ALL)  # a zram service that was started again picks its own device

    def describe(self, step: Step) -> Description | None:
        old, new = _priorities(step.found), _priorities(step.target)
        fields: list[tuple[str, object, object]] = []
        fields += [(path, "on", "off") for path in old if path not in new]
        fields += [(path, "off", "on") for path in new if path not in old]
        lines = self._lines_to_comment()
        diff = [side for line in lines for side in (f"-{line}", f"+{fstab.commented(line)}")]
        return Description(fields=fields, diff=diff) if step.differs or diff else None


def _priorities(state: State) -> dict[str, int | None]:
    return {area["path"]: area["priority"] for area in state["areas"]}


def _fstab_lines() -> list[str]:
    return fstab.swap_lines(disk.read_text(fstab.PATH))
