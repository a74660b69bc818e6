"""The sections for links, addresses, routes, rules and IPVS, in both IP families."""

import _socket
import json
import os
import re
from typing import Any

from hostundo.undo.snapshot import LINE_LIMIT, Section, digest, listed
from hostundo.undo.system.kernel import kernel_lines
from hostundo.undo.system.programs import run

LINK_FIELDS = {
    "mtu": "mtu", "address": "mac", "master": "master", "link": "parent", "ifalias": "alias",
    "txqlen": "txqlen", "group": "group", "altnames": "altnames",
}  # fmt: skip
CARRIER_FLAGS = ("LOWER_UP", "NO-CARRIER", "DORMANT", "M-DOWN", "UP")
# What a bridge or a bond works out for itself.
RUNNING_DETAILS = (
    "root_", "bridge_id", "topology_change", "fdb_n_learned", "active_slave", "ad_info",
)  # fmt: skip
IPVS_HEADING_LINES = 3


def links_and_addresses() -> dict[str, Section]:
    links, addresses = {}, {}
    for link in json.loads(run(["ip", "-json", "-details", "address", "show"]).output):
        name = link["ifname"]
        links[name] = _describe_link(link)
        for address in link.get("addr_info", ()):
            # Privacy addresses are replaced every few hours.
            if "local" in address and not address.get("temporary"):
                entry = {key: address[key] for key in ("scope", "broadcast") if key in address}
                if "address" in address:
                    entry["peer"] = address["address"]
                addresses[f"{name} {address['local']}/{address['prefixlen']}"] = entry
    return {"link": links, "address": addresses}


def _describe_link(link: dict[str, Any]) -> dict[str, Any]:
    info = link.get("linkinfo", {})
    entry = {
        "kind": info.get("info_kind", link.get("link_type")),
        "up": "UP" in link["flags"],
        "flags": " ".join(flag for flag in link["flags"] if flag not in CARRIER_FLAGS),
        **{ours: link[theirs] for theirs, ours in LINK_FIELDS.items() if link.get(theirs)},
    }
    if "xdp" in link:
        entry["xdp"] = True
    for key, value in info.get("info_data", {}).items():
        if not key.endswith("_timer") and not key.startswith(RUNNING_DETAILS):
            entry[f"{entry['kind']} {key}"] = value
    return entry


def routes() -> Section:
    """One entry a route, or one for all of a table and protocol where they are very many."""
    found: Section = {}
    for family in _families():
        text = run(["ip", f"-{family}", "-oneline", "route", "show", "table", "all"]).output
        if "expires" in text or "linkdown" in text or "offload" in text:
            text = re.sub(r" (expires -?\d+sec|linkdown|(rt_)?offload)\b", "", text)
        groups: dict[str, list[str]] = {}
        origin = re.compile(r" (?:table \S+(?: proto \S+)?|proto \S+)").search
        for line in text.split("\n")[:-1]:
            named = origin(line)
            groups.setdefault(named[0] if named else "", []).append(line)
        # These mirror the addresses.
        groups.pop(" table local proto kernel", None)
        for group, lines in groups.items():
            if len(lines) > LINE_LIMIT:
                found[f"ipv{family} all of{group or ' table main'}"] = digest(sorted(lines))
            else:
                found.update({_one_line(family, line): {} for line in lines})
    return found


def rules() -> Section:
    found: Section = {}
    for family in _families():
        listing = run(["ip", f"-{family}", "rule", "show"], check=False)
        # A kernel without policy routing has no rules; any other failure proves nothing.
        if listing.status and "not supported" not in listing.errors:
            listing = run(["ip", f"-{family}", "rule", "show"])
        for line in listing.output.split("\n")[:-1]:
            name = _one_line(family, line.replace("[detached]", ""))
            found[name] = {"copies": found[name].get("copies", 1) + 1} if name in found else {}
    return found


def _one_line(family: int, line: str) -> str:
    return " ".join([f"ipv{family}", *line.replace("\\\t", " ").split()])


def _families() -> tuple[int, ...]:
    return (4, 6) if os.path.exists("/proc/net/if_inet6") else (4,)


def virtual_services() -> Section:
    """Each virtual service, with its real servers as lines. Connection counts are left out.

    They are read from /proc, since asking over netlink would load ip_vs.
    """
    settings: dict[str, str] = {}
    servers: dict[str, list[str]] = {}
    service = ""
    for line in kernel_lines("/proc/net/ip_vs")[IPVS_HEADING_LINES:]:
        first, address, *rest = line.lower().split()
        if first == "->":
            servers[service].append(f"{_endpoint(address)} {rest[0]} weight {rest[1]}")
        else:
            is_mark = first == "fwm"
            service = f"fwmark {int(address, 16)}" if is_mark else f"{first} {_endpoint(address)}"
            settings[service] = " ".join(rest)
            # /proc spells a mark alike in both IP families, so a name may come twice.
            servers.setdefault(service, [])
    return {
        name: {"scheduler": settings[name], **listed(sorted(servers[name]))} for name in servers
    }


def _endpoint(hexadecimal: str) -> str:
    address, _, port = hexadecimal.rpartition(":")
    packed = bytes.fromhex(address.strip("[]").replace(":", ""))
    if len(packed) == 4:
        return f"{_socket.inet_ntop(_socket.AF_INET, packed)}:{int(port, 16)}"
    return f"[{_socket.inet_ntop(_socket.AF_INET6, packed)}]:{int(port, 16)}"
