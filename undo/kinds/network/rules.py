"""Lists, adds and deletes policy rules.

An id is the whole rule: `ipv4 priority 100 from 10.0.0.0/8 table 7`. Copies of it differ only in
their protocol, which says who added them. The messages are raw, because pyroute2 drops selectors
that it does not know, and cannot add a second copy of a rule.
"""

import errno
import struct

from hostundo.undo.kinds.network import attributes
from hostundo.undo.kinds.network.attributes import FAMILIES, HEX, IP, TEXT, U8, U32, Codec, Layout
from hostundo.undo.model import State
from hostundo.undo.system import netlink

OURS = 104  # a protocol number that iproute2 lists for nobody
ACTIONS = {"lookup": 1, "goto": 2, "nop": 3, "blackhole": 6, "unreachable": 7, "prohibit": 8}
_NEW, _DELETE, _GET = 32, 33, 34
_HEADER = struct.Struct("5BxxBI")  # family, two prefix lengths, tos, table, action, flags
_INVERT = 0x2
_NUMBER = Codec(U32.unpack, lambda text: U32.pack(int(text)))
_LAYOUT: Layout = {
    6: ("priority", _NUMBER),
    2: ("from", IP),
    1: ("to", IP),
    10: ("fwmark", _NUMBER),
    16: ("fwmask", _NUMBER),
    3: ("iif", TEXT),
    17: ("oif", TEXT),
    14: ("suppress_prefixlength", _NUMBER),
    4: ("goto", _NUMBER),
    15: ("table", _NUMBER),
    18: ("padding", HEX),
    21: ("protocol", U8),
}
_ORDER = ["priority", "not", *(name for name, _ in _LAYOUT.values()), "tos", "action"]
_UNSET = {"table": 0, "suppress_prefixlength": 0xFFFFFFFF, "action": "lookup", "tos": 0, "not": 0}


def rule_id(family: str, rule: State) -> str:
    names = dict.fromkeys([*_ORDER, *sorted(rule)])
    given = (name for name in names if rule.get(name) not in (None, _UNSET.get(name)))
    return " ".join([family, *(f"{name} {rule[name]}" for name in given)])


def _parse(name: str) -> State:
    words = name.split()[1:]
    return dict(zip(words[::2], words[1::2]))


def every(family: str) -> list[tuple[str, int]]:
    """Ids with their protocols, in the kernel's order."""
    try:
        replies = netlink.dump(_GET, _HEADER.pack(FAMILIES[family], *bytes(6)))
    except OSError as error:
        if error.errno not in (errno.EAFNOSUPPORT, errno.EOPNOTSUPP):  # no policy routing
            raise
        return []
    found = []
    for reply in (reply for reply in replies if reply[0] == FAMILIES[family]):
        _, to_length, from_length, tos, _, action, flags = _HEADER.unpack_from(reply)
        rule = {"priority": 0, **attributes.unpack(_LAYOUT, reply[_HEADER.size :]), "tos": tos}
        rule.update({"not": int(bool(flags & _INVERT)), "padding": None})
        rule["action"] = attributes.name_of(ACTIONS, action)
        for end, length in (("to", to_length), ("from", from_length)):
            rule[end] = f"{rule[end]}/{length}" if length else None
        protocol = rule.pop("protocol", 0)
        found.append((rule_id(family, rule), protocol))
    return found


def _request(name: str, protocol: int) -> bytes:
    rule = _parse(name)
    lengths = {}
    for end in rule.keys() & {"to", "from"}:
        rule[end], lengths[end] = rule[end].split("/")
    header = _HEADER.pack(
        FAMILIES[name.split()[0]],
        int(lengths.get("to", 0)),
        int(lengths.get("from", 0)),
        int(rule.get("tos", 0)),
        0,
        attributes.value_of(ACTIONS, rule.get("action", "lookup")),
        _INVERT if "not" in rule else 0,
    )
    return header + attributes.pack(_LAYOUT, {**rule, "protocol": protocol})


def add(name: str, protocol: int) -> None:
    netlink.change(_NEW, _request(name, protocol), netlink.CREATE)


def delete(name: str, protocol: int) -> None:
    """Delete exactly this rule.

    The kernel deletes the first rule that has every selector we name, even if it has more. So each
    such rule ahead of ours is first copied to behind it, and then deleted along with ours.
    """
    listed = every(name.split()[0])
    named = {key: value for key, value in _parse(name).items() if key != "not"}
    ahead = listed[: listed.index((name, protocol))]
    in_the_way = [
        (other, owner)
        for other, owner in ahead
        if named.items() <= _parse(other).items()
        and _parse(other).get("action") == named.get("action")
        and protocol in (0, owner)
    ]
    for rule in in_the_way:
        add(*rule)
    for rule in [*in_the_way, (name, protocol)]:
        netlink.change(_DELETE, _request(*rule))
