"""Lists, adds and deletes routes.

An id holds what the kernel files a route under: `ipv4 10.0.0.0/8 table 254 metric 0`. Several
routes can share one, so each id has a list of paths.
"""

from __future__ import annotations

import errno
import socket
import struct
from collections.abc import Callable, Iterator, Sequence

from hostundo.undo.kinds.network import attributes
from hostundo.undo.kinds.network.attributes import FAMILIES, HEX, IP, LINK, U8, U32, Codec, Layout
from hostundo.undo.model import State
from hostundo.undo.system import iproute, netlink

MAIN = 254
TYPES = {"unicast": 1, "local": 2, "blackhole": 6, "unreachable": 7, "prohibit": 8, "throw": 9}
PROTOCOLS = {"redirect": 1, "kernel": 2, "boot": 3, "static": 4, "ra": 9, "dhcp": 16}
SCOPES = {"global": 0, "link": 253, "host": 254}
_NEW, _DELETE, _GET = 24, 25, 26
_COMMANDS = {
    "append": (_NEW, netlink.CREATE | netlink.APPEND),
    "replace": (_NEW, netlink.CREATE | netlink.REPLACE),
    "del": (_DELETE, 0),
}
# Family, the prefix lengths of `to` and `from`, tos, table, protocol, scope, type and flags.
_HEADER = struct.Struct("8BI")
_LENGTH_AT, _TABLE_AT, PROTOCOL_AT, TYPE_AT = 1, 4, 5, 7
_HOP = struct.Struct("HBB4s")  # length, flags, weight less one, link
_DEV, _VIA, _TABLE = 4, 5, 15  # attributes
_ONLINK, _CACHED = 0x4, 0x200
_MOST_TO_SEARCH_FOR = 32  # with more destinations than this, decoding is quicker
_PLAIN_FIELDS = {"type", "protocol", "scope", "via", "dev", "source", "onlink", "metrics"}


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
    _DEV: ("dev", LINK),
    _VIA: ("via", IP),
    6: ("metric", U32),
    7: ("source", IP),
    8: ("metrics", attributes.nested({2: ("mtu", U32)})),
    9: ("hops", Codec(_unpack_hops, lambda hops: b"".join(map(_pack_hop, hops)))),
    12: ("usage", HEX),
    _TABLE: ("table", U32),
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
    if "nexthop" in path or kind >= TYPES["blackhole"]:  # the kernel lists these, but rejects them
        path = {key: path[key] for key in path if key not in ("dev", "via", "hops", "onlink")}
    if family == socket.AF_INET6 and "hops" in path:  # IPv6 adds and deletes each hop by itself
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
        if not _HEADER.unpack_from(reply)[8] & _CACHED:  # a cached exception is not a route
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
        found.update(listing(family, table, _prefilter(by_length)))
    return {name: found.get(name, []) for name in names}


def _prefilter(by_length: dict[int, list[bytes]]) -> Callable[[bytes], bool]:
    """A quick test of undecoded routes, so that most of a large table is never decoded."""

    def may_match(reply: bytes) -> bool:
        wanted = by_length.get(reply[_LENGTH_AT], ())
        return len(wanted) > _MOST_TO_SEARCH_FOR or any(address in reply for address in wanted)

    return may_match


def _number_in(reply: bytes, type_: int) -> int | None:
    found = (value for code, value in netlink.each(reply[_HEADER.size :]) if code == type_)
    return next(map(U32.unpack, found), None)


def link_of(reply: bytes) -> int | None:
    """The index of the link that an undecoded route leaves by."""
    return _number_in(reply, _DEV)


def table_of(reply: bytes) -> int:
    """The table of an undecoded route. The header has room only for small numbers."""
    return reply[_TABLE_AT] if reply[_TABLE_AT] >= MAIN else _number_in(reply, _TABLE) or 0


def on_link(family: str, table: int) -> list[str]:
    """The networks that a table reaches with no gateway."""

    def direct(reply: bytes) -> bool:
        return all(code != _VIA for code, _ in netlink.each(reply[_HEADER.size :]))

    found = listing(family, table, direct)
    return [parse(name)["to"] for name in found if any("dev" in path for path in found[name])]


def change(command: str, name: str, path: State) -> None:
    """The command is `append`, `replace` or `del`."""
    key = parse(name)
    family, table, metric = FAMILIES[key["family"]], int(key["table"]), int(key["metric"])
    tos, flags = int(key.get("tos", 0)), _ONLINK if path.get("onlink") else 0
    protocol = attributes.value_of(PROTOCOLS, path["protocol"])
    scope = attributes.value_of(SCOPES, path["scope"])
    type_ = attributes.value_of(TYPES, path["type"])
    if command == "del" and family == socket.AF_INET6 and "via" in path:
        protocol = 0  # matches any: IPv6 lists every path of a route with the first one's protocol
    metrics = path.get("metrics", {})
    if path.keys() <= _PLAIN_FIELDS and metrics.keys() <= {"mtu"} and path["protocol"] != "0":
        iproute.call(
            "route", command, family=family, dst=key["to"], src=key.get("from"), tos=tos,
            table=table, priority=metric or None, proto=protocol, scope=scope, type=type_,
            flags=flags, gateway=path.get("via"), prefsrc=path.get("source"), metrics=metrics,
            oif=attributes.link_index(path["dev"]) if "dev" in path else None,
        )  # fmt: skip
        return
    # pyroute2 would drop a nexthop object or a metric that it does not know, and alter protocol 0.
    values, lengths = {**path, "table": table, "metric": metric}, {"from": "0"}
    for end in key.keys() & {"to", "from"}:
        values[end], lengths[end] = key[end].split("/")
    header = _HEADER.pack(
        family, int(lengths["to"]), int(lengths["from"]), tos, 0, protocol, scope, type_, flags
    )
    operation, how = _COMMANDS[command]
    netlink.change(operation, header + attributes.pack(_LAYOUT, values), how)
