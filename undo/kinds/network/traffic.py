"""Lists and detaches the BPF programs that netlink attaches to a link: tc filters and XDP."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from hostundo.undo.kinds.network import attributes, links
from hostundo.undo.kinds.network.attributes import RAW, TEXT, U32, Layout
from hostundo.undo.system import iproute, netlink

_GET_QDISC, _DELETE_FILTER, _GET_FILTER = 38, 45, 46
_HEADER = struct.Struct("B3xiIII")  # family, link, handle, parent, priority and protocol
_QDISC_HANDLE, _QDISC_PARENT = 0xFFFF0000, 0xFFFFFFF1
_DIRECTIONS = {
    "clsact": {"ingress": 0xFFFFFFF2, "egress": 0xFFFFFFF3},
    "ingress": {"ingress": _QDISC_HANDLE},
}
_LAYOUT: Layout = {1: ("kind", TEXT), 2: ("options", RAW), 11: ("chain", U32)}
_BPF_OPTIONS: Layout = {7: ("label", TEXT), 11: ("program", U32)}
_XDP: Layout = {5: ("native", U32), 6: ("generic", U32), 7: ("offloaded", U32)}
_LINK: Layout = {43: ("xdp", attributes.nested(_XDP))}
_XDP_MODES = {"generic": 2, "native": 4, "offloaded": 8}


class Filter(NamedTuple):
    direction: str
    priority: int
    program: int  # 0 for a filter of another kind
    label: str
    request: bytes  # the message body that identifies it


def filters() -> dict[int, list[Filter]]:
    """The filters on each link that has an ingress or clsact qdisc, by the link's index."""
    found = {}
    for reply in netlink.dump(_GET_QDISC, _HEADER.pack(0, 0, 0, 0, 0)):
        index = _HEADER.unpack_from(reply)[1]
        kind = attributes.unpack_known(_LAYOUT, reply[_HEADER.size :])["kind"]
        if kind in _DIRECTIONS:
            found[index] = [f for way in _DIRECTIONS[kind].items() for f in _list(index, *way)]
    return found


def _list(index: int, direction: str, parent: int) -> Iterator[Filter]:
    for reply in netlink.dump(_GET_FILTER, _HEADER.pack(0, index, 0, parent, 0)):
        _, _, handle, _, info = _HEADER.unpack_from(reply)
        values = attributes.unpack_known(_LAYOUT, reply[_HEADER.size :])
        options = values.pop("options", b"")
        if handle:  # the others only announce a priority
            bpf = attributes.unpack_known(_BPF_OPTIONS, options if values["kind"] == "bpf" else b"")
            request = _HEADER.pack(0, index, handle, parent, info)
            request += attributes.pack(_LAYOUT, values)
            program, label = bpf.get("program", 0), bpf.get("label", "")
            yield Filter(direction, info >> 16, program, label, request)


def delete_filter(found: Filter) -> None:
    netlink.change(_DELETE_FILTER, found.request)  # pyroute2 cannot name the filter's chain


def delete_qdisc(index: int) -> None:
    """Delete a link's ingress or clsact qdisc, and with it the filters."""
    iproute.call("tc", "del", index=index, handle=_QDISC_HANDLE, parent=_QDISC_PARENT)


def xdp_programs() -> Iterator[tuple[int, str, int]]:
    """The link's index, the mode and the program's id, for each attached program."""
    for reply in netlink.dump(links.GET, links.HEADER.pack(0)):
        xdp = attributes.unpack_known(_LINK, reply[links.HEADER.size :]).get("xdp", {})
        index = links.HEADER.unpack_from(reply)[0]
        yield from ((index, mode, xdp[mode]) for mode in _XDP_MODES if mode in xdp)


def detach_xdp(index: int, mode: str) -> None:
    no_program = [("IFLA_XDP_FD", -1), ("IFLA_XDP_FLAGS", _XDP_MODES[mode])]
    iproute.call("link", "set", index=index, xdp={"attrs": no_program})
