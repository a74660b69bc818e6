"""The log folded into the present: one entry per resource, and the last apply."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from typing import Any

from hostundo.undo import checkpoint, places
from hostundo.undo.errors import HostundoError
from hostundo.undo.log import Log, Record
from hostundo.undo.resource import Entry, Key, State

REVERSIBLE = ("apply", "record")
_FIELDS = tuple(Entry.__dataclass_fields__)


@dataclass
class Trail:
    """What a rollback needs to know of a run."""

    run: int
    prior: dict[Key, Entry | None] = field(default_factory=dict)
    before: dict[Key, State] = field(default_factory=dict)
    inherited: set[Key] = field(default_factory=set)


class Ledger:
    def __init__(self, log: Log | None = None, folded: dict[str, Any] | None = None) -> None:
        self.log = log or Log(b"")
        self.entries: dict[Key, Entry] = {}
        self.last_run: Record = {}  # its `begin` record, with the outcome once it has ended
        self.last_apply: Record = {}
        self.trail: Trail | None = None  # of the last apply, while that can be rolled back
        self._written: set[Key] = set()
        vars(self).update(folded or {})
        self._resumed_at = self.log.count
        for record in self.log.records():
            if not (self.log.is_foreign and "kind" in record):
                self.fold(record)

    @classmethod
    def open(cls) -> Ledger:
        log = Log.open()
        return cls(log, None if log.is_foreign else checkpoint.resume(log))

    def keep_checkpoint(self) -> None:
        """Call it holding the lock, after a run. Plans amend entries, so it reads them anew."""
        if self.log.count - self._resumed_at > checkpoint.EVERY:
            vars(self).update(vars(Ledger()))  # or the old and new would both be in memory
            vars(self).update(vars(Ledger.open()))
            if not self.log.damage:
                checkpoint.save(self.log, {k: v for k, v in vars(self).items() if k != "log"})

    @property
    def wants(self) -> dict[Key, dict[str, State]]:
        return {key: dict(entry.wants) for key, entry in self.entries.items() if entry.wants}

    @property
    def next_run(self) -> int:
        runs = [self.last_run.get("run", 0), *(entry.last_run for entry in self.entries.values())]
        return int(max(runs)) + 1

    def require_whole(self) -> None:
        if self.log.damage:
            raise HostundoError(
                f"{places.LOG} cannot be trusted: {self.log.damage[0]}",
                code="damaged-log",
                fix=f"put the latest copy of {places.HOME} back, if there is one. Otherwise run "
                "`hostundo reset`, which undoes what it can and reports the rest",
            )

    def fold(self, record: Record) -> None:
        what = record.get("type")
        if what == "begin":
            self._begin(record)
        elif what == "end" and record["run"] == self.last_run.get("run"):
            self._end(record)
        elif what in ("change", "keep", "release"):
            self._enter(Key(record["kind"], record["id"]), record)

    def _begin(self, record: Record) -> None:
        self.last_run = dict(record)
        self._written = set()
        if record["action"] in REVERSIBLE:
            trail, earlier = Trail(record["run"]), self.last_apply
            # An apply that finishes a killed one stands or falls with it.
            if self.trail and self._was_cut_short() and earlier["name"] == record["name"]:
                trail = replace(self.trail, run=trail.run, inherited=set(self.trail.before))
            self.last_apply, self.trail = self.last_run, trail
        elif record["action"] == "reset":
            self.trail = None

    def _was_cut_short(self) -> bool:
        """A killed apply that a boot has finished is over, although it never logged its end."""
        entries = self.entries.values()
        return "outcome" not in self.last_apply and not all(entry.settled for entry in entries)

    def _end(self, record: Record) -> None:
        self.last_run["outcome"] = record["outcome"]
        if record["outcome"] != "done":
            return
        for key in self._written & self.entries.keys():
            self.entries[key] = replace(self.entries[key], before=None)
        if self.last_run["action"] == "rollback":
            self.trail = None

    def _enter(self, key: Key, record: Record) -> None:
        if self.trail and self.trail.run == record["run"]:
            self.trail.prior.setdefault(key, self.entries.get(key))
            if record["type"] == "change" and key not in self.trail.inherited:
                self.trail.before[key] = record["before"]
        if record["type"] == "release":
            self.entries.pop(key, None)
            return
        entry = Entry(**{name: record[name] for name in _FIELDS if name in record})
        entry.effects = [Key(*effect) for effect in entry.effects]
        self.entries[key] = entry
        if record["type"] == "change":
            self._written.add(key)
        else:
            self._written.discard(key)


def entry_record(what: str, key: Key, entry: Entry) -> Record:
    fields = {name: value for name, value in vars(entry).items() if value or value == {}}
    return {"type": what, "kind": key.kind, "id": key.id, **fields}


def begin_record(action: str, boot: str) -> Record:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return {"type": "begin", "action": action, "time": now, "boot": boot}
