"""Which hosts are changed when: one canary, then growing batches, until too many have failed."""

from collections.abc import Iterator, Sequence

from hostundo.undo.cli.parser import Arguments
from hostundo.undo.cli.target import Reports
from hostundo.undo.model.reports import Outcome

GROWTH = 3
LARGEST_BATCH = 25
_WELL: tuple[Outcome, ...] = ("done", "unchanged", "blocked")
_UNFIT = ("not-root", "no-systemd", "launcher-taken")


class Rollout:
    def __init__(self, arguments: Arguments, names: Sequence[str], reports: Reports) -> None:
        # A rollback is wanted at once, and on every host that can have it.
        urgent = arguments.command == "rollback"
        batch = arguments.batch or ("all" if urgent else str(LARGEST_BATCH))
        tolerated = arguments.max_failures or ("all" if urgent else "0")
        self._reports = reports  # filled as hosts finish
        self._started = 0
        self._names = names
        self._largest = max(_number(batch, len(names)), 1)
        self._size = self._largest if batch == "all" else 1
        self._tolerated = _number(tolerated, len(names))

    @property
    def failed(self) -> list[str]:
        """A host that was started, and has no report yet, counts too."""
        return [name for name in self._names[: self._started] if not self._is_harmless(name)]

    @property
    def is_stopped(self) -> bool:
        return len(self.failed) > self._tolerated

    def batches(self) -> Iterator[Sequence[str]]:
        while self._started < len(self._names) and not self.is_stopped:
            batch = self._names[self._started : self._started + self._size]
            self._started += self._size
            yield batch
            # Only a host that took the change has shown that it is safe.
            if any(self._outcome(name) == "done" for name in batch):
                self._size = self._grown()

    def coming(self) -> Sequence[str]:
        """The hosts of the next batch, if this one goes well."""
        return self._names[self._started : self._started + self._grown()]

    def _grown(self) -> int:
        return min(self._size * GROWTH, self._largest)

    def _is_harmless(self, name: str) -> bool:
        """A host that is unfit for the change is left out, as it would have been by its plan."""
        unfit = self._reports.get(name, {}).get("error", {}).get("code") in _UNFIT
        return unfit or self._outcome(name) in _WELL

    def _outcome(self, name: str) -> Outcome | None:
        return self._reports.get(name, {}).get("outcome")


def _number(amount: str, total: int) -> int:
    if amount == "all":
        return total
    return int(amount[:-1]) * total // 100 if amount.endswith("%") else int(amount)
