"""Finds the differences that installing some packages accounts for. Runs on the host."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from hostundo.undo.kinds.path.rows import ACCOUNTS
from hostundo.undo.model import Difference, Key
from hostundo.undo.snapshot.allowlist import Patterns
from hostundo.undo.store.log import Log
from hostundo.undo.system import packages as database
from hostundo.undo.system.folders import lineage

DATABASES = (
    "/var/lib/dpkg/status", "/var/lib/apt/extended_states", "/var/lib/rpm/rpmdb.sqlite",
    "/var/lib/rpm/Packages", "/usr/lib/sysimage/rpm/rpmdb.sqlite",
)  # fmt: skip
# What the package manager and its triggers keep up to date.
BOOKKEEPING = (
    "/var/lib/dpkg/*", "/var/lib/apt/*", "/var/lib/ucf/*", "/var/lib/rpm/*", "/var/lib/dnf/*",
    "/var/lib/tdnf/*", "/var/lib/alternatives/*", "/var/lib/systemd/deb-systemd-*",
    "/var/lib/systemd/catalog/*", "/var/lib/selinux/*", "/var/lib/shells.state",
    "/var/lib/initramfs-tools/*", "/var/lib/pam/*", "/etc/ld.so.cache", "/etc/mailcap",
    "/etc/shells", "/run/needrestart*", "/run/reboot-required*",
)  # fmt: skip
MAKES_ACCOUNTS = r"\b(adduser|addgroup|useradd|groupadd|usermod|systemd-sysusers)\b"
# Triggers may finish after the database was last written.
SLACK_SECONDS = 1


def explain_by_log(differences: list[Difference]) -> list[str]:
    """Explain by what this host's log says that we installed. Returns which of that is new."""
    # A package stays when it leaves the spec, so the whole log is asked.
    records = list(Log.open().records())
    written = {Key(r["kind"], r["id"]) for r in records if r.get("type") == "change"}
    changed = [found for found in differences if found["kind"] == "package"]
    ours = {found["id"] for found in changed if (found["kind"], found["id"]) in written}
    ours.update(name for record in records for name in record.get("packages", ()))
    explain(differences, ours)
    return [found["id"] for found in changed if found["before"] is None and found["id"] in ours]


def explain(
    differences: list[Difference], packages: Iterable[str], *, trust_scripts: bool = True
) -> None:
    """Set "package" on each difference that comes from these packages or their dependencies.

    Without `trust_scripts`, that an install script names an older file does not explain its change.
    """
    asked = sorted(packages)
    known = [found for found in differences if "unknown" not in found]
    if not asked or not known:
        return
    related = database.with_dependencies(asked)
    arrived = {
        found["id"]: found
        for found in known
        if found["kind"] == "package" and found["after"] and found["id"] in related
    }
    if not arrived:
        return
    for name, found in arrived.items():
        found["package"] = name
    paths = {found["id"]: found for found in known if found["kind"] == "path"}
    install = Install(arrived, next((name for name in asked if name in arrived), min(arrived)))
    if not trust_scripts:
        for path in ACCOUNTS + [path for path, found in paths.items() if found["before"]]:
            install.mentioned.pop(path, None)
    # Parents sort first, so a folder is explained before what is in it.
    for path in sorted(paths):
        if package := install.behind(paths[path], paths):
            paths[path]["package"] = package
    _explain_new_parents(paths)
    for found in known:
        if found["kind"] == "unit" and (package := install.of_unit(found["id"])):
            found["package"] = package


class Install:
    """What the packages that arrived ship and do. `main` stands for all of them together."""

    def __init__(self, arrived: Collection[str], main: str) -> None:
        self.main = main
        self.names = set(arrived)
        self.files = database.files_of(arrived)
        self.units = {
            os.path.basename(path): package
            for path, package in self.files.items()
            if os.path.dirname(path).endswith(("/systemd/system", "/init.d"))
        }
        self.bookkeeping = Patterns(BOOKKEEPING)
        self.finished = max(map(_changed_at, DATABASES)) + SLACK_SECONDS
        self.mentioned: dict[str, str] = {}
        scripts = database.install_scripts(arrived)
        for path, package in self.files.items():
            if os.path.dirname(path).endswith("/sysusers.d"):
                scripts[package] += " systemd-sysusers "
            elif os.path.dirname(path).endswith("/tmpfiles.d"):
                with suppress(OSError), open(path, errors="replace") as file:
                    scripts[package] += file.read()
        for package, script in sorted(scripts.items()):
            accounts = ACCOUNTS if re.search(MAKES_ACCOUNTS, script) else []
            for path in accounts + re.findall(r"(?:/[\w.+@-]+){2,}", script):
                self.mentioned.setdefault(re.sub("^/var/run/", "/run/", path), package)

    def of_unit(self, name: str) -> str | None:
        template = re.sub(r"@.*\.", "@.", name)
        return self.units.get(template) or self.units.get(name.removesuffix(".service"))

    def behind(self, difference: Difference, paths: dict[str, Difference]) -> str | None:
        path, old, new = difference["id"], difference["before"], difference["after"]
        if os.path.dirname(path) == database.DPKG_INFO:
            stem = os.path.basename(path).rpartition(".")[0]
            return next((name for name in (stem, stem.split(":")[0]) if name in self.names), None)
        if self.bookkeeping.match(path):
            return self.main
        if new is None or new["type"] == "mount":
            return None
        # Where the host had its own version of a file, the package's is put beside it.
        shipped_by = self.files.get(re.sub(r"\.(dpkg-dist|rpmnew)$", "", path))
        if shipped_by and (old is None or new["type"] != "directory"):
            return shipped_by
        # Enablement links, alternatives and runlevel links point at a shipped file.
        if "target" in new and (package := self.files.get(_destination(path, paths))):
            return package
        # What scripts made is the package's only if nobody has touched it since.
        if _changed_at(path) > self.finished and new["type"] != "directory":
            return None
        if path in self.mentioned and (old is None or new["type"] != "directory"):
            return self.mentioned[path]
        parent = paths.get(os.path.dirname(path))
        if old is None and parent and parent["before"] is None:
            return parent.get("package") if _changed_at(path) <= self.finished else None
        return None


def _explain_new_parents(paths: dict[str, Difference]) -> None:
    """A new folder that holds only what packages explain, such as a .wants, is theirs too."""
    foreign: set[str] = set()
    inherited: dict[str, str] = {}
    for path in sorted(paths, reverse=True):
        found = paths[path]
        if found["before"] is None and path in inherited and path not in foreign:
            found.setdefault("package", inherited[path])
        if "package" in found:
            inherited[os.path.dirname(path)] = found["package"]
        else:
            foreign.update(lineage(path))


def _destination(link: str, paths: dict[str, Difference]) -> str:
    """Follows only links that differ: the disk might lead into a mount that hangs."""
    seen = set()
    while link not in seen and link in paths and "target" in (entry := paths[link]["after"] or {}):
        seen.add(link)
        link = os.path.normpath(os.path.join(os.path.dirname(link), entry["target"]))
    return link


def _changed_at(path: str) -> float:
    try:
        return os.lstat(path).st_ctime
    except OSError:
        return 0
