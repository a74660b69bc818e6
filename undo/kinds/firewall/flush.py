"""The flush: every table goes, once in each boot, but for our own and those to keep."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from hostundo.undo.model.context import Context
from hostundo.undo.model.kind import Description, Kind
from hostundo.undo.model.protocols import ChangesAtBoot, Saves
from hostundo.undo.model.resource import Key, State, Step
from hostundo.undo.system import systemd
from hostundo.undo.system.systemd import FIREWALL_LOADERS

if TYPE_CHECKING:
    from hostundo.undo.kinds.firewall.model import Tables

_MANAGER = "firewalld.service"
_UNFLUSHED: State = {"flushed": False, "keep": []}


class Flush(Kind, Saves, ChangesAtBoot):
    """Wanted: `keep`. The original gains `saved`, the tables that went, as they go.

    Tables cannot show whether this boot has had its flush, since the node fills them again. So
    the log says that, and a run that has nothing to flush reads no table.
    """

    volatile = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._written: State | None = None
        self._doomed: Tables = {}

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
            self._doomed = self._still_due(step, live.read(lambda n: self._takes(step, n)))
            step.found["tables"] = saved.summary(self._doomed)
        return target

    def original_after_reboot(self, name: str, original: State) -> State:
        return {**_UNFLUSHED, "had_rules": original.get("had_rules", False)}

    def _cut_short(self, step: Step) -> bool:
        """Whether a run in this boot saved tables, and may have been killed as they went."""
        return not step.entry.is_finished and "saved" in (step.entry.original or {})

    def _takes(self, step: Step, name: str) -> bool:
        from hostundo.undo.kinds.firewall import saved

        if _kept(name, step.target) or not saved.others(self.context)(name):
            return False
        if step.found["flushed"] and _kept(name, step.found):
            return True
        if self._cut_short(step):
            return name in (step.entry.original or {})["tables"]
        return not step.found["flushed"]

    def _still_due(self, step: Step, tables: Tables) -> Tables:
        """After a kill, a table that has gone and been made anew is the node's, and stays."""
        if not self._cut_short(step):
            return tables
        from hostundo.undo.kinds.firewall import saved

        earlier = saved.load(self.context, (step.entry.original or {})["saved"])
        return {n: t for n, t in tables.items() if n not in earlier or t.descends_from(earlier[n])}

    def review(self, steps: Sequence[Step]) -> None:
        for step in (step for step in steps if step.due and not step.undo):
            from hostundo.undo.kinds.firewall import proof

            self._review_manager(step)
            self._review_staying(step)
            self._review_loaders(step)
            with step.checking():
                proof.prove(self._doomed)

    def _review_staying(self, step: Step) -> None:
        from hostundo.undo.kinds.firewall import legacy, live

        for name, locked in live.nf_tables_names().items():
            if locked and self._takes(step, name):
                message = f"{name} stays: a running program has locked it to itself"
                step.warn(message, "table-locked", "stop that program, or list it under `keep`")
        for name, program in legacy.beyond_reach().items():
            if self._takes(step, name):
                message = f"{name} stays, with any rules in it: the flush leaves {program} alone"
                fix = f"see them with {program}-save; list `{name.partition(' ')[2]}` under `keep`"
                step.warn(message, "table-unflushed", fix)

    def _review_loaders(self, step: Step) -> None:
        if any("ufw-before-input" in table.chains for table in self._doomed.values()):
            message = "ufw's rules go too, and `ufw enable` would load them again"
            step.warn(message, "firewall-manager", "manage this host's rules without ufw")
        for name in FIREWALL_LOADERS:
            unit = self.context.steps.get(Key("unit", name))
            starts = unit and unit.target.get("running") and not unit.effect
            if unit and starts and (unit.triggered or not unit.found["running"]):
                message = f"this run also starts {name}, which would load its rules again"
                step.block(message, "firewall-manager", "leave that unit or the flush out")

    def _review_manager(self, step: Step) -> None:
        if not any(os.path.exists(f"{folder}/{_MANAGER}") for folder in systemd.CONFIGURATION):
            return
        now = systemd.show([_MANAGER], "ActiveState", "UnitFileState")[_MANAGER]
        unit = self.context.steps.get(Key("unit", _MANAGER))
        file = self.context.steps.get(Key("path", f"{systemd.UNIT_FOLDER}/{_MANAGER}"))
        will = {"running": systemd.is_running(now), "enabled": now["UnitFileState"] == "enabled"}
        will.update(unit.target if unit else {})
        masked = now["UnitFileState"] == "masked"
        masked = file.target.get("link") == os.devnull if file else masked
        if will["running"] or (will["enabled"] and not masked):
            step.block(
                f"firewalld {'is running' if will['running'] else 'starts at boot'},"
                " and would put its rules back",
                "firewall-manager",
                f"add `{_MANAGER}: {{masked: true}}` under `units`, or do without the flush",
            )

    def save(self, step: Step) -> None:
        """The write saves the tables as it deletes them, so that it misses none."""

    def contents_of(self, state: State) -> Iterable[str | None]:
        return [state.get("saved")]

    def write(self, step: Step) -> None:
        from hostundo.undo.kinds.firewall import live, saved

        original = self.context.entries[step.key].original or {}
        tables = saved.load(self.context, original.get("saved"))
        back = {n: tables[n] for n in tables if not step.target["flushed"] or _kept(n, step.target)}
        saved.bring_back(step, back, {})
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
            doomed = self._still_due(step, now)
            proof.prove(doomed)
            original = self.context.entries[step.key].original or {}
            earlier = saved.load(self.context, original.get("saved"))
            self._record(step, saved.merged(earlier, {}, doomed))
            return dict.fromkeys(doomed)

        gone = live.update(lambda name: self._takes(step, name), save_then_delete)
        for name, table in live.read(gone.__contains__).items():
            if name in self._doomed and table.digest == self._doomed[name].digest:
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
        from hostundo.undo.kinds.firewall.saved import losses

        earlier = (step.entry.original or {}).get("tables", {})
        back = {
            n: earlier[n] for n in earlier if not step.target["flushed"] or _kept(n, step.target)
        }
        going = step.found.get("tables")
        description = Description(destructive=f"removes {losses(going)}" if going else "")
        if back:
            description.fields.append(("brings back", None, losses(back)))
        if step.target["flushed"] and step.found["keep"] != step.target["keep"]:
            old = ", ".join(step.found["keep"]) or None
            description.fields.append(("keep", old, ", ".join(step.target["keep"]) or None))
        if not (going or description.fields):
            description.fields.append(("flush at boot", None, step.target["flushed"]))
        return description


def _kept(name: str, state: State) -> bool:
    """One name keeps a table on both iptables back ends."""
    return name.removeprefix("legacy ") in state["keep"]


def _has_rules(tables: Tables) -> bool:
    return any(table.rules or table.drops for table in tables.values())
