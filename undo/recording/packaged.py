"""What is left to the packages that arrived during a recording, so that they stay whole."""

import re
from collections.abc import Callable

from hostundo.undo.kinds.path.rows import ACCOUNTS
from hostundo.undo.model import Difference
from hostundo.undo.snapshot.accounts import read_accounts
from hostundo.undo.snapshot.allowlist import Patterns
from hostundo.undo.snapshot.explain import BOOKKEEPING, Install, explain
from hostundo.undo.system import packages


def accounts() -> dict[str, list[str]]:
    return {f"{sort}s": list(names) for sort, names in read_accounts().items()}


class Packaged:
    """The files and accounts of new packages. It marks the differences that they explain."""

    def __init__(self, differences: list[Difference], earlier: dict[str, list[str]]) -> None:
        changed = [d for d in differences if d["kind"] == "package" and "unknown" not in d]
        self.names = sorted(found["id"] for found in changed if found["after"])
        self.accounts: dict[str, list[str]] = {"users": [], "groups": []}
        # The package database is never taken back, also where a package has only gone.
        self._bookkeeping: Callable[[str], bool] = Patterns(BOOKKEEPING if changed else ()).match
        self._shipped: set[str] = set()
        self._theirs: set[tuple[str, str]] = set()
        if self.names:
            self._shipped = set(packages.files_of(self.names))
            explain(differences, self.names)
            self._find_accounts(earlier, differences)
            self._theirs.update((d["kind"], d["id"]) for d in differences if "package" in d)

    def _find_accounts(self, earlier: dict[str, list[str]], differences: list[Difference]) -> None:
        """Which new user is whose cannot be told for sure, so if any is a package's, all stay."""
        new = {what: sorted({*now} - {*earlier[what]}) for what, now in accounts().items()}
        words = set(re.findall(r"[\w.-]+", " ".join(packages.install_scripts(self.names).values())))
        named = any(name in words for names in new.values() for name in names)
        if named or ACCOUNTS[0] in Install(self.names, self.names[0]).mentioned:
            self.accounts = new
            for found in differences:
                if found["kind"] == "path" and found["id"] in ACCOUNTS:
                    found.setdefault("package", self.names[0])

    def keeps(self, kind: str, name: str) -> bool:
        if kind == "path" and (self._bookkeeping(name) or name in self._shipped):
            return True
        return (kind, name) in self._theirs
