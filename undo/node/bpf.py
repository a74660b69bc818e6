"""The few calls of bpf(2) that find and detach a program. None loads or pins anything."""

from __future__ import annotations

import errno
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from hostundo.undo.system import bpf
from hostundo.undo.system.kernel import kernel_lines
from hostundo.undo.system.programs import encode


class Program(NamedTuple):
    name: str
    maps: frozenset[int]


@contextmanager
def _pin(path: str) -> Iterator[int]:
    _name, address = bpf.buffer(encode(path))
    with bpf.opened(bpf.OBJ_GET, struct.pack("=Q", address)) as descriptor:
        yield descriptor


def pinned(path: str) -> dict[str, int]:
    """The ids of what is pinned there: `map_id`, `prog_id`, or `link_id` with its `prog_id`."""
    with _pin(path) as descriptor:
        rows = (line.split(":\t") for line in kernel_lines(f"/proc/self/fdinfo/{descriptor}"))
        return {row[0]: int(row[1]) for row in rows if row[0] in ("map_id", "prog_id", "link_id")}


def program(number: int) -> Program:
    name, _, maps = bpf.program_info(number)
    return Program(name, frozenset(maps))


def attached(target: int, hook: int) -> list[int]:
    try:
        return bpf.query(target, hook)
    except OSError as error:
        # No such hook or link; or a container without bpf(2), where nothing could attach one.
        if error.errno in (errno.EINVAL, errno.ENODEV, errno.ENOSYS, errno.EPERM):
            return []
        raise


def detach(target: int, hook: int, number: int) -> None:
    with bpf.opened(bpf.PROG_BY_ID, struct.pack("=I", number)) as descriptor:
        bpf.call(bpf.PROG_DETACH, struct.pack("=III", target, descriptor, hook))


def detach_link(path: str) -> None:
    """Unpinning alone detaches a link only some time later, and not while anyone holds it."""
    with _pin(path) as descriptor:
        bpf.call(bpf.LINK_DETACH, struct.pack("=I", descriptor))
