"""A kernel module, loaded now and at boot."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from hostundo.undo.kinds.derived import derived_file
from hostundo.undo.kinds.module import catalogue
from hostundo.undo.model import Change, Key, Kind, Stage, State, Step
from hostundo.undo.model.errors import EXPECTED, HostundoError, explain
from hostundo.undo.model.protocols import ChangesAtBoot, Derives
from hostundo.undo.system.programs import run


class Module(Kind, Derives, ChangesAtBoot):
    """Wanted: `loaded`. A built-in module is always loaded."""

    stages = (Stage.MODULES, Stage.FINISH)

    def identify(self, name: str) -> str:
        return catalogue.canonical(name)

    def read(self, name: str) -> State:
        return {"loaded": catalogue.is_loaded(name)}

    def original_after_reboot(self, name: str, original: State) -> State | None:
        return {"loaded": True} if name in catalogue.listed_for_boot() else original

    def derive(self, wanted: Mapping[str, State]) -> Iterable[Change]:
        text = "".join(f"{line}\n" for line in ["# Loaded by hostundo.", *sorted(wanted)])
        return [derived_file(self.context, catalogue.OUR_FILE, text)]

    def effects(self, step: Step) -> Iterable[Key]:
        if step.undo:
            return ()
        return [key for key in would_load(step.id) if key != step.key]

    def review(self, steps: Sequence[Step]) -> None:
        for step in (step for step in steps if step.differs and step.wanted is not None):
            try:
                names = catalogue.pulled_in_by(step.id)
            except HostundoError as error:
                may_come = error.code in ("unknown-module", "missing-program")
                step.block(str(error), error.code, error.fix, Stage.PACKAGES if may_come else None)
            else:
                if step.id not in names:
                    step.block("it is an alias", "module-alias", f"use the name {names[-1]}")

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        if stage is Stage.MODULES:
            super().write_all(stage, [step for step in steps if step.target["loaded"]])
        else:
            self._unload([step for step in steps if not step.target["loaded"]])

    def write(self, step: Step) -> None:
        if not catalogue.is_loaded(step.id):
            run(["modprobe", "--", step.id], timeout=120)

    def _unload(self, steps: Sequence[Step]) -> None:
        """Unload only these modules, newest first, so that each goes before its dependencies."""
        from hostundo.undo.kinds.module.users import Users

        by_name, users = {step.id: step for step in steps}, Users()
        loaded = catalogue.removable()
        for step in (by_name[name] for name in loaded if name in by_name):
            try:
                if user := users.of(step.id):
                    step.leave(f"{user} uses it, so it stays loaded until the next boot")
                else:
                    run(["rmmod", "--", step.id], timeout=120)
            except EXPECTED as error:
                step.leave(f"it stays loaded until the next boot: {explain(error)}")
        for step in (step for step in steps if step.id not in loaded and step.found["loaded"]):
            step.leave("")  # the running kernel has it built in


def would_load(name: str) -> list[Key]:
    """The modules that asking the kernel for this name would add."""
    with suppress(HostundoError):
        names = catalogue.pulled_in_by(name)
        return [Key("module", other) for other in names if not catalogue.is_loaded(other)]
    return []
