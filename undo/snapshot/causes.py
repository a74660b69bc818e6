"""Finds the package or account behind others' differences. Runs on the host.

A cause only groups a difference in reports. Unlike the `package` field, it excuses nothing.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from hostundo.undo.kinds.path.rows import ACCOUNTS
from hostundo.undo.model import EXPECTED, Difference
from hostundo.undo.snapshot.accounts import Accounts, read_accounts
from hostundo.undo.snapshot.allowlist import Patterns
from hostundo.undo.snapshot.explain import BOOKKEEPING, explain
from hostundo.undo.system.packages import DPKG_INFO

_GROUP_FILES = ("/etc/group", "/etc/gshadow")


def add_causes(differences: Sequence[Difference], earlier: Accounts | None = None) -> None:
    """Set each difference's `cause`. New accounts are found only if `earlier` ones are given."""
    known = [found for found in differences if "unknown" not in found and "package" not in found]
    with suppress(*EXPECTED):  # a broken package database must not stop a reset
        _by_packages(known)
        if earlier:
            _by_accounts([d for d in known if d["kind"] == "path" and "cause" not in d], earlier)


def _by_packages(differences: Sequence[Difference]) -> None:
    changed = {found["id"] for found in differences if found["kind"] == "package"}
    if not changed:
        return
    copies = [found.copy() for found in differences]
    explain(copies, changed, trust_scripts=False)
    is_bookkeeping = Patterns(BOOKKEEPING).match
    for found, copy in zip(differences, copies):
        folder, name = os.path.split(found["id"])
        if found["kind"] == "package":
            names = [found["id"]]
        elif found["kind"] == "path" and is_bookkeeping(found["id"]):
            stem = name.rpartition(".")[0] if folder == DPKG_INFO else ""
            names = sorted(changed & {stem, stem.partition(":")[0]})[-1:]
        elif "package" in copy:
            names = [copy["package"]]
        else:
            continue
        found["cause"] = {"kind": "package", "names": names}


def _by_accounts(paths: Sequence[Difference], earlier: Accounts) -> None:
    if not any(found["id"] in ACCOUNTS for found in paths):
        return
    now = read_accounts()
    users, groups = (_new(earlier[sort], now[sort]) for sort in ("user", "group"))
    own_groups = [name for name in groups if name not in users]
    # A second name for an old id, such as root's, does not account for that id's files.
    old_ids = set(earlier["user"].values())
    owners = {str(now["user"][name]): name for name in users if now["user"][name] not in old_ids}
    for found in paths:
        owner = owners.get((found["after"] or {}).get("owner", "").partition(":")[0])
        if found["id"].removesuffix("-") in _GROUP_FILES and own_groups:
            found["cause"] = {"kind": "group", "names": own_groups}
        elif found["id"] in ACCOUNTS and users:
            found["cause"] = {"kind": "user", "names": users}
        elif owner and found["before"] is None:
            found["cause"] = {"kind": "user", "names": [owner]}


def _new(earlier: Mapping[str, int], now: Mapping[str, int]) -> list[str]:
    """People first, since their ids lie above those that packages take. Root's go before all."""
    return sorted(now.keys() - earlier.keys(), key=lambda name: (bool(now[name]), -now[name], name))
