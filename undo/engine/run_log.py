"""One run's records. Nothing else writes to the log."""

import time
from collections.abc import Callable, Iterable

from hostundo.undo.engine.host import Host
from hostundo.undo.model.requests import Action
from hostundo.undo.store.log import Record


class RunLog:
    def __init__(self, host: Host, action: Action, about: Record) -> None:
        self.ledger = host.ledger
        self.number = self.ledger.next_run
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self.begin = {"type": "begin", "action": action, "time": now, "boot": host.boot, **about}
        self.has_begun = False

    def write(
        self,
        records: Iterable[Record],
        *,
        earlier: Iterable[Record] = (),
        is_needed: Callable[[], bool] = lambda: True,
    ) -> None:
        """Sync records to the disk, and fold them into the ledger. `earlier` go before the run.

        If the disk refuses them, that is an error only if the run `is_needed` in the log.
        """
        opening = [] if self.has_begun else [*earlier, self.begin]
        batch = [{"run": self.number, **record} for record in [*opening, *records]]
        try:
            self.ledger.log.append(batch)
        except OSError:
            if is_needed():
                raise
        self.has_begun = True
        for record in batch:
            self.ledger.fold(record)

    def commit_length(self) -> None:
        self.ledger.log.commit_length()
