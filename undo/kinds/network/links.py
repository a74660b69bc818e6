"""Reads, creates, changes and deletes links."""

import errno
import struct

from hostundo.undo.kinds.network import attributes
from hostundo.undo.kinds.network.attributes import RAW, TEXT, U32, Layout, link_index, link_name
from hostundo.undo.model import State
from hostundo.undo.system import iproute, netlink
from hostundo.undo.system.programs import decode, encode

SET, GET = 19, 18
HEADER = struct.Struct("4xi8x")  # the link's index
_UP, _LOOPBACK_INDEX, _ALIAS = 1, 1, 20
# What a link of each kind is created with, by our name and pyroute2's. None can change later.
_SETTINGS = {
    "macvlan": {"mode": "macvlan_mode"},
    "vlan": {"id": "vlan_id"},
    "vrf": {"table": "vrf_table"},
    "vxlan": {
        "id": "vxlan_id",
        "remote": "vxlan_group",
        "remote6": "vxlan_group6",
        "local": "vxlan_local",
        "local6": "vxlan_local6",
        "learning": "vxlan_learning",
        "external": "vxlan_collect_metadata",
        "port": "vxlan_port",
    },
}
_PARENT_ARGUMENT = {"vxlan": "vxlan_link", "veth": "peer"}
_SOURCE_MODE = "16"  # logs hold this mode of a macvlan by its number
_LISTED: Layout = {
    3: ("name", TEXT),
    5: ("parent", U32),
    10: ("master", U32),
    18: ("info", attributes.nested({1: ("kind", TEXT), 2: ("data", RAW)})),
    37: ("parent_namespace", RAW),
}


def read(name: str) -> State:
    try:
        (link,) = iproute.call("link", "get", ifname=encode(name))
    except OSError as error:
        if error.errno != errno.ENODEV:
            raise
        return {"exists": False}
    kind, settings = link.get(("linkinfo", "kind")), {}
    for ours, theirs in _SETTINGS.get(kind, {}).items():
        if (value := link.get(("linkinfo", "data", theirs))) is not None:
            value = _SOURCE_MODE if value == "source" else value
            settings[ours] = bool(value) if ours in ("learning", "external") else value
    parent = link.get("link") if link.get("link_netnsid") is None else None
    carrier = link.get(("linkinfo", "data", "vxlan_link")) if kind == "vxlan" else None
    alias = link.get("ifalias", "")  # bytes, if it is not UTF-8
    return {
        "exists": True,
        "kind": kind,
        "parent": link_name(carrier or parent),
        "settings": settings,
        "up": bool(link["flags"] & _UP),
        "mtu": link.get("mtu"),
        "master": link_name(link.get("master")),
        "alias": decode(alias) if isinstance(alias, bytes) else alias,
    }


def every() -> dict[str, State]:
    """The `kind`, `parent` and `master` of each link, by its name."""
    links = {
        HEADER.unpack_from(reply)[0]: attributes.unpack_known(_LISTED, reply[HEADER.size :])
        for reply in netlink.dump(GET, HEADER.pack(0))
    }
    names = {index: link["name"] for index, link in links.items()}
    found = {}
    for link in links.values():
        kind = link.get("info", {}).get("kind")
        if kind == "vxlan":
            link.update(attributes.unpack_known({3: ("parent", U32)}, link["info"]["data"]))
        parent = None if "parent_namespace" in link else names.get(link.get("parent"))
        master = names.get(link.get("master"))
        found[link["name"]] = {"kind": kind, "parent": parent, "master": master}
    return found


def is_registered(kind: str) -> bool:
    """Whether the kernel has this kind of link now. Asking in this way loads no module.

    The kernel ignores a filter by a kind that it does not know, and so lists lo too.
    """
    request = HEADER.pack(0) + attributes.pack(_LISTED, {"info": {"kind": kind}})
    replies = netlink.dump(GET, request)
    return all(HEADER.unpack_from(reply)[0] != _LOOPBACK_INDEX for reply in replies)


def create(name: str, state: State) -> None:
    kind, parent = state["kind"], state["parent"]
    arguments = {
        _SETTINGS[kind][setting]: "source" if value == _SOURCE_MODE else value
        for setting, value in state["settings"].items()
    }
    if parent:  # a veth's is its peer, which is created with it
        named = encode(parent) if kind == "veth" else link_index(parent)
        arguments[_PARENT_ARGUMENT.get(kind, "link")] = named
    iproute.call("link", "add", ifname=encode(name), kind=kind, **arguments)


def update(name: str, field: str, value: object) -> None:
    """Set a link's `alias`, `mtu`, `master` or `up`."""
    index = link_index(name)
    if field == "alias":  # pyroute2 appends a NUL, for which the longest aliases have no room
        netlink.change(SET, HEADER.pack(index) + netlink.attribute(_ALIAS, encode(str(value))))
    elif field == "master":
        iproute.call("link", "set", index=index, master=link_index(str(value)) if value else 0)
    elif field == "up":
        iproute.call("link", "set", index=index, state="up" if value else "down")
    else:
        iproute.call("link", "set", index=index, mtu=value)


def delete(name: str) -> None:
    iproute.call("link", "del", ifname=encode(name))
