"""Tells what is applied, and the history, from the log alone."""

from hostundo.undo.engine.host import Host
from hostundo.undo.kinds.hook import hooks
from hostundo.undo.model import Report, Request
from hostundo.undo.runtime import guard
from hostundo.undo.store.ledger import Ledger
from hostundo.undo.store.log import Log


def status(request: Request, host: Host) -> Report:
    ledger = Ledger.open()
    names: dict[str, dict[str, int]] = {}
    for key, by_name in ledger.wants.items():
        for name in by_name:
            counts = names.setdefault(name, {})
            counts[key.kind] = counts.get(key.kind, 0) + 1
    return {
        "outcome": "unchanged",
        "names": dict(sorted(names.items())),
        "last_run": ledger.last_run or None,
        "last_apply": ledger.last_apply if ledger.rollback_point else None,
        "last_rollout": ledger.last_apply.get("rollout"),  # even if it was rolled back
        "unfinished": [
            {"kind": k.kind, "id": k.id} for k, e in ledger.entries.items() if not e.is_finished
        ],
        "damage": ledger.log.damage,
        "unconfirmed": bool(guard.pending()),
        "hooks": hooks.listed(ledger.wants),
    }


def log(request: Request, host: Host) -> Report:
    opened = Log.open()
    return {"outcome": "unchanged", "records": list(opened.records()), "damage": opened.damage}
