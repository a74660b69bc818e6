"""Dumps from routing netlink, for a snapshot, which runs where pyroute2 has not been sent."""

from __future__ import annotations

import _socket
import errno
import os
import struct
from contextlib import closing

from hostundo.undo.model.errors import HostundoError
from hostundo.undo.system.netlink_attributes import each

Reply = tuple[bytes, dict[int, bytes]]  # the fixed header, and the attributes

_HEADER = struct.Struct("=IHHII")
_ERROR, _DONE = 2, 3
_DUMP_REQUEST, _INTERRUPTED = 0x301, 0x10
_TRIES = 20


def dump(operation: int, header: bytes) -> list[Reply]:
    """A whole listing. It is empty on a kernel that was built without such things."""
    for _ in range(_TRIES):
        if (replies := _try_dump(operation, header)) is not None:
            return replies
    raise HostundoError("the network kept changing while it was listed", code="unreadable")


def _try_dump(operation: int, header: bytes) -> list[Reply] | None:
    replies: list[Reply] = []
    with closing(_socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW)) as link:
        link.send(_HEADER.pack(_HEADER.size + len(header), operation, _DUMP_REQUEST, 0, 0) + header)
        while True:
            data = link.recv(1 << 17)
            while data:
                length, type_, flags, _, _ = _HEADER.unpack_from(data)
                body, data = data[_HEADER.size : length], data[(length + 3) & ~3 :]
                if flags & _INTERRUPTED:
                    return None
                if type_ in (_ERROR, _DONE):
                    code = -struct.unpack_from("=i", body)[0]
                    if code not in (0, errno.EOPNOTSUPP):
                        raise OSError(code, os.strerror(code))
                    return replies
                replies.append((body[: len(header)], dict(each(body[len(header) :]))))
