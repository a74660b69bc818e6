"""Reads a bbolt database, such as containerd's. A reset cannot count on containerd to answer."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from hostundo.undo.model import HostundoError

_MAGIC = 0xED0CDAED
_PAGE = struct.Struct("=QHHI")  # id, flags, count, overflow
_META = struct.Struct("=IIIIQQQQQQ")  # magic, version, page size, flags, root..., txid, checksum
_BRANCH_ELEMENT, _LEAF_ELEMENT = struct.Struct("=IIQ"), struct.Struct("=IIII")
_BUCKET_HEADER = struct.Struct("=QQ")  # the root page, or 0 if the page follows inline
_BRANCH, _LEAF, _IS_BUCKET = 0x1, 0x2, 0x1
_PAGE_SIZES = (4096, 16384, 65536)


class Bucket:
    """A bucket is a tree of pages. Its values may be buckets in turn."""

    def __init__(self, data: memoryview, page_size: int, offset: int) -> None:
        self._data, self._page_size, self._offset = data, page_size, offset

    def buckets(self, *path: str) -> dict[str, Bucket]:
        """The buckets in this one, or in the one that `path` leads to."""
        found = {}
        for key, flags, start, _ in self._leaves():
            if flags & _IS_BUCKET:
                page = _BUCKET_HEADER.unpack_from(self._data, start)[0]
                offset = page * self._page_size if page else start + _BUCKET_HEADER.size
                found[key] = Bucket(self._data, self._page_size, offset)
        if not path:
            return found
        return found[path[0]].buckets(*path[1:]) if path[0] in found else {}

    def values(self) -> dict[str, bytes]:
        leaves = (leaf for leaf in self._leaves() if not leaf[1] & _IS_BUCKET)
        return {key: bytes(self._data[start:end]) for key, _, start, end in leaves}

    def _leaves(self) -> Iterator[tuple[str, int, int, int]]:
        """Each key, with its flags and where its value starts and ends."""
        pending, seen = [self._offset], set()
        while pending:
            offset = pending.pop()
            try:
                _, flags, count, _ = _PAGE.unpack_from(self._data, offset)
                if offset in seen or flags not in (_BRANCH, _LEAF):
                    raise _damaged()
                seen.add(offset)
                first = offset + _PAGE.size
                for at in range(first, first + count * _LEAF_ELEMENT.size, _LEAF_ELEMENT.size):
                    if flags == _BRANCH:
                        child = _BRANCH_ELEMENT.unpack_from(self._data, at)[2]
                        pending.append(child * self._page_size)
                        continue
                    kind, position, key_size, size = _LEAF_ELEMENT.unpack_from(self._data, at)
                    start = at + position + key_size
                    key = bytes(self._data[at + position : start]).decode(errors="replace")
                    yield key, kind, start, start + size
            except (struct.error, OverflowError):
                raise _damaged() from None


def root_bucket(data: bytes) -> Bucket | None:
    """The root bucket of the last committed transaction, or None if this is not bbolt."""
    metas = []
    for offset in (_PAGE.size, *(size + _PAGE.size for size in _PAGE_SIZES)):
        raw = data[offset : offset + _META.size]
        if len(raw) == _META.size:
            magic, _, page_size, _, root, _, _, _, transaction, checksum = _META.unpack(raw)
            if magic == _MAGIC and checksum == _fnv1a(raw[:-8]):
                metas.append((transaction, page_size, root))
    if not metas:
        return None
    _, page_size, root = max(metas)
    return Bucket(memoryview(data), page_size, root * page_size)


def _fnv1a(data: bytes) -> int:
    value = 0xCBF29CE484222325
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 % (1 << 64)
    return value


def _damaged() -> HostundoError:
    return HostundoError(
        "containerd's database is damaged, or changed as it was read; others may have images in it",
        code="unreadable",
        fix="run this again; if it is damaged and all its images may go, delete meta.db",
    )
