"""The devices of one CDI kind, as runtimes will find them. The spec file itself is a path."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from hostundo.undo.kinds.cdi import specs
from hostundo.undo.model import Description, Key, Kind, Stage, State, Step
from hostundo.undo.model.protocols import Watches
from hostundo.undo.system.folders import follow_links


class Cdi(Kind, Watches):
    """Wanted: `devices`, by name. A state adds the host paths that are named but `missing`."""

    stages = (Stage.FINISH,)
    libraries = ("yaml",)

    def spec_file(self, name: str) -> str:
        return self.context.reader("path").identify(specs.our_file(name))

    def read(self, name: str) -> State:
        return _state(specs.read_text(self.spec_file(name)))

    def restore(self, step: Step, recorded: State) -> State:
        return step.found  # undoing the file undoes this

    def watches(self, wanted: State) -> list[str]:
        return [self.context.reader("path").identify(wanted["file"])]

    def resolve(self, step: Step, wanted: State) -> State:
        return {**step.found, "devices": wanted["devices"]}

    def write(self, step: Step) -> None:
        now = self.read(step.id)
        step.target.update(now if step.undo else {"missing": now["missing"]})

    def vanished_paths(self, step: Step) -> list[str]:
        """The host paths in the spec that existed when we wrote it, and no longer do."""
        never_there = (step.entry.last_written or step.found)["missing"]
        return [path for path in step.found["missing"] if path not in never_there]

    def review(self, steps: Sequence[Step]) -> None:
        for step in (step for step in steps if step.wanted is not None):
            with step.checking():
                for path, devices in self._other_specs(step):
                    self.check_conflict(step, path, devices)
            with step.checking():
                self.check_requirements(step)

    def check_conflict(self, step: Step, path: str, devices: Sequence[str]) -> None:
        if both := sorted(set(devices) & set(step.target["devices"])):
            self.block_conflict(step, path, both)

    def check_requirements(self, step: Step) -> None:
        for path in _state(self._planned_text(self.spec_file(step.id)))["missing"]:
            if Key("path", self.context.reader("path").identify(path)) not in self.context.steps:
                drifted = self.context.action == "check" and path in self.vanished_paths(step)
                (step.block if drifted else step.warn)(
                    f"it names {path}, and containers cannot start while that does not exist",
                    "cdi-path-missing",
                    "install what provides it, or correct the spec",
                )

    def _other_specs(self, step: Step) -> Iterator[tuple[str, list[str]]]:
        """The other spec files of this kind as they will be after the run, with their devices."""
        identify = self.context.reader("path").identify
        folders = [follow_links(folder) for folder in (specs.STATIC, specs.DYNAMIC)]
        planned = [
            key.id
            for key in self.context.steps
            if key.kind == "path" and key.id.endswith(specs.SUFFIXES)
            if os.path.dirname(key.id) in folders
        ]
        for path in dict.fromkeys([*map(identify, specs.spec_files()), *planned]):
            text = "" if path == self.spec_file(step.id) else self._planned_text(path)
            if not all(part in text for part in step.id.split("/")):
                continue
            try:
                other = specs.summarise(text)
            except ValueError as error:
                message = f"{path} mentions this kind, and its devices cannot be listed: {error}"
                step.block(message, "cdi-unreadable", "rewrite it as JSON, or remove it")
                continue
            if other.kind == step.id:
                yield path, other.devices

    def _planned_text(self, path: str) -> str:
        step = self.context.steps.get(Key("path", path))
        if step and step.differs and step.target["type"] == "absent":
            return ""
        if step and step.differs and self.context.contents.has(step.target.get("content", "-")):
            return specs.as_text(self.context.contents.read(step.target["content"]))
        return specs.read_text(path)

    def block_conflict(self, step: Step, path: str, devices: Sequence[str]) -> None:
        step.block(
            f"{path} already defines {', '.join(f'{step.id}={name}' for name in devices)}",
            "cdi-conflict",
            f"have it saved and removed, with `files: {{{path}: {{absent: true}}}}`",
        )

    def describe(self, step: Step) -> Description | None:
        if not step.differs:
            return None
        old, new = (", ".join(state["devices"]) or None for state in (step.found, step.target))
        return Description("update" if old else "create", [("devices", old, new)])


def _state(text: str) -> State:
    try:
        _, devices, paths = specs.summarise(text)
    except ValueError:
        devices, paths = [], []
    return {"devices": devices, "missing": [path for path in paths if not os.path.exists(path)]}
