"""The log folded into the present: one entry per resource, and the last apply."""

from __future__ import annotations

from typing import Any, NamedTuple

from hostundo.undo.model import REVERSIBLE, Entry, HostundoError, Key, State
from hostundo.undo.store import checkpoint, places
from hostundo.undo.store.log import Log, Record

# An entry's fields, as the log names them.
_STORED = tuple("left" if name == "last_written" else name for name in Entry._fields)


class RollbackPoint(NamedTuple):
    """What a rollback needs to know of a run."""

    run: int
    prior: dict[Key, Entry | None]
    before: dict[Key, State]
    inherited: frozenset[Key] = frozenset()


class Ledger:
    def __init__(self, log: Log | None = None, folded: dict[str, Any] | None = None) -> None:
        self.log = log or Log(b"")
        self.entries: dict[Key, Entry] = {}
        self.last_run: Record = {}  # its `begin` record, with the outcome once it has ended
        self.last_apply: Record = {}
        self.rollback_point: RollbackPoint | None = None  # None once the last apply is undone
        self._written: set[Key] = set()
        vars(self).update(folded or {})
        self._resumed_at = self.log.count
        for record in self.log.records():
            if not (self.log.is_foreign and "kind" in record):
                self.fold(record)

    @classmethod
    def open(cls) -> Ledger:
        log = Log.open()
        return cls(log, None if log.is_foreign else checkpoint.resume(log, _layout()))

    def save_checkpoint_if_due(self) -> None:
        """Write a checkpoint if one is due, from the log on disk. The caller holds the lock."""
        if self.log.count - self._resumed_at > checkpoint.EVERY:
            vars(self).update(vars(Ledger()))  # or the old and new would both be in memory
            vars(self).update(vars(Ledger.open()))
            if not self.log.damage:
                folded = {name: value for name, value in vars(self).items() if name != "log"}
                checkpoint.save(self.log, _layout(), folded)

    @property
    def wants(self) -> dict[Key, dict[str, State]]:
        return {key: dict(entry.wants) for key, entry in self.entries.items() if entry.wants}

    @property
    def next_run(self) -> int:
        runs = [self.last_run.get("run", 0), *(entry.last_run for entry in self.entries.values())]
        return int(max(runs)) + 1

    def require_undamaged(self) -> None:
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
            self._fold_entry(Key(record["kind"], record["id"]), record)

    def _begin(self, record: Record) -> None:
        self.last_run = dict(record)
        self._written = set()
        if record["action"] in REVERSIBLE:
            point, earlier = RollbackPoint(record["run"], {}, {}), self.last_apply
            # An apply that finishes a killed one stands or falls with it.
            if self.rollback_point and self._was_killed() and earlier["name"] == record["name"]:
                inherited = frozenset(self.rollback_point.before)
                point = self.rollback_point._replace(run=point.run, inherited=inherited)
            self.last_apply, self.rollback_point = self.last_run, point
        elif record["action"] == "reset":
            self.rollback_point = None

    def _was_killed(self) -> bool:
        """Whether the last apply was killed, and no boot has finished its work since."""
        entries = self.entries.values()
        return "outcome" not in self.last_apply and not all(entry.is_finished for entry in entries)

    def _end(self, record: Record) -> None:
        self.last_run["outcome"] = record["outcome"]
        if record["outcome"] != "done":
            return
        for key in self._written & self.entries.keys():
            self.entries[key] = self.entries[key]._replace(before=None)
        if self.last_run["action"] == "rollback":
            self.rollback_point = None

    def _fold_entry(self, key: Key, record: Record) -> None:
        if self.rollback_point and self.rollback_point.run == record["run"]:
            self.rollback_point.prior.setdefault(key, self.entries.get(key))
            if record["type"] == "change" and key not in self.rollback_point.inherited:
                self.rollback_point.before[key] = record["before"]
        if record["type"] == "release":
            self.entries.pop(key, None)
            return
        entry = Entry._make(map(record.get, _STORED, Entry()))
        if entry.effects:
            entry = entry._replace(effects=[Key(*effect) for effect in entry.effects])
        self.entries[key] = entry
        if record["type"] == "change":
            self._written.add(key)
        else:
            self._written.discard(key)


def _layout() -> str:
    """The classes that a checkpoint pickles, by module and fields."""
    shapes = (Key(kind="", id=""), Entry(), RollbackPoint(0, {}, {}))
    return repr([[(type(one).__module__, one) for one in shapes], list(vars(Ledger()))])


def entry_record(what: str, key: Key, entry: Entry) -> Record:
    fields = {name: value for name, value in zip(_STORED, entry) if value or value == {}}
    return {"type": what, "kind": key.kind, "id": key.id, **fields}
