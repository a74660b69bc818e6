"""Sends routing netlink requests through pyroute2, and gives the replies undecoded."""

from __future__ import annotations

import errno
import os
import struct
from collections.abc import Callable
from importlib import import_module
from typing import Any

from hostundo.undo.kinds.network.attributes import TEXT, unpack_known
from hostundo.undo.model.errors import HostundoError

REPLACE, EXCLUSIVE, CREATE, APPEND = 0x100, 0x200, 0x400, 0x800
_REQUEST, _MORE, _ACK, _INTERRUPTED, _DUMP = 0x1, 0x2, 0x4, 0x10, 0x300
_ERROR, _DONE = 2, 3
_HEADER = struct.Struct("IHHII")
_TRIES = 20

_opened: list[Any] = []


def change(operation: int, body: bytes, flags: int = 0) -> list[bytes]:
    """A refusal is an OSError, in the kernel's own words where it gives any."""
    return _exchange(operation, body, flags | _ACK, bool)[0]


def dump(operation: int, body: bytes, keep: Callable[[bytes], object] = bool) -> list[bytes]:
    """A whole listing. `keep` sees each reply first, so that the rest cost no memory."""
    for _ in range(_TRIES):
        replies, whole = _exchange(operation, body, _DUMP, keep)
        if whole:
            return replies
    raise HostundoError("the network kept changing while it was listed", code="unreadable")


def _socket() -> Any:
    """One for all of the process's requests."""
    if not _opened:
        # Only under strict checking does the kernel filter a listing.
        opened = import_module("pyroute2").IPRoute(strict_check=True, ext_ack=True, groups=0)
        opened.status["nlm_generator"] = False  # nlm_request reads this; IPRoute does not set it
        _opened.append(opened)
    return _opened[0]


def _exchange(
    operation: int, body: bytes, flags: int, keep: Callable[[bytes], object]
) -> tuple[list[bytes], bool]:
    route_socket, message = _socket(), import_module("pyroute2.netlink").nlmsg
    replies: list[bytes] = []
    endings: list[tuple[int, bytes]] = []
    seen_flags = 0

    def parse(data: bytes, offset: int, length: int) -> Any:
        nonlocal seen_flags
        _, kind, reply_flags, sequence, _ = _HEADER.unpack_from(data, offset)
        seen_flags |= reply_flags
        reply = bytes(data[offset + _HEADER.size : offset + length])
        ended = kind in (_ERROR, _DONE)
        if ended:
            endings.append((kind, reply))
        elif keep(reply):
            replies.append(reply)
        if not ended and offset:
            return None
        # pyroute2 stops at the first datagram that gives it no message, so each gives an empty one.
        token = message()
        token["header"].update(type=_DONE if ended else kind, flags=_MORE, sequence_number=sequence)
        return token

    class Request(message):  # type: ignore[misc,valid-type]
        def encode(self) -> None:
            sender = self["header"]["sequence_number"], self["header"]["pid"]
            size = _HEADER.size + len(body)
            self.data = _HEADER.pack(size, operation, flags | _REQUEST, *sender) + body

    route_socket.marshal.get_parser = lambda *_: parse
    list(route_socket.nlm_request(Request(), operation, flags | _REQUEST))
    kind, ending = endings[0]
    code = -struct.unpack_from("i", ending)[0]
    if code:
        echoed = _HEADER.size + len(body) if kind == _ERROR else 0
        words = unpack_known({1: ("why", TEXT)}, ending[4 + echoed :]).get("why")
        raise OSError(code, f"the kernel refused: {words or os.strerror(code)}")
    return replies, not seen_flags & _INTERRUPTED


def is_unsupported(error: OSError) -> bool:
    return error.errno in (errno.EAFNOSUPPORT, errno.EOPNOTSUPP)
