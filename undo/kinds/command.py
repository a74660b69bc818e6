"""A change that the user's own shell commands check, make and take back."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from hostundo.undo.model import Description, HostundoError, Key, Kind, Stage, State, Step
from hostundo.undo.model.phrases import how_it_ended, in_units
from hostundo.undo.model.protocols import Saves
from hostundo.undo.store import places
from hostundo.undo.system import disk
from hostundo.undo.system.programs import Finished, run

# The log says only that `do` may have run. A receipt, synced just before, says that it began.
RECEIPTS = f"{places.HOME}/commands"
OUTPUT_LIMIT = 16 << 20
_SCRIPTS = ("check", "do", "undo")


class Command(Kind, Saves):
    """Wanted: `check`, `do`, `undo`, `timeout`.

    A state has `ran`, the definition whose `do` we ran, and while it is wanted, whether it `holds`.
    """

    stages = (Stage.TEAR_DOWN, Stage.COMMANDS)

    def read(self, name: str) -> State:
        key = Key("command", name)
        known = key in self.context.entries
        state: State = {"ran": _receipt(name).get("ran") if known else None}
        step = self.context.steps.get(key)
        if step and step.wanted:
            state["holds"] = not _run(step.wanted, "check").status
        return state

    def same(self, one: State, other: State) -> bool:
        holds = {state["holds"] for state in (one, other) if "holds" in state}
        return len(holds) < 2 and _scripts(one["ran"]) == _scripts(other["ran"])

    def resolve(self, step: Step, wanted: State) -> State:
        already_held = step.found["holds"] and not step.found["ran"]
        return {"ran": None if already_held else wanted, "holds": True}

    def restore(self, step: Step, recorded: State) -> State:
        return {"ran": recorded["ran"]}

    def save(self, step: Step) -> None:
        if step.key not in self.context.entries:  # any receipt is from a command that was forgotten
            _discard_receipt(step.id)

    def contents_of(self, state: State) -> Iterable[str | None]:
        return ()

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        if stage is Stage.TEAR_DOWN:
            for step in sorted(steps, key=lambda step: -_receipt(step.id).get("order", 0)):
                with step.trying():
                    self._undo(step)
            return
        for step in steps:
            with step.trying():
                self._do(step)
            if step.leftovers and not step.undo:
                return  # later commands may rely on this one

    def _undo(self, step: Step) -> None:
        ran = _receipt(step.id).get("ran")
        if ran and _scripts(ran) != _scripts(step.target["ran"]):
            _run_or_raise(ran, "undo")
            _discard_receipt(step.id)

    def _do(self, step: Step) -> None:
        definition = step.target["ran"]
        if not definition:
            return
        # What this run has written so far may have made it unnecessary.
        if _run(definition, "check").status:
            _write_receipt(step.id, definition)
            _run_or_raise(definition, "do")
            if (after := _run(definition, "check")).status:
                message = f"`do` succeeded, but `check` still fails: {how_it_ended(*after)}"
                raise HostundoError(message)
        step.target = {**step.target, "ran": _receipt(step.id).get("ran")}

    def describe(self, step: Step) -> Description | None:
        if not step.differs:
            return None
        old, new = step.found["ran"], step.target["ran"]
        undone = [("undo", old)] if old and _scripts(old) != _scripts(new) else []
        scripts = [*undone, *([("do", new)] if new else [])]
        lines = [f" {name}: {line}" for name, ran in scripts for line in ran[name].splitlines()]
        return Description("update" if old and new else "create" if new else "delete", diff=lines)


def _scripts(definition: State | None) -> list[str] | None:
    return [definition[name] for name in _SCRIPTS] if definition else None


def _run(definition: State, script: str) -> Finished:
    seconds = definition["timeout"]
    try:
        command = ["/bin/sh", "-ec", "--", definition[script]]
        return run(command, timeout=seconds, check=False, limit=OUTPUT_LIMIT)
    except HostundoError as error:  # its message would quote the whole script
        if error.code == "timeout":
            message, fix = f"did not finish in {seconds} s", "raise its `timeout`"
        else:
            message, fix = f"printed more than {in_units(OUTPUT_LIMIT)}", "redirect its output"
        raise HostundoError(f"`{script}` {message}", code=error.code, fix=fix) from None


def _run_or_raise(definition: State, script: str) -> None:
    if (finished := _run(definition, script)).status:
        raise HostundoError(f"`{script}` failed: {how_it_ended(*finished)}")


def _receipt(name: str) -> State:
    receipt: State = json.loads(disk.read(f"{RECEIPTS}/{name}") or b"{}")
    return receipt


def _write_receipt(name: str, definition: State) -> None:
    os.makedirs(RECEIPTS, 0o700, exist_ok=True)
    others = (_receipt(other) for other in os.listdir(RECEIPTS) if not other.endswith("~"))
    order = _receipt(name).get("order") or 1 + max((one["order"] for one in others), default=0)
    disk.replace(f"{RECEIPTS}/{name}", json.dumps({"order": order, "ran": definition}).encode())
    disk.sync([RECEIPTS, places.HOME])


def _discard_receipt(name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(f"{RECEIPTS}/{name}")
        disk.sync([RECEIPTS])
