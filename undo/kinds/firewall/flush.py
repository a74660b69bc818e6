"""The flush: deletes every table once per boot, except our own and those under `keep`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from hostundo.undo.model import Context, Description, Key, Kind, State, Step
from hostundo.undo.model.protocols import ChangesAtBoot, Saves
from hostundo.undo.system import systemd
from hostundo.undo.system.systemd import FIREWALL_LOADERS

if TYPE_CHECKING:
    from hostundo.undo.kinds.firewall.model import Tables

_FIREWALLD = "firewalld.service"
_UNFLUSHED: State = {"flushed": False, "keep": []}


class Flush(Kind, Saves, ChangesAtBoot):
    """Wanted: `keep`. Tables are added to the original, as `saved`, just before they are deleted.

    Tables cannot show whether this boot has had its flush, since the node fills them again. So
    the log says that, and a run that has nothing to flush reads no table.
    """

    volatile = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._written: State | None = None
        self._to_delete: Tables = {}

    def read(self, name: str) -> State:
        entry = self.context.entries.get(Key("flush", name))
        state = self._written
        if state is None and entry and entry.boot == self.context.boot:
            state = entry.last_written if entry.is_finished else entry.before
        return {field: (state or _UNFLUSHED)[field] for field in _UNFLUSHED}

    def same(self, one: State, other: State) -> bool:
        return all(one[field] == other[field] for field in _UNFLUSHED)

    def resolve(self, step: Step, wanted: State) -> State:
        target = {"flushed": True, "keep": sorted(wanted.get("keep") or ())}
        if not (self.same(step.found, target) and step.entry.is_finished):
            from hostundo.undo.kinds.firewall import live, saved

            step.target = target
            chosen = live.read(lambda name: self._should_delete(step, name))
            self._to_delete = self._without_recreated(step, chosen)
            step.found["tables"] = saved.summary(self._to_delete)
        return target

    def original_after_reboot(self, name: str, original: State) -> State:
        return {**_UNFLUSHED, "had_rules": original.get("had_rules", False)}

    def _was_interrupted(self, step: Step) -> bool:
        """Whether a run in this boot saved tables, and may have been killed while deleting them."""
        return not step.entry.is_finished and "saved" in (step.entry.original or {})

    def _should_delete(self, step: Step, name: str) -> bool:
        from hostundo.undo.kinds.firewall import saved

        if _is_kept(name, step.target) or not saved.others(self.context)(name):
            return False
        if step.found["flushed"] and _is_kept(name, step.found):
            return True
        if self._was_interrupted(step):
            return name in (step.entry.original or {})["tables"]
        return not step.found["flushed"]

    def _without_recreated(self, step: Step, tables: Tables) -> Tables:
        """Leave out tables that were deleted before a kill and made anew: they are the node's."""
        if not self._was_interrupted(step):
            return tables
        from hostundo.undo.kinds.firewall import saved

        earlier = saved.load(self.context, (step.entry.original or {})["saved"])
        return {n: t for n, t in tables.items() if n not in earlier or t.descends_from(earlier[n])}

    def review(self, steps: Sequence[Step]) -> None:
        for step in (step for step in steps if step.due and not step.undo):
            from hostundo.undo.kinds.firewall import proof

            self._review_firewalld(step)
            self._warn_of_unflushed(step)
            self._review_loaders(step)
            with step.checking():
                proof.prove(self._to_delete)

    def _warn_of_unflushed(self, step: Step) -> None:
        from hostundo.undo.kinds.firewall import legacy, live

        for name, locked in live.nf_tables_names().items():
            if locked and self._should_delete(step, name):
                message = f"{name} stays: a running program has locked it to itself"
                step.warn(message, "table-locked", "stop that program, or list it under `keep`")
        for name, program in legacy.unsupported_tables().items():
            if self._should_delete(step, name):
                message = f"{name} stays, with any rules in it: the flush leaves {program} alone"
                fix = f"see them with {program}-save; list `{name.partition(' ')[2]}` under `keep`"
                step.warn(message, "table-unflushed", fix)

    def _review_loaders(self, step: Step) -> None:
        if any("ufw-before-input" in table.chains for table in self._to_delete.values()):
            message = "ufw's rules go too, and `ufw enable` would load them again"
            step.warn(message, "firewall-manager", "manage this host's rules without ufw")
        for name in FIREWALL_LOADERS:
            unit = self.context.steps.get(Key("unit", name))
            starts = unit and unit.target.get("running") and not unit.effect
            if unit and starts and (unit.triggered or not unit.found["running"]):
                message = f"this run also starts {name}, which would load its rules again"
                step.block(message, "firewall-manager", "leave that unit or the flush out")

    def _review_firewalld(self, step: Step) -> None:
        if not any(os.path.exists(f"{folder}/{_FIREWALLD}") for folder in systemd.CONFIGURATION):
            return
        now = systemd.show([_FIREWALLD], "ActiveState", "UnitFileState")[_FIREWALLD]
        unit = self.context.steps.get(Key("unit", _FIREWALLD))
        file = self.context.steps.get(Key("path", f"{systemd.UNIT_FOLDER}/{_FIREWALLD}"))
        will = {"running": systemd.is_running(now), "enabled": now["UnitFileState"] == "enabled"}
        will.update(unit.target if unit else {})
        masked = now["UnitFileState"] == "masked"
        masked = file.target.get("link") == os.devnull if file else masked
        if will["running"] or (will["enabled"] and not masked):
            step.block(
                f"firewalld {'is running' if will['running'] else 'starts at boot'},"
                " and would put its rules back",
                "firewall-manager",
                f"add `{_FIREWALLD}: {{masked: true}}` under `units`, or do without the flush",
            )

    def contents_of(self, state: State) -> Iterable[str | None]:
        return [state.get("saved")]

    def write(self, step: Step) -> None:
        from hostundo.undo.kinds.firewall import live, saved

        original = self.context.entries[step.key].original or {}
        tables = saved.load(self.context, original.get("saved"))
        back = {name: tables[name] for name in tables if _survives(name, step.target)}
        saved.restore_tables(step, back, {})
        if step.leftovers:
            return
        if step.target["flushed"]:
            if back:
                self._record(step, {name: tables[name] for name in tables if name not in back})
            self._flush(step)
        elif original.get("had_rules") and not _has_rules(tables) and not _has_rules(live.read()):
            step.fail(
                "the host had firewall rules, but none were loaded in this boot, so it is open",
                "load its firewall and reset again, or accept it with: hostundo reset --forget",
            )
        self._written = step.target

    def _flush(self, step: Step) -> None:
        from hostundo.undo.kinds.firewall import live, proof, saved

        def save_then_delete(now: Tables) -> live.Changes:
            to_delete = self._without_recreated(step, now)
            proof.prove(to_delete)
            original = self.context.entries[step.key].original or {}
            earlier = saved.load(self.context, original.get("saved"))
            self._record(step, saved.merged(earlier, {}, to_delete))
            return dict.fromkeys(to_delete)

        gone = live.update(lambda name: self._should_delete(step, name), save_then_delete)
        for name, table in live.read(gone.__contains__).items():
            if name in self._to_delete and table.digest == self._to_delete[name].digest:
                step.fail(f"{name} is back already", "stop the program that loads it")

    def _record(self, step: Step, tables: Tables) -> None:
        from hostundo.undo.kinds.firewall import saved

        had_rules = (self.context.entries[step.key].original or {}).get("had_rules")
        original = {
            **_UNFLUSHED,
            "tables": saved.summary(tables),
            "saved": saved.store(self.context, tables),
            "had_rules": had_rules or _has_rules(tables),
        }
        saved.amend(self.context, step, original=original)

    def describe(self, step: Step) -> Description | None:
        from hostundo.undo.kinds.firewall.saved import describe_summary

        earlier = (step.entry.original or {}).get("tables", {})
        back = {name: earlier[name] for name in earlier if _survives(name, step.target)}
        going = step.found.get("tables")
        description = Description(destructive=f"removes {describe_summary(going)}" if going else "")
        if back:
            description.fields.append(("brings back", None, describe_summary(back)))
        if step.target["flushed"] and step.found["keep"] != step.target["keep"]:
            old = ", ".join(step.found["keep"]) or None
            description.fields.append(("keep", old, ", ".join(step.target["keep"]) or None))
        if not (going or description.fields):
            description.fields.append(("flush at boot", None, step.target["flushed"]))
        return description


def _is_kept(name: str, state: State) -> bool:
    """Whether `keep` lists the table. One name covers both iptables back ends."""
    return name.removeprefix("legacy ") in state["keep"]


def _survives(name: str, state: State) -> bool:
    return not state["flushed"] or _is_kept(name, state)


def _has_rules(tables: Tables) -> bool:
    return any(table.rules or table.drops for table in tables.values())
