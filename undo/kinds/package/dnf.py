"""Installs with dnf or tdnf. Each refreshes lists that have expired."""

import time
from collections.abc import Sequence

from hostundo.undo.kinds.package.installer import LOCK_WAIT, Installer, attempt, require
from hostundo.undo.system.packages import RPM
from hostundo.undo.system.programs import Finished, run

_LOCKED = "Failed to obtain rpm transaction lock"
_OPTIONS = {
    # Replacing an obsolete package would remove it.
    "dnf": ("--setopt=install_weak_deps=False", "--setopt=obsoletes=False", "--setopt=strict=True"),
    "tdnf": (),
}


class Dnf(Installer):
    def __init__(self, program: str) -> None:
        self.program = program

    def installed(self, names: Sequence[str]) -> set[str]:
        columns = "%{NAME}.%{ARCH}\n[%{PROVIDENAME}\n]"
        return set(run([*RPM, columns]).output.splitlines()).intersection(names)

    def install(self, names: Sequence[str], *, new_sources: bool) -> None:
        command = [self.program, "install", "-y", *_OPTIONS[self.program], *names]
        if new_sources or _run_when_unlocked(command).status:
            require(self.program, _run_when_unlocked([*command, "--refresh"]))


def _run_when_unlocked(command: Sequence[str]) -> Finished:
    """dnf 4 and tdnf wait for their lock. dnf 5 gives up at once."""
    deadline = time.monotonic() + LOCK_WAIT
    while True:
        tried = attempt(command)
        if not (tried.status and _LOCKED in tried.errors) or time.monotonic() > deadline:
            return tried
        time.sleep(1)
