"""Processes, found by their cgroup or by what they hold, never by name."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from hostundo.undo.model import first_few
from hostundo.undo.system import disk
from hostundo.undo.system.folders import within

CGROUPS = "/sys/fs/cgroup"
MOST_NAMED = 5


def has_cgroup_v2() -> bool:
    return os.path.exists(f"{CGROUPS}/cgroup.controllers")


def is_populated(cgroup: str) -> bool:
    return "populated 1" in _read(f"{CGROUPS}{cgroup}/cgroup.events")


def cgroups_below(cgroup: str) -> list[str]:
    """The folders of this cgroup and all below it, deepest first."""
    return [folder for folder, _, _ in os.walk(f"{CGROUPS}{cgroup}", topdown=False)]


def members(cgroup: str) -> list[int]:
    listed = (
        pid for folder in cgroups_below(cgroup) for pid in _read(f"{folder}/cgroup.procs").split()
    )
    # A process of another pid namespace is listed as 0, which to kill(2) means our own group.
    return [pid for pid in map(int, listed) if pid > 0]


def signal_all(cgroup: str, number: int) -> None:
    for pid in members(cgroup):
        if within(cgroup_of(pid), cgroup):  # its id may have been given to another since
            with suppress(ProcessLookupError):
                os.kill(pid, number)


def cgroup_of(process: int | str) -> str:
    lines = _read(f"/proc/{process}/cgroup").splitlines()
    return next((line[3:] for line in lines if line.startswith("0::")), "")


def describe(pids: Sequence[int]) -> str:
    """Processes as a message names them, such as `pid 812 (backup, state D)`."""
    return first_few([_described(pid) for pid in pids], MOST_NAMED)


def _described(pid: int) -> str:
    program, fields = _stat(pid)
    return f"pid {pid} ({program}, state {fields[0] if fields else 'gone'})"


def start_time(pid: int) -> str | None:
    """When a live process started, which tells it from a later one with the same id."""
    _, fields = _stat(pid)
    return fields[19] if fields and fields[0] != "Z" else None


def _stat(pid: int) -> tuple[str, list[str]]:
    """A process's name, which may hold any character, and the fields of its stat after that."""
    head, _, tail = _read(f"/proc/{pid}/stat").rpartition(") ")
    return head.partition("(")[2], tail.split()


def by_namespace(type_: str) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for pid in every():
        found.setdefault(link_of(pid, f"ns/{type_}"), []).append(pid)
    return found


def every() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def holders(points: Iterable[str]) -> dict[str, list[int]]:
    """Who has something open under each mount point. Only links are read, so nothing can hang."""
    found: dict[str, list[int]] = {point: [] for point in points}
    ours = link_of("self", "ns/mnt")
    pids = every()
    # Paths in another mount namespace may be another's, so those only count as a last resort.
    for group in (True, False):
        unexplained = [point for point in found if not found[point]]
        for pid in (pid for pid in pids if (link_of(pid, "ns/mnt") == ours) == group):
            paths = {path for _, path in held(pid)} if unexplained else ()
            for point in unexplained:
                if any(within(path, point) for path in paths):
                    found[point].append(pid)
    return found


def held(pid: int) -> Iterator[tuple[str, str]]:
    """What a process has open: each link in its folder of /proc, and the path that it gives."""
    links = ["cwd", "root", "exe"]
    for folder in ("fd", "map_files"):
        with suppress(OSError):
            links += (f"{folder}/{name}" for name in os.listdir(f"/proc/{pid}/{folder}"))
    return ((link, link_of(pid, link)) for link in links)


def ancestry() -> set[int]:
    """The processes that started this one."""
    pid, found = os.getppid(), set()
    while pid > 1 and (fields := _stat(pid)[1]):
        found.add(pid)
        pid = int(fields[1])
    return found


def link_of(process: int | str, name: str) -> str:
    try:
        return os.readlink(f"/proc/{process}/{name}")
    except OSError:
        return ""


def _read(path: str) -> str:
    """A file's text. It is empty if the process or cgroup has gone, or the cgroup is threaded."""
    try:
        return disk.read_text(path)
    except OSError as error:
        if error.errno in (errno.ESRCH, errno.ENODEV, errno.EOPNOTSUPP):
            return ""
        raise
