"""Closes a recording: each change becomes an ordinary entry of the log, in one run."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hostundo.undo import install, rescue
from hostundo.undo.files.reading import file_chunks
from hostundo.undo.host import Host
from hostundo.undo.kinds.edit import Edit
from hostundo.undo.ledger import Ledger, begin_record, entry_record
from hostundo.undo.log import Record
from hostundo.undo.programs import decode
from hostundo.undo.recording import manifest as on_disk
from hostundo.undo.recording import rows
from hostundo.undo.recording.describing import steps_of
from hostundo.undo.recording.findings import Findings
from hostundo.undo.recording.live import Altered
from hostundo.undo.resource import Entry, Key, Report, State


def close(host: Host, header: State, *, late: bool, **about: Any) -> Report:
    """Call it holding the lock. If it is `late`, others may have made some of the changes."""
    ledger = host.ledger = Ledger.open()
    report: Report = {"outcome": "unchanged", "name": header["name"], "steps": []}
    logged = ledger.last_apply.get("token") == header["token"] and "outcome" in ledger.last_apply
    if not logged:
        install.free_space()
        manifest = on_disk.load()
        findings = Findings(host, manifest)
        packaged = findings.packaged
        report.update(steps=steps_of(host, findings.altered), packages=packaged.names)
        report.update(not_undoable=findings.lost, differences=findings.others, **packaged.accounts)
        if findings.altered or packaged.names:
            begin = {**about, "token": header["token"], "packages": packaged.names}
            begin.update({"guard": header["guard"]} if "guard" in header else {})
            run = _Run(host, manifest, header["name"], late)
            report.update(outcome="done", run=run.log(findings, begin))
            report["rescued"] = _rescue_live_state(findings.altered) if late else []
    discard(host)
    return report


def discard(host: Host) -> None:
    """Drop what was saved for the recording, but for what the log now names."""
    on_disk.remove()
    host.ledger = Ledger.open()
    named = set(re.findall(r"[0-9a-f]{64}", decode(host.ledger.log.data)))
    for content in set(host.contents.stored()) - named if not host.ledger.log.damage else ():
        host.contents.discard(content)


def _rescue_live_state(altered: list[Altered]) -> list[Report]:
    """Files and tables are rescued when they are undone. The rest is small, and is kept now."""
    states = {str(a.key): a.after for a in altered if a.key.kind not in ("path", "ruleset")}
    with suppress(OSError):
        if states:
            place = rescue.keep_bytes("live-state.json", json.dumps(states, indent=2).encode())
            return [{"kind": "recording", "id": "live state", "place": place}]
    return []


class _Run:
    def __init__(self, host: Host, manifest: State, name: str, late: bool) -> None:
        self.host, self.manifest, self.name, self.late = host, manifest, name, late
        self.entries = dict(host.ledger.entries)
        self.number = host.ledger.next_run

    def log(self, findings: Findings, about: Record) -> int:
        host, altered = self.host, findings.altered
        files = [one for one in altered if one.key.kind == "path"]
        for before in (one.before for one in files if one.before["type"] == "file"):
            host.contents.save(before["content"], on_disk.chunks(self.manifest, before))
        # These come before the run begins, so that a rollback of it goes back to them.
        records = [record for one in files for record in self._adopt_edited(one)]
        records.append({**begin_record("record", host.boot), "name": self.name, **about})
        records.append(self._recording(findings, files))
        records += [entry_record("change", one.key, self._entry(one)) for one in altered]
        records.append({"type": "end", "outcome": "done"})
        host.contents.sync()
        host.ledger.log.append([{"run": self.number, **record} for record in records])
        host.ledger.log.promise()
        return self.number

    def _adopt_edited(self, one: Altered) -> list[Record]:
        """A file with edits of ours is from now on undone whole, once no edit is wanted either."""
        edit = self.host.kind("edit")
        assert isinstance(edit, Edit)
        whole = self.entries.get(Key("edit", one.key.id))
        if whole is None or one.key in self.entries or one.before["type"] != "file":
            return []
        original = edit.without_parts(one.key.id, one.before)
        adopted = {one.key: replace(whole, original=original, left=one.before, before=None)}
        for key, entry in self.entries.items():
            if key.kind == "edit" and entry.wants and edit.file(key.id) == one.key.id:
                adopted[key] = replace(entry, effects=[*entry.effects, one.key])
        self.entries.update(adopted)
        return [entry_record("keep", key, entry) for key, entry in adopted.items()]

    def _recording(self, findings: Findings, files: list[Altered]) -> Record:
        key = Key("recording", self.name)
        entry = self.entries.get(key) or Entry(first_run=self.number)
        before = entry.left or {"runs": []}
        deltas = {
            one.key.id: rows.delta(
                one.key.id,
                decode(self.host.contents.read(one.before["content"])),
                decode(b"".join(file_chunks(one.key.id))),
            )
            for one in files
            if one.key.id in rows.SHARED and one.before["type"] == one.after["type"] == "file"
        }
        run: State = {"run": self.number}
        if files and findings.reloaded:
            run["reloaded"] = findings.reloaded
        if deltas:  # in the store, since rows of /etc/shadow must stay out of the log
            run["rows"] = self.host.contents.hold(json.dumps(deltas).encode())
            self.host.contents.save(run["rows"])
        entry = replace(
            entry,
            wants={self.name: {}},
            original={"runs": []},
            left={"runs": [*before["runs"], run]},
            effects=list(dict.fromkeys([*entry.effects, *(one.key for one in findings.altered)])),
            boot=self.host.boot,
            last_run=self.number,
            before=before,
        )
        return entry_record("change", key, entry)

    def _entry(self, one: Altered) -> Entry:
        kind, entry = self.host.kind(one.key.kind), self.entries.get(one.key) or Entry()
        original = entry.original
        if original is not None and entry.boot != self.host.boot:
            original = kind.recall(one.key.id, original)
        known = [state for state in (entry.left, original) if state is not None]
        tampered = original is not None and not any(kind.same(one.before, s) for s in known)
        # No file or table is the same as this, so undo rescues it as someone else's version.
        unsure = (self.late or tampered or entry.wants) and one.key.kind in ("path", "ruleset")
        restarts = one.restarted and not entry.wants
        return replace(
            entry,
            original=one.before if original is None else original,
            left={**one.after, "unsure": True} if unsure else one.after,
            watches=sorted({*entry.watches, *self.manifest["tops"]}) if restarts else entry.watches,
            boot=self.host.boot,
            first_run=self.number if original is None else entry.first_run,
            last_run=self.number,
            before=one.before,
        )
