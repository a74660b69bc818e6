"""Lists, adds and deletes addresses. An id reads `eth0 192.0.2.1/24`."""

from __future__ import annotations

import socket
import struct

from hostundo.undo.kinds.network import attributes
from hostundo.undo.kinds.network.attributes import IP, TEXT, U32, Layout
from hostundo.undo.model import State
from hostundo.undo.system import iproute, netlink
from hostundo.undo.system.programs import encode

_GET = 22
_HEADER = struct.Struct("BBBBI")  # family, prefix length, flags, scope, link
_LAYOUT: Layout = {
    1: ("peer", IP),
    2: ("local", IP),
    3: ("label", TEXT),
    4: ("broadcast", IP),
    8: ("flags", U32),
    9: ("metric", U32),
}
NO_DAD = 0x2
_SECONDARY, _PERMANENT = 0x1, 0x80
# nodad, home, mngtmpaddr, noprefixroute and autojoin. The kernel sets the other flags itself.
_CHOSEN_FLAGS = NO_DAD | 0x10 | 0x100 | 0x200 | 0x400


def every(link: str | None = None) -> dict[str, State]:
    """The addresses of one link, or of all. `leased` and `secondary` are only ever read."""
    names = dict(socket.if_nameindex())
    index = next((index for index in names if names[index] == link), 0)
    if link and not index:
        return {}
    found = {}
    for reply in netlink.dump(_GET, _HEADER.pack(0, 0, 0, 0, index)):
        family, length, flags, scope, owner = _HEADER.unpack_from(reply)
        if family not in attributes.FAMILIES.values() or owner not in names:
            continue
        state = attributes.unpack_known(_LAYOUT, reply[_HEADER.size :])
        local = state.pop("local", state["peer"])
        defaults = {"peer": local, "label": names[owner]}
        found[f"{names[owner]} {local}/{length}"] = {
            "exists": True,
            **{name: value for name, value in state.items() if value != defaults.get(name)},
            "scope": scope,
            "flags": state.get("flags", flags) & _CHOSEN_FLAGS,
            "leased": not flags & _PERMANENT,
            "secondary": family == socket.AF_INET and bool(flags & _SECONDARY),
        }
    return found


def change(command: str, name: str, state: State) -> None:
    """The command is `add` or `del`."""
    link, address = name.split()
    local, length = address.split("/")
    iproute.call(
        "addr",
        command,
        index=attributes.link_index(link),
        family=attributes.family_of(local),
        local=local,
        prefixlen=int(length),
        address=state.get("peer", local),
        broadcast=state.get("broadcast"),
        label=encode(state["label"]) if "label" in state else None,
        scope=state["scope"],
        flags=state["flags"],
        rt_priority=state.get("metric"),
    )
