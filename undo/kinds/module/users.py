"""What would break if a module were unloaded. Its reference count tells only part of that."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from functools import cached_property
from glob import glob

from hostundo.undo.system import disk
from hostundo.undo.system.kernel import legacy_tables
from hostundo.undo.system.mounts import read_mounts
from hostundo.undo.system.programs import run

# A tunnel module makes one of these in every namespace, by itself.
_FALLBACK_TUNNELS = re.compile(r"(tunl|sit|gre|gretap|erspan|ip_vti|ip6_vti|ip6tnl|ip6gre)0")
_TABLE_MODULE = re.compile(r"(ip|ip6|arp)table_(\w+)")


class Users:
    def of(self, module: str) -> str | None:
        """A phrase that names a user of a loaded module, or None if it has none."""
        folder = f"/sys/module/{module}"
        if holders := sorted(os.listdir(f"{folder}/holders")):
            return f"the module {holders[0]}"
        if disk.read(f"{folder}/refcnt") != b"0\n":
            return "something in the kernel"
        if devices := glob(f"{folder}/drivers/*/*/driver"):
            return f"the device {devices[0].split('/')[-2]}"
        if table := _TABLE_MODULE.fullmatch(module):
            return f"the firewall table {table[2]}" if table[2] in legacy_tables(table[1]) else None
        if module == "nf_tables":  # a table without rules holds no reference, and would go with it
            from hostundo.undo.kinds.firewall.live import nf_tables_names

            return next((f"the firewall table {name}" for name in nf_tables_names()), None)
        kinds = ["bridge"] if module == "br_netfilter" else _link_kinds(module)
        return next((f"the link {self._links[k]}" for k in kinds if k in self._links), None)

    @cached_property
    def _links(self) -> dict[str, str]:
        """One link of each kind, from any network namespace."""
        found: dict[str, str] = {}
        for path in _namespaces():
            command = ["nsenter", f"--net={path}", "ip", "-json", "-details", "link"]
            listing = run(command, check=False)
            if listing.status and not os.path.exists(path):
                continue
            for link in json.loads((run(command) if listing.status else listing).output):
                if "UP" in link["flags"] or not _FALLBACK_TUNNELS.fullmatch(link["ifname"]):
                    found.setdefault(link.get("linkinfo", {}).get("info_kind"), link["ifname"])
        return found


def _link_kinds(module: str) -> list[str]:
    aliases = run(["modinfo", "--field=alias", "--", module]).output
    return re.findall(r"(?m)^rtnl-link-(\S+)", aliases)


def _namespaces() -> list[str]:
    named = [mount.point for mount in read_mounts() if mount.root.startswith("net:")]
    paths = {}
    for path in [*glob("/proc/[0-9]*/ns/net"), *named, "/proc/1/ns/net"]:
        with suppress(FileNotFoundError, ProcessLookupError):
            paths[os.stat(path).st_ino] = path
    return list(paths.values())
