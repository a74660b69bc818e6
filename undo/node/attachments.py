"""The node's BPF programs on the host's own links and cgroup.

They go before the pins: a program whose map of tail calls is unpinned drops every packet.
"""

import errno
import os
import socket
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from hostundo.undo.kinds.network import traffic
from hostundo.undo.model import State
from hostundo.undo.node.claims import Claim
from hostundo.undo.node.named import Named, unique
from hostundo.undo.node.namespaces import Pins
from hostundo.undo.system import bpf, iproute
from hostundo.undo.system.kernel import kernel_lines
from hostundo.undo.system.processes import CGROUPS
from hostundo.undo.system.programs import encode
from hostundo.undo.system.walk import Met

_LINK_HOOKS = {46: "ingress", 47: "egress"}  # tcx
# Those on which a network plugin balances the host's sockets.
_CGROUP_HOOKS = {
    2: "sock_create", 3: "sock_ops", 8: "bind4", 9: "bind6", 10: "connect4", 11: "connect6",
    12: "post_bind4", 13: "post_bind6", 14: "sendmsg4", 15: "sendmsg6", 19: "recvmsg4",
    20: "recvmsg6", 29: "getpeername4", 30: "getpeername6", 34: "sock_release",
}  # fmt: skip


class Attachment(NamedTuple):
    names: tuple[str, ...]  # of the program, and of its filter
    pins: set[Claim]  # the claims of the pins that are this program, or its maps
    detach: Callable[[], None]


class Attachments(Named):
    """A program is the node's if it depends on the node's pins, or has a claimed name."""

    sorts = ("bpf", "bpf-program")
    noun = "bpf"
    field = "attached"

    def listing(self) -> Mapping[str, Any]:
        iproute.require()
        pins = Pins(self.context, self.going)
        node_objects = pins.node_objects() if all(claim.record for claim in pins.claims) else {}
        self._pinned = {}
        for path in (path for path, met in pins.listing().items() if met is Met.FILE):
            with suppress(FileNotFoundError if path in node_objects else OSError):
                self._pinned[path] = {} if os.path.islink(path) else _pinned_ids(path)
        owners = {
            pair: node_objects[path]
            for path in node_objects.keys() & self._pinned.keys()
            for pair in self._pinned[path].items()
        }
        found: dict[str, Attachment] = {}
        for place, number, label, detach in self._attached():
            program, ids = "", [("prog_id", number)]
            with suppress(FileNotFoundError if owners else OSError):
                program, _, maps = bpf.program_info(number)
                ids += (("map_id", map_id) for map_id in maps)
            claims = {owners[pair] for pair in ids if pair in owners}
            name = unique(f"{place} {label or program}", found)
            found[name] = Attachment((program, label), claims, detach)
        return found

    def _attached(self) -> Iterator[tuple[str, int, str, Callable[[], None]]]:
        """Each attachment's place, program and label, and how to end it."""
        # A BPF link comes first, since nothing else can detach its program.
        for path, ids in self._pinned.items():
            if "link_id" in ids and "prog_id" in ids:
                yield f"link {path}", ids["prog_id"], "", partial(_drop_link, path)
        links = dict(socket.if_nameindex())
        self._filters = traffic.filters()
        self._qdiscs = {index: links.get(index, "") for index in self._filters}
        for index, filters in self._filters.items():
            for found in (found for found in filters if found.program):
                place = f"tc {links.get(index)} {found.direction} {found.priority}"
                yield place, found.program, found.label, partial(self._drop_filter, index, found)
        for index, mode, number in traffic.xdp_programs():
            detach = partial(traffic.detach_xdp, index, mode)
            yield f"xdp {links.get(index)}", number, "", detach
        for index, name in links.items():
            for hook, direction in _LINK_HOOKS.items():
                for number in _programs_at(index, hook):
                    detach = partial(_detach, index, hook, number)
                    yield f"tcx {name} {direction}", number, "", detach
        for hook, name in _CGROUP_HOOKS.items():
            for number in _on_cgroup(_programs_at, hook):
                yield f"cgroup {name}", number, "", partial(_on_cgroup, _detach, hook, number)

    def matches(self, claim: Claim, name: str) -> bool:
        attachment = self.things[name]
        if claim.sort == "bpf":
            return claim in attachment.pins
        return any(fnmatchcase(called, claim.name) for called in attachment.names)

    def select(self) -> dict[str, Claim]:
        """Even one that was there at the claim cannot outlive a pin that it has come to use."""
        things = self.things.items()
        return {**super().select(), **{name: claim for name, one in things for claim in one.pins}}

    def host_state(self) -> State:
        return {"qdiscs": list(self._qdiscs.values())}

    def delete_one(self, name: str) -> None:
        self.things[name].detach()

    def _drop_filter(self, index: int, found: traffic.Filter) -> None:
        """Delete a filter. The last goes with the node's qdisc, so a kill cannot leave that."""
        hosts = any(self._qdiscs[index] in c.record.get("qdiscs", ()) for c in self.logged)
        if self._filters[index] == [found] and not hosts:
            traffic.delete_qdisc(index)
        else:
            traffic.delete_filter(found)
        self._filters[index].remove(found)


def _drop_link(path: str) -> None:
    """Unpinning alone detaches a link only some time later, and not while anyone holds it."""
    with suppress(OSError), _pin(path) as descriptor:  # some types of link end only with their pin
        bpf.call(bpf.LINK_DETACH, struct.pack("=I", descriptor))
    os.unlink(path)


def _on_cgroup(call: Callable[..., Any], *arguments: int) -> Any:
    descriptor = os.open(CGROUPS, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return call(descriptor, *arguments)
    finally:
        os.close(descriptor)


@contextmanager
def _pin(path: str) -> Iterator[int]:
    _name, address = bpf.buffer(encode(path))
    with bpf.opened(bpf.OBJ_GET, struct.pack("=Q", address)) as descriptor:
        yield descriptor


def _pinned_ids(path: str) -> dict[str, int]:
    """The ids of what is pinned there: `map_id`, `prog_id`, or `link_id` with its `prog_id`."""
    with _pin(path) as descriptor:
        rows = (line.split(":\t") for line in kernel_lines(f"/proc/self/fdinfo/{descriptor}"))
        return {row[0]: int(row[1]) for row in rows if row[0] in ("map_id", "prog_id", "link_id")}


def _programs_at(target: int, hook: int) -> list[int]:
    try:
        return bpf.query(target, hook)
    except OSError as error:
        # No such hook or link; or a container without bpf(2), where nothing could attach one.
        if error.errno in (errno.EINVAL, errno.ENODEV, errno.ENOSYS, errno.EPERM):
            return []
        raise


def _detach(target: int, hook: int, number: int) -> None:
    with bpf.opened(bpf.PROG_BY_ID, struct.pack("=I", number)) as descriptor:
        bpf.call(bpf.PROG_DETACH, struct.pack("=III", target, descriptor, hook))
