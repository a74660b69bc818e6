"""The section for IPVS. It is read from /proc, since asking over netlink would load ip_vs."""

from __future__ import annotations

import _socket

from hostundo.undo.snapshot import Section
from hostundo.undo.snapshot.listing import listed
from hostundo.undo.system.kernel import kernel_lines

HEADING_LINES = 3


def virtual_services() -> Section:
    """Each virtual service, with its real servers as lines. Connection counts are left out."""
    settings: dict[str, str] = {}
    servers: dict[str, list[str]] = {}
    service = ""
    for line in kernel_lines("/proc/net/ip_vs")[HEADING_LINES:]:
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
