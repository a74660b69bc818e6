"""The state of a whole host as plain data, and the differences between two such states."""

from __future__ import annotations

from hashlib import sha256
from typing import Any

from hostundo.undo.system.programs import encode

FORMAT = 1
LINE_LIMIT = 2000  # a longer listing is folded into its length and hash
ROOTS = ("/etc", "/opt", "/run", "/usr/local", "/var/lib")
# Stands for a firewall table that only its twin in the other section lists.
ELSEWHERE = {"listed": "elsewhere"}
# A snapshot leaves out the units in this state.
IDLE_UNIT = {"state": "stopped", "enablement": "none"}

Snapshot = dict[str, Any]
Section = dict[str, Any]


def iptables_twin(table: str) -> str | None:
    """The iptables id of an nftables table that iptables-nft would take for its own."""
    family, _, name = table.partition(" ")
    if family in ("ip", "ip6") and name in ("filter", "nat", "mangle", "raw", "security"):
        return f"nft {'ipv4' if family == 'ip' else 'ipv6'} {name}"
    return None


def digest(lines: list[str]) -> dict[str, Any]:
    return {"count": len(lines), "sha256": sha256(encode("\n".join(lines))).hexdigest()}


def listed(lines: list[str]) -> dict[str, Any]:
    return {"lines": lines} if len(lines) <= LINE_LIMIT else digest(lines)
