"""Lists, adds and deletes routes.

An id holds what the kernel files a route under: `ipv4 10.0.0.0/8 table 254 metric 0`. Several
routes can share one, so each id has a list of paths.
"""

from __future__ import annotations

import errno
import socket
import struct
from collections.abc import Callable, Iterator, Sequence

from hostundo.undo.kinds.network import attributes, netlink
from hostundo.undo.kinds.network.attributes import FAMILIES, HEX, IP, LINK, U8, U32, Form, Layout
from hostundo.undo.model.resource import State
from hostundo.undo.system.netlink_attributes import each

MAIN = 254
TYPES = {"unicast": 1, "local": 2, "blackhole": 6, "unreachable": 7, "prohibit": 8, "throw": 9}
PROTOCOLS = {"redirect": 1, "kernel": 2, "boot": 3, "static": 4, "ra": 9, "dhcp": 16}
SCOPES = {"global": 0, "link": 253, "host": 254}
_NEW, _DELETE, _GET = 24, 25, 26
_HEADER = struct.Struct("8BI")
_HOP = struct.Struct("HBB4s")
_ONLINK = 0x4
_FEW = 32


def _unpack_hops(data: bytes) -> list[State]:
    hops = []
    while data:
        length, flags, weight, index = _HOP.unpack_from(data)
        hop = {"dev": LINK.unpack(index), **attributes.unpack(_LAYOUT, data[_HOP.size : length])}
        hops.append({**hop, "weight": weight + 1, **({"onlink": True} if flags & _ONLINK else {})})
        data = data[length:]
    return hops


def _pack_hop(hop: State) -> bytes:
    rest = attributes.pack(_LAYOUT, {name: hop[name] for name in hop if name != "dev"})
    flags = _ONLINK if hop.get("onlink") else 0
    return _HOP.pack(_HOP.size + len(rest), flags, hop["weight"] - 1, LINK.pack(hop["dev"])) + rest


_LAYOUT: Layout = {
    1: ("to", IP),
    2: ("from", IP),
    4: ("dev", LINK),
    5: ("via", IP),
    6: ("metric", U32),
    7: ("source", IP),
    8: ("metrics", attributes.nested({2: ("mtu", U32)})),
    9: ("hops", Form(_unpack_hops, lambda hops: b"".join(map(_pack_hop, hops)))),
    12: ("usage", HEX),
    15: ("table", U32),
    20: ("preference", U8),
    30: ("nexthop", U32),
}


def route_id(to: str, table: int, metric: int) -> str:
    return f"{'ipv6' if ':' in to else 'ipv4'} {to} table {table} metric {metric}"


def parse(name: str) -> State:
    family, to, *words = name.split()
    return {"family": family, "to": to, **dict(zip(words[::2], words[1::2]))}


def _decode(reply: bytes) -> Iterator[tuple[str, State]]:
    family, length, from_length, tos, _, protocol, scope, kind, flags = _HEADER.unpack_from(reply)
    path = attributes.unpack(_LAYOUT, reply[_HEADER.size :])
    to = path.pop("to", "0.0.0.0" if family == socket.AF_INET else "::")
    name = route_id(f"{to}/{length}", path.pop("table"), path.pop("metric", 0))
    name += f" from {path.pop('from')}/{from_length}" if from_length else ""
    name += f" tos {tos}" if tos else ""
    path.pop("usage", None)
    path["type"] = attributes.name_of(TYPES, kind)
    path["protocol"] = attributes.name_of(PROTOCOLS, protocol)
    path["scope"] = attributes.name_of(SCOPES, scope)
    if flags & _ONLINK and "hops" not in path:
        path["onlink"] = True
    if not path.get("preference"):
        path.pop("preference", None)
    if "nexthop" in path or kind >= TYPES["blackhole"]:  # these are only shown, and not taken
        path = {key: path[key] for key in path if key not in ("dev", "via", "hops", "onlink")}
    if family == socket.AF_INET6 and "hops" in path:  # each was added, and can go, by itself
        for hop in path.pop("hops"):
            plain = {key: hop[key] for key in hop if key != "weight"}
            yield name, {**path, **(plain if hop["weight"] == 1 else {"hops": [hop]})}
    else:
        yield name, path


def listing(
    family: str, table: int = 0, keep: Callable[[bytes], object] = bool
) -> dict[str, list[State]]:
    number = FAMILIES[family]
    request = _HEADER.pack(number, *bytes(8)) + attributes.pack(_LAYOUT, {"table": table})
    try:
        replies = netlink.dump(_GET, request, lambda r: r[0] == number and keep(r))
    except OSError as error:
        if error.errno != errno.ENOENT:  # a table exists only once it has had a route
            raise
        replies = []
    found: dict[str, list[State]] = {}
    for reply in replies:
        if not _HEADER.unpack_from(reply)[8] & 0x200:  # a cached exception is not a route
            for name, path in _decode(reply):
                found.setdefault(name, []).append(path)
    return found


def read(names: Sequence[str]) -> dict[str, list[State]]:
    tables: dict[tuple[str, int], dict[int, list[bytes]]] = {}
    for key in map(parse, names):
        address, length = key["to"].split("/")
        by_length = tables.setdefault((key["family"], int(key["table"])), {})
        by_length.setdefault(int(length), []).append(IP.pack(address) if int(length) else b"")
    found = {}
    for (family, table), by_length in tables.items():
        found.update(listing(family, table, _sieve(by_length)))
    return {name: found.get(name, []) for name in names}


def _sieve(by_length: dict[int, list[bytes]]) -> Callable[[bytes], bool]:
    """Spares decoding the rest of a large table."""

    def may_match(reply: bytes) -> bool:
        wanted = by_length.get(reply[1], ())
        return len(wanted) > _FEW or any(address in reply for address in wanted)

    return may_match


def link_of(reply: bytes) -> int | None:
    """The index of the link that an undecoded route leaves by."""
    return next((U32.unpack(v) for code, v in each(reply[_HEADER.size :]) if code == 4), None)


def on_link(family: str, table: int) -> list[str]:
    """The networks that a table reaches with no gateway."""

    def direct(reply: bytes) -> bool:
        return all(code != 5 for code, _ in each(reply[_HEADER.size :]))

    found = listing(family, table, direct)
    return [parse(name)["to"] for name in found if any("dev" in path for path in found[name])]


def _request(name: str, path: State) -> bytes:
    key = parse(name)
    values = {**path, "table": int(key["table"]), "metric": int(key["metric"])}
    values["to"], length = key["to"].split("/")
    from_length = "0"
    if "from" in key:
        values["from"], from_length = key["from"].split("/")
    header = _HEADER.pack(
        FAMILIES[key["family"]],
        int(length),
        int(from_length),
        int(key.get("tos", 0)),
        0,
        attributes.value_of(PROTOCOLS, path["protocol"]),
        attributes.value_of(SCOPES, path["scope"]),
        attributes.value_of(TYPES, path["type"]),
        _ONLINK if path.get("onlink") else 0,
    )
    return header + attributes.pack(_LAYOUT, values)


def add(name: str, path: State, flags: int) -> None:
    netlink.change(_NEW, _request(name, path), netlink.CREATE | flags)


def delete(name: str, path: State) -> None:
    if name.startswith("ipv6") and "via" in path:  # the gateway is exact; the protocol may not be
        path = {**path, "protocol": "0"}
    netlink.change(_DELETE, _request(name, path))
