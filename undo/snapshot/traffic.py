"""The sections for what acts on a link's packets ahead of the firewall: tc, XDP and tcx.

The kernel itself is asked what is there, so a missing program is never taken for an empty list.
"""

from __future__ import annotations

import _socket
import errno
import re
import struct

from hostundo.undo.snapshot import Section, listed
from hostundo.undo.system.container import in_container
from hostundo.undo.system.netlink import dump, each, text
from hostundo.undo.system.programs import find_program, run

GET_LINKS, GET_QDISCS, GET_FILTERS = 18, 38, 46
LINK_HEADER = bytes(16)
TC_HEADER = struct.Struct("=4xiII4x")  # link, handle, parent
KIND, LINK_NAME, LINK_XDP = 1, 3, 43  # attributes
ROOT, INGRESS = 0xFFFFFFFF, 0xFFFFFFF1  # the parents of a link's own two qdiscs
FILTER_PARENTS = {"root": 0, "ingress": 0xFFFFFFF2, "egress": 0xFFFFFFF3}
XDP_MODES = {5: "driver", 6: "generic", 7: "offload"}
TCX_HOOKS = {"ingress": 46, "egress": 47}
# The kernel has no bpf call, or no such hook; or the link has just gone.
NOTHING_THERE = (errno.ENOSYS, errno.EINVAL, errno.ENODEV, errno.ENOENT)
# Numbers that the kernel hands out, and counts of users.
MOVING_NUMBERS = r"\b(id|index|ref|bind) \d+|(?<=police) 0x\w+"


def tc(unknown: dict[str, str]) -> Section:
    """Each link's root, ingress or clsact qdisc, and the filters directly on it."""
    found: Section = {}
    names = dict(_socket.if_nameindex())
    for header, attributes in _dump(GET_QDISCS, bytes(TC_HEADER.size)):
        index, handle, parent = TC_HEADER.unpack(header)
        if parent not in (ROOT, INGRESS) or index not in names:
            continue
        link, kind = names[index], text(attributes[KIND])
        place = "root" if parent == ROOT else kind
        if handle:  # Without one it is the default, which comes and goes with the link's state.
            found[f"{link} {place}"] = {"kind": kind}
        for hook in ("ingress", "egress") if place == "clsact" else (place,):
            if not _dump(GET_FILTERS, TC_HEADER.pack(index, 0, FILTER_PARENTS[hook])):
                continue
            if find_program("tc"):
                found[f"{link} {hook} filters"] = listed(_filters(link, hook))
            else:
                unknown[f"tc {link} {hook} filters"] = "tc is not installed"
    return found


def _filters(link: str, hook: str) -> list[str]:
    # To tc, "root" means a parent of that name, and no word means the root qdisc.
    command = ["tc", "filter", "show", "dev", link, *([] if hook == "root" else [hook])]
    shown = re.sub(MOVING_NUMBERS, "", run(command).output)
    return [" ".join(line.split()) for line in shown.split("\n") if line.strip()]


def xdp() -> Section:
    found: Section = {}
    for _, attributes in _dump(GET_LINKS, LINK_HEADER):
        for mode, value in each(attributes.get(LINK_XDP, b"")):
            if mode in XDP_MODES:
                name = f"{text(attributes[LINK_NAME])} {XDP_MODES[mode]}"
                found[name] = listed([_xdp_program(*struct.unpack("=I", value))])
    return found


def _xdp_program(program_id: int) -> str:
    try:
        return _describe(program_id)
    except PermissionError:
        return f"id {program_id}"


def tcx() -> Section | None:
    """None in a container that may not call bpf: it can neither see such programs nor add any."""
    found: Section = {}
    try:
        for index, link in _socket.if_nameindex():
            for direction, hook in TCX_HOOKS.items():
                if ids := _attached(index, hook):
                    found[f"{link} {direction}"] = listed(list(map(_describe, ids)))
    except PermissionError:
        if in_container():
            return None
        raise
    return found


def _attached(link_index: int, hook: int) -> list[int]:
    from hostundo.undo.system import bpf

    try:
        return bpf.query(link_index, hook)
    except OSError as error:
        if error.errno not in NOTHING_THERE:
            raise
        return []


def _describe(program_id: int) -> str:
    """A program's name and the hash of its code. Unlike its id, they outlast a reload."""
    from hostundo.undo.system import bpf

    name, tag, _ = bpf.program_info(program_id)
    return f"{name or 'unnamed'} tag {tag.hex()}"


def _dump(type_: int, header: bytes) -> list[tuple[bytes, dict[int, bytes]]]:
    """The header and attributes of each reply. A kernel built without the feature has none."""
    try:
        replies = dump(type_, header, strict=False)
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        return []
    return [(reply[: len(header)], dict(each(reply[len(header) :]))) for reply in replies]
