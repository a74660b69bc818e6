"""Lists, adds and deletes addresses. An id reads `eth0 192.0.2.1/24`."""

from __future__ import annotations

import socket
import struct

from hostundo.undo.kinds.network import attributes, netlink
from hostundo.undo.kinds.network.attributes import IP, RAW, TEXT, U32, Layout
from hostundo.undo.model.resource import State

_NEW, _DELETE, _GET = 20, 21, 22
_HEADER = struct.Struct("BBBBI")
_LAYOUT: Layout = {
    1: ("peer", IP),
    2: ("local", IP),
    3: ("label", TEXT),
    4: ("broadcast", IP),
    6: ("lifetimes", RAW),
    8: ("flags", U32),
    9: ("metric", U32),
}
NO_DAD = 0x2
_SECONDARY, _PERMANENT = 0x1, 0x80
_CHOSEN_FLAGS = NO_DAD | 0x10 | 0x100 | 0x200 | 0x400  # the others are the kernel's to set


def every(link: str | None = None) -> dict[str, State]:
    """`leased` and `secondary` say how an address stands now, and are never written."""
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
        usual = {"peer": local, "label": names[owner], "lifetimes": state.get("lifetimes")}
        found[f"{names[owner]} {local}/{length}"] = {
            "exists": True,
            **{name: value for name, value in state.items() if value != usual.get(name)},
            "scope": scope,
            "flags": state.get("flags", flags) & _CHOSEN_FLAGS,
            "leased": not flags & _PERMANENT,
            "secondary": family == socket.AF_INET and bool(flags & _SECONDARY),
        }
    return found


def _request(name: str, state: State) -> bytes:
    link, address = name.split()
    local, length = address.split("/")
    index = attributes.link_index(link)
    header = _HEADER.pack(attributes.family_of(local), int(length), 0, state["scope"], index)
    return header + attributes.pack(_LAYOUT, {"local": local, "peer": local, **state})


def add(name: str, state: State) -> None:
    netlink.change(_NEW, _request(name, state), netlink.CREATE | netlink.EXCLUSIVE)


def delete(name: str, state: State) -> None:
    netlink.change(_DELETE, _request(name, state))
