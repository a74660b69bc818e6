"""Whether a systemd unit is running and enabled. Its file, and its mask, are paths."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from hostundo.undo.kinds.unit.graph import UnitGraph, is_concrete
from hostundo.undo.model import Context, Description, Key, Kind, Stage, State, Step
from hostundo.undo.model.protocols import Rescues, Saves, Watches
from hostundo.undo.store import rescue
from hostundo.undo.system import disk, enablement, systemd
from hostundo.undo.system.folders import follow_links
from hostundo.undo.system.programs import decode
from hostundo.undo.system.systemd import FIREWALL_LOADERS, Properties, is_running, systemctl


class Unit(Kind, Saves, Rescues, Watches):
    """Wanted: `running`, `enabled`, `restart_on`. A state adds the `links` that enable it."""

    stages = (Stage.STOP, Stage.FILES, Stage.RELOAD, Stage.START)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._graph = UnitGraph()
        self._firewall_risks: dict[Step, str] = {}  # what a firewall service's job may remove
        self._had_job: set[Step] = set()

    def read_all(self, names: Sequence[str]) -> Mapping[str, State | Exception]:
        links, empty_folders = enablement.scan()
        return {
            name: {
                "running": is_running(properties),
                "enabled": name in links,
                "links": links.get(name, {}),
                "empty_folders": empty_folders,
            }
            for name, properties in self._graph.show(names).items()
        }

    def same(self, one: State, other: State) -> bool:
        fields = {"running", "enabled", "links"} & one.keys() & other.keys()
        return all(one[field] == other[field] for field in fields)

    def resolve(self, step: Step, wanted: State) -> State:
        target = dict(step.found)
        target.update({f: wanted[f] for f in ("running", "enabled") if wanted.get(f) is not None})
        if not target["enabled"]:
            target["links"] = {}
        elif not step.found["enabled"]:
            del target["links"]  # systemctl works them out
        return target

    def restore(self, step: Step, recorded: State) -> State:
        gone = self._graph.seen[step.id]["LoadState"] == "not-found" and not self._provided(step.id)
        if gone and recorded["running"]:
            step.notes.append("it no longer exists, so it cannot be started")
            recorded = {**recorded, **step.found}
        # Restore its tables even if someone has since started or stopped it for us.
        step.affected |= recorded.get("firewall", {}).get("boot") == self.context.boot
        return recorded

    def watches(self, wanted: State) -> list[str]:
        paths, path_kind = wanted.get("restart_on") or (), self.context.reader("path")
        return sorted({form for p in paths for form in (path_kind.identify(p), follow_links(p))})

    def effects(self, step: Step) -> Iterable[Key]:
        names: list[str] = []
        if step.found["running"] and not step.target["running"]:
            names += self._graph.stopped_with(step.id)
        elif step.target["running"] and not step.found["running"]:
            names += self._graph.started_with(step.id)
            names += [*self._graph.must_pause_for(step.id), *self._conflicting(step.id)]
        if step.target["enabled"] and not step.found["enabled"] and not step.undo:
            names += re.findall(r"\S+", " ".join(self._settings(step.id, "Also")))
        return [Key("unit", name) for name in names if is_concrete(name)]

    def _conflicting(self, name: str) -> list[str]:
        declared = " ".join(self._settings(name, "Conflicts")).split()  # in a file yet to come
        return self._graph.conflicting_with([name, *self._graph.started_with(name)], declared)

    def _text(self, name: str) -> str:
        """The unit's file as it will be. It is empty where that cannot be known yet."""
        file = self.context.steps.get(Key("path", f"{systemd.UNIT_FOLDER}/{name}"))
        if file and file.differs and (planned := file.target):
            known = self.context.contents.has(planned.get("content", "-"))
            return decode(self.context.contents.read(planned["content"])) if known else ""
        properties = self._graph.seen[name]
        loaded = properties["LoadState"] == "loaded" and properties["FragmentPath"]
        return disk.read_text(loaded) if loaded else ""

    def _settings(self, name: str, pattern: str) -> list[str]:
        return re.findall(rf"(?m)^\s*(?:{pattern})\s*=(.*)", self._text(name))

    def review(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.wanted is not None and _has_job(step) and _runs_firewall(step):
                from hostundo.undo.kinds.firewall import services

                self._firewall_risks[step] = services.review(self.context, step)
            if step.wanted is None or not step.differs:
                continue
            properties = self._graph.seen[step.id]
            starting = step.target["running"] and not step.found["running"]
            enabling = step.target["enabled"] and not step.found["enabled"]
            if properties["Id"] != step.id and step.found["enabled"] != step.target["enabled"]:
                step.block("it is an alias", "unit-alias", f"use the name {properties['Id']}")
            if not (starting or enabling) or self._provided(step.id):
                continue
            if properties["LoadState"] == "not-found":
                fix = "give it `content`, or list its package under `packages`"
                step.block("there is no such unit", "unknown-unit", fix, Stage.PACKAGES)
            elif properties["LoadState"] == "masked":
                step.block("it is masked", "unit-masked", "add `masked: false`")
            elif enabling and not self._settings(step.id, "(?:Wanted|Required|Upheld)By|Alias"):
                fix = "drop `enabled`, or give it an [Install] section with WantedBy="
                step.block("it has nothing to enable it by", "unit-static", fix)

    def _provided(self, name: str) -> bool:
        """Whether this run writes the unit's file or its template, in any folder."""
        names = (f"/{name}", "/" + re.sub(r"@.*\.", "@.", name))
        paths = self.context.steps_of("path")
        return any(s.id.endswith(names) and (s.differs or not s.target) for s in paths)

    def save(self, step: Step) -> None:
        # A kubelet that has not joined yet restarts for ever. That is no fault of our restart.
        if _is_looping(self._graph.seen[step.id]):
            step.found["looping"] = True

    def contents_of(self, state: State) -> Iterable[str | None]:
        return [state.get("firewall", {}).get(side) for side in ("before", "after")]

    def rescue(self, step: Step) -> str | None:
        written = step.entry.last_written or {}
        if step.found["links"] in ({}, written.get("links"), step.target.get("links")):
            return None  # being started or stopped is nobody's data
        return rescue.keep_state(step)

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        if stage is Stage.STOP:
            stopping = [s for s in steps if s.found["running"] and not s.target["running"]]
            self._jobs("stop", stopping)
        elif stage is Stage.FILES:
            self._enable(steps)
        elif stage is Stage.RELOAD:
            self.context.shared(systemd.Reload).run_if_needed()
        else:
            self._start(steps)

    def _enable(self, steps: Sequence[Step]) -> None:
        links = enablement.scan().links
        fresh = [step for step in steps if "links" not in step.target]
        changed = [s for s in steps if s.target.get("links") != links.get(s.id, {})]
        if fresh:
            systemctl("enable", "--no-reload", units=[step.id for step in fresh])
            links = enablement.scan().links
        for step in steps:
            with step.trying():
                present = links.get(step.id, {})
                if step in fresh:
                    step.target["links"] = present
                elif step.undo or (step.wanted or {}).get("enabled") is False or step.differs:
                    # A kill may have come after a link went, and before its folder did.
                    earlier = (step.entry.before or {}).get("links", {})
                    gone = dict.fromkeys(earlier.keys() - step.target["links"].keys(), "")
                    wanted, kept = step.target["links"], step.target["empty_folders"]
                    enablement.set_links({**gone, **present}, wanted, kept)
        if changed or not all(step.entry.is_finished for step in steps):
            enablement.sync()
            self.context.shared(systemd.Reload).needed = True

    def _start(self, steps: Sequence[Step]) -> None:
        self._graph.seen.clear()
        now = self._graph.show([step.id for step in steps])
        running = {step for step in steps if is_running(now[step.id])}
        # A socket or a package may have started one again since the first stage.
        if restarted := [s for s in steps if s in running and not s.target["running"]]:
            self._jobs("stop", restarted)
            self._graph.show([step.id for step in restarted])
        failed = [step.id for step in steps if now[step.id]["ActiveState"] == "failed"]
        wanted = [step for step in steps if step.target["running"]]
        stale = [s for s in wanted if s in running and s.triggered and s.found["running"]]
        # Restarting on the files that are now undone may have used up a unit's limit of starts.
        if to_reset := [*failed, *(step.id for step in stale if step.undo)]:
            systemctl("reset-failed", units=to_reset, check=False)
        self._jobs("restart", [s for s in stale if now[s.id]["LoadState"] == "loaded"])
        starting = [step for step in wanted if step not in running]
        paused = [service for step in starting for service in self._graph.must_pause_for(step.id)]
        if paused:
            systemctl("stop", units=paused)
        self._jobs("start", starting)
        if paused:
            systemctl("start", units=paused)
        for step in steps:
            if step.undo and "firewall" in step.target and step not in self._had_job:
                self._firewall_job("", step)
        started = {step.id: step for step in (*stale, *starting) if not step.leftovers}
        for name, properties in self._graph.show(list(started)).items():
            step = started[name]
            was_looping = (step.target if step.undo else step.found).get("looping")
            if not is_running(properties) or (_is_looping(properties) and not was_looping):
                step.fail("it did not stay running", _journal_hint(name))

    def _jobs(self, verb: str, steps: Sequence[Step]) -> None:
        """Run jobs. Firewall services go alone, so that others' rules are not taken for theirs."""
        others = [step for step in steps if not _runs_firewall(step)]
        self._run_jobs(verb, others if verb == "stop" else [])
        for step in filter(_runs_firewall, steps):
            self._firewall_job(verb, step)
        self._run_jobs(verb, [] if verb == "stop" else others)

    def _firewall_job(self, verb: str, step: Step) -> None:
        from hostundo.undo.kinds.firewall import services

        self._had_job.add(step)
        with step.trying():
            job = partial(self._run_jobs, verb, [step] if verb else [])
            (services.undo if step.undo else services.change)(self.context, step, job)

    def _run_jobs(self, verb: str, steps: Sequence[Step]) -> None:
        names = [step.id for step in steps]
        if names and (finished := systemctl(verb, units=names, check=False)).status:
            now = self._graph.show(names)
            for step in steps:
                if is_running(now[step.id]) == (verb == "stop"):
                    said = finished.errors.strip().partition("\n")[0]
                    step.fail(f"it failed to {verb}: {said}", _journal_hint(step.id))

    def describe(self, step: Step) -> Description | None:
        description = self._describe(step)
        if step.undo and "firewall" in step.target:
            description = description or Description()
            description.fields.append(("firewall", None, "its tables come back"))
        elif description and (risk := self._firewall_risks.get(step)):
            description.destructive = f"{description.destructive}\n{risk}".strip()
        return description

    def _describe(self, step: Step) -> Description | None:
        old, new = step.found, step.target
        if step.effect:
            return None
        fields = [(f, old[f], new[f]) for f in ("running", "enabled") if old[f] != new[f]]
        if old["running"] and not new["running"]:
            along = [key.id for key in step.effects if key.kind == "unit" and not step.undo]
            along = [n for n in along if self.context.steps.get(Key("unit", n), step).effect]
            stops = f"stops it, and with it {', '.join(along)}" if along else "stops it"
            return Description(fields=fields, destructive=stops)
        if new["running"] and not old["running"]:
            losses = [f"restarts {name}" for name in self._graph.must_pause_for(step.id)]
            losses += [] if step.undo else [f"stops {name}" for name in self._conflicting(step.id)]
            return Description(fields=fields, destructive="\n".join(dict.fromkeys(losses)))
        if step.triggered and old["running"]:
            return Description("restart", fields, destructive="restarts it")
        return Description(fields=fields) if step.differs else None


def _is_looping(properties: Properties) -> bool:
    return properties["ActiveState"] == "activating"


def _has_job(step: Step) -> bool:
    old, new = step.found["running"], step.target["running"]
    return bool(old != new or (new and step.triggered))


def _runs_firewall(step: Step) -> bool:
    return any(key.id in FIREWALL_LOADERS for key in (step.key, *step.effects))


def _journal_hint(name: str) -> str:
    return f"see why with: journalctl -u {name}"
