"""Installs with apt and dpkg."""

from __future__ import annotations

import fcntl
import os
import re
import struct
import time
from collections.abc import Sequence
from glob import glob

from hostundo.undo.kinds.package.installer import LOCK_WAIT, Forecast, Installer, attempt, require
from hostundo.undo.model import HostundoError
from hostundo.undo.system.programs import Finished, run

_LISTS = "/var/lib/apt/lists"
_LOCKS = (
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    f"{_LISTS}/lock",
    "/var/cache/apt/archives/lock",
)
_FRESH_FOR = 24 * 3600
_KEEP_CONFFILES = ("--force-confdef", "--force-confold")
_INSTALL = (
    *("apt-get", "install", "--quiet", "--yes", "--no-install-recommends"),
    "-oAPT::Cmd::Pattern-Only=true",  # or a name with a dot in it would be a regular expression
    "-oAPT::Get::AutomaticRemove=false",
    "-oDpkg::Use-Pty=false",
    f"-oDPkg::Lock::Timeout={LOCK_WAIT}",
    *(f"-oDpkg::Options::={option}" for option in _KEEP_CONFFILES),
)
_NO_CACHE_OR_LOG = ("-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache=", "-oDir::Log::Planner=")
_UNKNOWN = re.compile(r"E: Unable to locate package (\S+)|E: Package '(\S+)' has no installation")
_FLOCK = struct.Struct("hhqqi4x")


class Apt(Installer):
    def _rows(self) -> list[list[str]]:
        columns = "${db:Status-Abbrev}\t${Package}\t${Architecture}\t${Provides}\n"
        listing = run(["dpkg-query", "--show", "--showformat", columns]).output
        return [line.split("\t") for line in listing.splitlines()]

    def installed(self, names: Sequence[str]) -> set[str]:
        rows, found = self._rows(), set()
        native = {"all", *(row[2] for row in rows if row[1] == "dpkg")}
        for status, name, architecture, provides in rows:
            if status[1:] in ("i ", "t ", "W "):  # the last two only await triggers
                found.add(f"{name}:{architecture}")
                if architecture in native:
                    found.update([name], re.findall(r"(?:^|, )([^\s,]+)", provides))
        return found.intersection(names)

    def forecast(self, names: Sequence[str]) -> Forecast:
        tried = attempt([*_INSTALL, "--simulate", *_NO_CACHE_OR_LOG, "--", *names])
        missing = ["".join(groups) for groups in _UNKNOWN.findall(tried.errors)]
        fresh = _lists_are_fresh()
        return Forecast(
            unknown=missing if fresh else (),
            doubtful=() if fresh else missing,
            removed=re.findall(r"(?m)^(?:Remv|Purg) (\S+)", tried.output),
            upgraded=re.findall(r"(?m)^Inst (\S+) \[", tried.output),
        )

    def install(self, names: Sequence[str], *, new_sources: bool) -> None:
        self.finish()
        command = [*_INSTALL, "--no-remove", "--", *names, *self._half_unpacked()]
        if self._half_unpacked():
            command.insert(2, "--reinstall")
        if not new_sources:
            tried = _run_when_unlocked(command)
            # Fresher lists help only where apt did not get as far as running dpkg.
            if not tried.status or "E: Sub-process" in tried.errors:
                return require("apt-get", tried)
        refreshed = _run_when_unlocked(["apt-get", "update", "--quiet"])
        return require("apt-get", refreshed, _run_when_unlocked(command))

    def _half_unpacked(self) -> list[str]:
        return [f"{row[1]}:{row[2]}" for row in self._rows() if row[0][0] + row[0][2] == "iR"]

    def finish(self) -> None:
        _wait_for_locks()
        unconfigured = any(row[0][1] in "UF" for row in self._rows())
        if unconfigured or os.listdir("/var/lib/dpkg/updates"):
            # What this cannot configure lacks a dependency, which the install then brings.
            attempt(["dpkg", *_KEEP_CONFFILES, "--configure", "--pending"])


def _lists_are_fresh() -> bool:
    """Whether apt's lists were fetched in the last day, and since any source changed."""
    if not glob(f"{_LISTS}/*_Packages*") or not os.path.isdir(f"{_LISTS}/partial"):
        return False
    fetched = os.stat(f"{_LISTS}/partial").st_mtime
    sources = glob("/etc/apt/sources.list*") + glob("/etc/apt/sources.list.d/*")
    changed = max((os.lstat(path).st_ctime for path in sources), default=0)
    return fetched > max(changed, time.time() - _FRESH_FOR)


def _run_when_unlocked(command: Sequence[str]) -> Finished:
    _wait_for_locks()
    return attempt(command)


def _wait_for_locks() -> None:
    """apt itself waits for only one of its locks, and dpkg for none."""
    deadline = time.monotonic() + LOCK_WAIT
    while held := [(path, holder) for path in _LOCKS if (holder := _lock_holder(path))]:
        if time.monotonic() > deadline:
            message = f"process {held[0][1]} has held {held[0][0]} for {LOCK_WAIT} s"
            raise HostundoError(message, code="package-lock", fix="let it finish, and try again")
        time.sleep(0.25)


def _lock_holder(path: str) -> int | None:
    try:
        with open(path, "rb") as file:
            answer = fcntl.fcntl(file, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
    except FileNotFoundError:
        return None
    kind, *_, process = _FLOCK.unpack(answer)
    return None if kind == fcntl.F_UNLCK else int(process) or -1
