"""Control groups, by which a sandbox finds and ends exactly its own processes."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hostundo.inventories.sandbox.machine import wait_until
from hostundo.undo.model import HostundoError


def unified_hierarchy() -> Path:
    for folder in (Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/unified")):
        if (folder / "cgroup.controllers").exists():
            return folder
    raise HostundoError("sandbox hosts need cgroup v2, which is not mounted at /sys/fs/cgroup")


@dataclass(frozen=True)
class Cgroup:
    path: Path

    def __truediv__(self, name: str) -> Cgroup:
        return Cgroup(self.path / name)

    def launcher(self) -> list[str]:
        """Words to put before a command, so that it runs in this group."""
        self.path.mkdir(parents=True, exist_ok=True)
        return ["sh", "-c", 'echo 0 > "$0/cgroup.procs" && exec "$@"', str(self.path)]

    def processes(self) -> list[int]:
        with suppress(FileNotFoundError):
            return [int(pid) for pid in (self.path / "cgroup.procs").read_text().split()]
        return []

    def processor_seconds(self) -> float:
        usage = dict(line.split() for line in (self.path / "cpu.stat").read_text().splitlines())
        return int(usage["usage_usec"]) / 1e6

    def set_frozen(self, frozen: bool) -> None:
        (self.path / "cgroup.freeze").write_text(f"{frozen:d}")
        events, event = self.path / "cgroup.events", f"frozen {frozen:d}"
        wait_until(lambda: event in events.read_text(), f"{self.path} to report {event}")

    def remove(self) -> None:
        """Kill every process in the group and below it, then delete the groups."""

        def removed() -> bool:
            # Each try kills afresh, because a process that is just starting may join late.
            with suppress(OSError):
                (self.path / "cgroup.kill").write_text("1")
                for folder, _, _ in os.walk(self.path, topdown=False):
                    os.rmdir(folder)
            return not self.path.exists()

        wait_until(removed, f"the processes in {self.path} to end")
