"""Lists, makes, sets and deletes links."""

from __future__ import annotations

import errno
import struct
from collections.abc import Iterator

from hostundo.undo.kinds.network import attributes, netlink
from hostundo.undo.kinds.network.attributes import IP, LINK, RAW, TEXT, U8, U16, U32, Form, Layout
from hostundo.undo.model.resource import State
from hostundo.undo.system.programs import encode

_NEW, _DELETE, _GET = 16, 17, 18
_HEADER = struct.Struct("BxHiII")
_UP = 1
_FLAG = Form(any, U8.pack)
_MODES = {"private": 1, "vepa": 2, "bridge": 4, "passthru": 8}
_MODE = Form(
    lambda data: attributes.name_of(_MODES, U32.unpack(data)),
    lambda name: U32.pack(attributes.value_of(_MODES, name)),
)
_INFO = attributes.nested({1: ("kind", TEXT), 2: ("data", RAW)})
_LAYOUT: Layout = {
    3: ("name", TEXT),
    4: ("mtu", U32),
    5: ("parent", U32),
    10: ("master", LINK),
    18: ("info", _INFO),
    20: ("alias", Form(TEXT.unpack, encode)),
    37: ("elsewhere", RAW),  # its parent is in another namespace
}
# What a link of each kind is made with. A change to one of these makes the link again.
SETTINGS: dict[str, Layout] = {
    "bridge": {},
    "dummy": {},
    "macvlan": {1: ("mode", _MODE)},
    "veth": {},
    "vlan": {1: ("id", U16)},
    "vrf": {1: ("table", U32)},
    "vxlan": {
        1: ("id", U32),
        2: ("remote", IP),
        3: ("parent", LINK),
        4: ("local", IP),
        7: ("learning", _FLAG),
        15: ("port", attributes.number("!H")),
        16: ("remote6", IP),
        17: ("local6", IP),
        25: ("external", _FLAG),
    },
}


def _request(values: State, index: int = 0, up: bool | None = None) -> bytes:
    header = _HEADER.pack(0, 0, index, _UP if up else 0, 0 if up is None else _UP)
    return header + attributes.pack(_LAYOUT, values)


def _decode(reply: bytes) -> tuple[str, State]:
    found = attributes.unpack_known(_LAYOUT, reply[_HEADER.size :])
    kind = found.get("info", {}).get("kind")
    data = found.get("info", {}).get("data", b"")
    settings = attributes.unpack_known(SETTINGS.get(kind, {}), data)
    parent = 0 if "elsewhere" in found else found.get("parent", 0)
    return found["name"], {
        "exists": True,
        "kind": kind,
        "parent": settings.pop("parent", None) or LINK.unpack(U32.pack(parent)),
        "settings": settings,
        "up": bool(_HEADER.unpack_from(reply)[3] & _UP),
        "mtu": found["mtu"],
        "master": found.get("master"),
        "alias": found.get("alias", ""),
    }


def read(name: str) -> State:
    try:
        return _decode(netlink.change(_GET, _request({"name": name}))[0])[1]
    except OSError as error:
        if error.errno != errno.ENODEV:
            raise
        return {"exists": False}


def every() -> Iterator[tuple[str, State]]:
    for reply in netlink.dump(_GET, _request({})):
        try:
            yield _decode(reply)
        except OSError:  # its parent or master went while we listed
            name = attributes.unpack_known({3: _LAYOUT[3]}, reply[_HEADER.size :])["name"]
            if (state := read(name))["exists"]:
                yield name, state


def is_registered(kind: str) -> bool:
    """Asks without loading a module: a filter by an unknown kind is ignored, so lo gets through."""
    replies = netlink.dump(_GET, _request({"info": {"kind": kind}}))
    return all(_HEADER.unpack_from(reply)[2] != 1 for reply in replies)


def create(name: str, state: State) -> None:
    kind, parent = state["kind"], state["parent"]
    values: State = {"name": name}
    settings = dict(state["settings"])
    if parent and kind == "vxlan":
        settings["parent"] = parent
    elif parent and kind != "veth":
        values["parent"] = attributes.link_index(parent)
    data = attributes.pack(SETTINGS.get(kind, {}), settings)
    if parent and kind == "veth":
        data = attributes.pack({1: ("peer", RAW)}, {"peer": _request({"name": parent})})
    values["info"] = {"kind": kind, **({"data": data} if data else {})}
    netlink.change(_NEW, _request(values), netlink.CREATE | netlink.EXCLUSIVE)


def update(name: str, values: State) -> None:
    request = _request(values, attributes.link_index(name), values.get("up"))
    netlink.change(_NEW, request)


def delete(name: str) -> None:
    netlink.change(_DELETE, _request({"name": name}))
