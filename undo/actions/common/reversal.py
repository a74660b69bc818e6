"""Makes an undo one that the guard can take back, and finds its rollback point in the log again."""

from __future__ import annotations

import os
from functools import cached_property
from itertools import takewhile

from hostundo.undo.engine.host import Host
from hostundo.undo.engine.run import Run
from hostundo.undo.engine.unused import contents_of, discard_unused
from hostundo.undo.model import HostundoError, Report, Step
from hostundo.undo.model.reports import leftover
from hostundo.undo.node import claims
from hostundo.undo.runtime import guard
from hostundo.undo.store import places
from hostundo.undo.store.ledger import Ledger, RollbackPoint
from hostundo.undo.store.log import Log, Record
from hostundo.undo.system import systemd

_SPARE = 1 << 20  # bytes, for the log
_OF_APPLY = {"action", "name", "rollout", "program", "status", "packages"}


class ReversibleRun(Run):
    """An undo that first saves what it removes, so far as the disk has room."""

    @cached_property
    def _room(self) -> int:
        disk = os.statvfs(places.HOME)
        restored = sum(self.context.size(step.key, step.target) or 0 for step in self.plan.due)
        return disk.f_bfree * disk.f_frsize - restored - _SPARE

    def _copies(self, step: Step) -> bool:
        size = self.context.size(step.key, step.found) or 0
        if size > self._room:
            return super()._copies(step)
        self._room -= size
        return True

    def _needs_log(self) -> bool:
        return True


def find(token: str) -> tuple[Record, RollbackPoint] | None:
    """The `begin` record of the run with that token, and what a rollback needs to know of it."""
    ledger, records = Ledger(), Log.open().records()
    for begin in records:
        ledger.fold(begin)
        if begin.get("guard") == token:
            point = ledger.rollback_point = RollbackPoint(begin["run"], {}, {})
            for record in takewhile(lambda record: record["type"] != "begin", records):
                ledger.fold(record)
            return ledger.last_run, point
    return None


def about_reinstating(begin: Record, ledger: Ledger) -> Record:
    """A rollback that is taken back is logged as its apply again, so that it can be repeated."""
    about = {"action": "reinstate", "of": begin["run"]}
    if begin["action"] == "rollback" and ledger.rollback_point is None:
        about.update(
            {name: ledger.last_apply[name] for name in _OF_APPLY & ledger.last_apply.keys()}
        )
    return about


def start_again(begin: Record, report: Report) -> None:
    """A cleanup that wiped nothing has only stopped the node, and its units can run again."""
    for name in begin.get("stopped", ()):
        try:
            systemd.systemctl("start", units=[name])
        except HostundoError as error:
            report["leftovers"].append(leftover(("unit", name), str(error)))


def account(begin: Record, point: RollbackPoint, report: Report) -> Report:
    """What taking back an undo has put back, and what it could not."""
    action = begin["action"]
    claimed = (key for key in point.before if key.kind == claims.KIND)
    node = action == "cleanup" or any(point.before[key].get("claimed") for key in claimed)
    said = f"What the {action} undid is put back"
    if action == "cleanup":
        started = ", ".join(begin.get("stopped", ()))
        said = f"These are started again: {started}" if started else "Nothing could be put back"
    if report["leftovers"]:
        said += ", but for the leftovers, which applying the spec again brings back"
    if node:
        said += ". What was stopped, unmounted or deleted of the node is not, but its claims hold"
    return {"account": f"{said}. hostundo and its log stay on the host.", "partly": node}


def discard_saved(host: Host, *, giving_up: bool = False) -> None:
    """Drop the copies that the pending undo made of what it removed. They may be secrets."""
    ledger, stored = host.ledger, set(host.contents.stored())
    copies = stored.difference(guard.details().get("stored", stored))
    if ledger.entries and not ledger.log.damage and (found := find(guard.pending())):
        copies |= contents_of(host, found[1].before.items())
    # When giving up, nothing will be retried, and the store goes to the rescue folder.
    originals = ((key, entry.original) for key, entry in ledger.entries.items() if entry.original)
    discard_unused(host, copies, originals if giving_up else None)
