"""Lists and detaches the BPF programs that netlink attaches to a link: tc filters and XDP."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from hostundo.undo.kinds.network import attributes, netlink
from hostundo.undo.kinds.network.attributes import RAW, TEXT, U32, Layout

_SET_LINK, _GET_LINK = 19, 18
_DELETE_QDISC, _GET_QDISC, _DELETE_FILTER, _GET_FILTER = 37, 38, 45, 46
_LINK_HEADER = struct.Struct("BxHiII")
_HEADER = struct.Struct("B3xiIII")  # family, link, handle, parent, priority and protocol
_QDISC_HANDLE, _QDISC_PARENT = 0xFFFF0000, 0xFFFFFFF1
_DIRECTIONS = {
    "clsact": {"ingress": 0xFFFFFFF2, "egress": 0xFFFFFFF3},
    "ingress": {"ingress": _QDISC_HANDLE},
}
_LAYOUT: Layout = {1: ("kind", TEXT), 2: ("options", RAW), 11: ("chain", U32)}
_BPF_OPTIONS: Layout = {7: ("label", TEXT), 11: ("program", U32)}
_XDP: Layout = {
    1: ("descriptor", attributes.number("i")),
    3: ("flags", U32),
    5: ("native", U32),
    6: ("generic", U32),
    7: ("offloaded", U32),
}
_LINK: Layout = {43: ("xdp", attributes.nested(_XDP))}
_XDP_MODES = {"generic": 2, "native": 4, "offloaded": 8}


class Filter(NamedTuple):
    direction: str
    priority: int
    program: int  # 0 for a filter of another kind
    label: str
    request: bytes  # names it to the kernel


def filters() -> dict[int, list[Filter]]:
    """By the index of each link that has a qdisc for them."""
    found = {}
    for reply in netlink.dump(_GET_QDISC, _HEADER.pack(0, 0, 0, 0, 0)):
        index = _HEADER.unpack_from(reply)[1]
        kind = attributes.unpack_known(_LAYOUT, reply[_HEADER.size :])["kind"]
        if kind in _DIRECTIONS:
            found[index] = [f for way in _DIRECTIONS[kind].items() for f in _on(index, *way)]
    return found


def _on(index: int, direction: str, parent: int) -> Iterator[Filter]:
    for reply in netlink.dump(_GET_FILTER, _HEADER.pack(0, index, 0, parent, 0)):
        _, _, handle, _, info = _HEADER.unpack_from(reply)
        values = attributes.unpack_known(_LAYOUT, reply[_HEADER.size :])
        options = values.pop("options", b"")
        if handle:  # the others only announce a priority
            bpf = attributes.unpack_known(_BPF_OPTIONS, options if values["kind"] == "bpf" else b"")
            request = _HEADER.pack(0, index, handle, parent, info)
            request += attributes.pack(_LAYOUT, values)
            yield Filter(
                direction, info >> 16, bpf.get("program", 0), bpf.get("label", ""), request
            )


def delete_filter(found: Filter) -> None:
    netlink.change(_DELETE_FILTER, found.request)


def delete_qdisc(index: int) -> None:
    """Its filters go with it."""
    netlink.change(_DELETE_QDISC, _HEADER.pack(0, index, _QDISC_HANDLE, _QDISC_PARENT, 0))


def xdp_programs() -> Iterator[tuple[int, str, int]]:
    """Each as its link's index, its mode and its id."""
    for reply in netlink.dump(_GET_LINK, _LINK_HEADER.pack(0, 0, 0, 0, 0)):
        xdp = attributes.unpack_known(_LINK, reply[_LINK_HEADER.size :]).get("xdp", {})
        index = _LINK_HEADER.unpack_from(reply)[2]
        yield from ((index, mode, xdp[mode]) for mode in _XDP_MODES if mode in xdp)


def detach_xdp(index: int, mode: str) -> None:
    values = {"xdp": {"descriptor": -1, "flags": _XDP_MODES[mode]}}
    request = _LINK_HEADER.pack(0, 0, index, 0, 0) + attributes.pack(_LINK, values)
    netlink.change(_SET_LINK, request)
