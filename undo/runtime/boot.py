"""Tells whether the boot unit has yet to run in this boot, and lets it go first."""

import os
from itertools import takewhile

from hostundo.undo.engine.host import Host
from hostundo.undo.runtime import boot_unit
from hostundo.undo.store import places
from hostundo.undo.store.ledger import Ledger
from hostundo.undo.store.log import Log
from hostundo.undo.system import systemd


def await_boot(host: Host) -> None:
    """Run the boot unit first if it is due. Call this without the lock, which that unit needs."""
    waiting = os.path.exists(boot_unit.FILE) and not _has_run_this_boot(Log.open(), host)
    if waiting and is_due(Ledger.open(), host):
        systemd.systemctl("start", units=[places.BOOT_UNIT], check=False)


def is_due(ledger: Ledger, host: Host) -> bool:
    """Whether the boot unit has work. A damaged log counts, so that the unit fails and says why."""
    return bool(ledger.log.damage or (ledger.entries and not _has_run_this_boot(ledger.log, host)))


def _has_run_this_boot(log: Log, host: Host) -> bool:
    this_boot = takewhile(lambda begin: begin["boot"] == host.boot, log.begin_records())
    return any(begin["action"] in ("boot", "apply") for begin in this_boot)
