"""Closes a recording: each change becomes an ordinary entry of the log, in one run."""

from __future__ import annotations

import json
from collections import Counter
from contextlib import suppress
from typing import Any

from hostundo.undo.engine.context import PlanContext
from hostundo.undo.engine.host import Host
from hostundo.undo.engine.run_log import RunLog
from hostundo.undo.engine.unused import discard_unused
from hostundo.undo.kinds.edit.kind import Edit
from hostundo.undo.kinds.files.reading import file_chunks
from hostundo.undo.kinds.path import rows
from hostundo.undo.model import Description, Entry, Key, Report, State, Step
from hostundo.undo.model.reports import Rescued, ShownStep
from hostundo.undo.recording import manifest as on_disk
from hostundo.undo.recording.findings import Findings
from hostundo.undo.recording.live import Altered
from hostundo.undo.runtime import space
from hostundo.undo.store import rescue
from hostundo.undo.store.ledger import Ledger, entry_record
from hostundo.undo.store.log import Record
from hostundo.undo.system.folders import lineage
from hostundo.undo.system.programs import decode


def close(host: Host, header: State, *, late: bool, **about: Any) -> Report:
    """Close a recording, holding the lock. If `late`, some of the changes may be others'."""
    ledger = host.ledger = Ledger.open()
    report: Report = {"outcome": "unchanged", "name": header["name"], "steps": []}
    logged = ledger.last_apply.get("token") == header["token"] and "outcome" in ledger.last_apply
    if not logged:
        space.release()
        manifest, context = on_disk.load(), PlanContext(host, "record")
        findings = Findings(context, manifest)
        packaged = findings.packaged
        report |= {"steps": _steps_of(context, findings.altered), "packages": packaged.names}
        report |= {"not_undoable": findings.lost, "differences": findings.others}
        report |= {"users": packaged.accounts["users"], "groups": packaged.accounts["groups"]}
        if findings.altered or packaged.names:
            begin = {**about, "token": header["token"], "packages": packaged.names}
            begin.update({"guard": header["guard"]} if "guard" in header else {})
            run = _Run(context, manifest, header["name"], late)
            report |= {"outcome": "done", "run": run.log(findings, begin)}
            report["rescued"] = _rescue_live_state(findings.altered) if late else []
    discard(host)
    return report


def discard(host: Host) -> None:
    """Drop what was saved for the recording, but for what the log now needs."""
    on_disk.remove()
    host.ledger = Ledger.open()
    if not host.ledger.log.damage:
        discard_unused(host)


def _rescue_live_state(altered: list[Altered]) -> list[Rescued]:
    """Files and tables are rescued when they are undone. The rest is small, and is kept now."""
    states = {str(a.key): a.after for a in altered if a.key.kind not in ("path", "ruleset")}
    with suppress(OSError):
        if states:
            place = rescue.keep_bytes("live-state.json", json.dumps(states, indent=2).encode())
            return [{"kind": "recording", "id": "live state", "place": place}]
    return []


class _Run:
    def __init__(self, context: PlanContext, manifest: State, name: str, late: bool) -> None:
        self.context, self.manifest, self.name, self.late = context, manifest, name, late
        self.entries = dict(context.entries)
        self.number = context.host.ledger.next_run

    def log(self, findings: Findings, about: Record) -> int:
        contents, altered = self.context.contents, findings.altered
        files = [one for one in altered if one.key.kind == "path"]
        for before in (one.before for one in files if one.before["type"] == "file"):
            contents.save(before["content"], on_disk.chunks(self.manifest, before))
        # These come before the run begins, so that a rollback of it goes back to them.
        adopted = [record for one in files for record in self._adopt_edited(one)]
        records = [self._recording(findings, files)]
        records += [entry_record("change", one.key, self._entry(one)) for one in altered]
        records.append({"type": "end", "outcome": "done"})
        contents.sync()
        log = RunLog(self.context.host, "record", {"name": self.name, **about})
        log.write(records, earlier=adopted)
        log.commit_length()
        return self.number

    def _adopt_edited(self, one: Altered) -> list[Record]:
        """A file with edits of ours is from now on undone whole, once no edit is wanted either."""
        edit = self.context.kind("edit")
        assert isinstance(edit, Edit)
        whole = self.entries.get(Key("edit", one.key.id))
        if whole is None or one.key in self.entries or one.before["type"] != "file":
            return []
        original = edit.without_parts(one.key.id, one.before)
        adopted = {one.key: whole._replace(original=original, last_written=one.before, before=None)}
        for key, entry in self.entries.items():
            if key.kind == "edit" and entry.wants and edit.file(key.id) == one.key.id:
                adopted[key] = entry._replace(effects=[*entry.effects, one.key])
        self.entries.update(adopted)
        return [entry_record("keep", key, entry) for key, entry in adopted.items()]

    def _recording(self, findings: Findings, files: list[Altered]) -> Record:
        key = Key("recording", self.name)
        entry = self.entries.get(key) or Entry(first_run=self.number)
        before = entry.last_written or {"runs": []}
        deltas = {
            one.key.id: rows.delta(
                one.key.id,
                decode(self.context.contents.read(one.before["content"])),
                decode(b"".join(file_chunks(one.key.id))),
            )
            for one in files
            if one.key.id in rows.SHARED and one.before["type"] == one.after["type"] == "file"
        }
        run: State = {"run": self.number}
        if files and findings.reloaded:
            run["reloaded"] = findings.reloaded
        if deltas:  # in the store, since rows of /etc/shadow must stay out of the log
            run["rows"] = self.context.contents.hold(json.dumps(deltas).encode())
            self.context.contents.save(run["rows"])
        entry = entry._replace(
            wants={self.name: {}},
            original={"runs": []},
            last_written={"runs": [*before["runs"], run]},
            effects=list(dict.fromkeys([*entry.effects, *(one.key for one in findings.altered)])),
            boot=self.context.boot,
            last_run=self.number,
            before=before,
        )
        return entry_record("change", key, entry)

    def _entry(self, one: Altered) -> Entry:
        kind, entry = self.context.kind(one.key.kind), self.entries.get(one.key) or Entry()
        original = self.context.original(one.key, entry)
        known = [state for state in (entry.last_written, original) if state is not None]
        tampered = original is not None and not any(kind.same(one.before, s) for s in known)
        # No file or table is the same as this, so undo rescues it as someone else's version.
        unsure = (self.late or tampered or entry.wants) and one.key.kind in ("path", "ruleset")
        restarts = one.restarted and not entry.wants
        return entry._replace(
            original=one.before if original is None else original,
            last_written={**one.after, "unsure": True} if unsure else one.after,
            watches=sorted({*entry.watches, *self.manifest["tops"]}) if restarts else entry.watches,
            boot=self.context.boot,
            first_run=self.number if original is None else entry.first_run,
            last_run=self.number,
            before=one.before,
        )


def _steps_of(context: PlanContext, altered: list[Altered]) -> list[ShownStep]:
    """The changes as a report's steps. A tree that came or went is one. No content is shown."""
    described = {one.key: _describe(context, one) for one in altered}
    whole = {
        key.id: found.action
        for key, found in described.items()
        if key.kind == "path" and found and found.action != "update"
    }
    tops = {p: [up for up in lineage(p) if whole.get(up) == whole[p]][-1] for p in whole}
    sizes = Counter(tops.values())
    steps: list[ShownStep] = []
    for key, description in described.items():
        is_tree = key.kind == "path" and key.id in tops
        if description and (not is_tree or tops[key.id] == key.id):
            below = sizes[key.id] - 1 if is_tree else 0
            title = f"{key.id}, and {below:,} more below it" if below else key.id
            steps.append({**description.shown(key), "title": title, "destructive": ""})
    return steps


def _describe(context: PlanContext, one: Altered) -> Description | None:
    old, new, kind = one.before, one.after, context.kind(one.key.kind)
    if one.key.kind != "path":
        step = Step(one.key, Entry(), {})
        step.wanted, step.found, step.target, step.triggered = {}, old, new, one.restarted
        step.differs = not kind.same(old, new)
        return kind.describe(step)
    if "absent" in (old["type"], new["type"]):
        return Description("create" if old["type"] == "absent" else "delete")
    names = ("type", "link", "mode", "owner", "group", "size")
    return Description(
        fields=[(n, old[n], new[n]) for n in names if n in old and old[n] != new.get(n, old[n])]
    )
