"""The undo log as a file: append-only JSON Lines, each numbered and checksummed."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any
from zlib import crc32

from hostundo.undo import VERSION, disk, places
from hostundo.undo.errors import HostundoError

FORMAT = 1
Record = dict[str, Any]

_SEAL = b',"crc":"%08x"}'
_SEAL_LENGTH = len(_SEAL % 0)
_BATCH = 500
_to_json = json.JSONEncoder(separators=(",", ":")).encode


def seal(record: Record) -> bytes:
    body = _to_json(record).encode()[:-1]
    return body + _SEAL % crc32(body) + b"\n"


def _is_sealed(line: bytes) -> bool:
    body = line[:-_SEAL_LENGTH]
    return bool(body) and line[-_SEAL_LENGTH:] == _SEAL % crc32(body)


def _unseal(lines: Iterable[bytes]) -> list[Record]:
    """Parsed together, records share the names of their fields, and take half the memory."""
    records: list[Record] = json.loads(b"[%s]" % b",".join(lines))
    for record in records:
        del record["crc"]
    return records


class Log:
    """Reads the bytes of a log, then appends to it.

    `promised` is how long the log was when a write last relied on it. Without that, a log cut
    short would look like a crash, and a value of ours could later pass for an original.
    """

    def __init__(self, data: bytes, promised: int = 0) -> None:
        self.data = data
        self.promised = promised
        self.length = 0  # up to the end of the last whole record
        self.count = 0
        self.damage: list[str] = []
        _refuse_newer(data[:4096].partition(b"\n")[0])

    @classmethod
    def open(cls) -> Log:
        promised = (disk.read(places.LOG_LENGTH) or b"").strip()
        return cls(disk.read(places.LOG) or b"", int(promised) if promised.isdigit() else 0)

    def records(self) -> Iterator[Record]:
        """Every record from `length` on that can be trusted."""
        lines = self._sealed_lines(self.length)
        while batch := dict(islice(lines, _BATCH)):
            for (position, line), record in zip(batch.items(), _unseal(batch.values())):
                if record["n"] <= self.count:
                    continue
                if record["n"] != self.count + 1 or position != self.length:
                    self.damage.append(
                        f"it is damaged between records {self.count} and {record['n']}"
                    )
                self.count, self.length = record["n"], position + len(line) + 1
                yield record
        if self.length < self.promised:
            lost = f"it is cut short or damaged after record {self.count}"
            self.damage.append(lost if self.data else "it is missing or empty")

    def _sealed_lines(self, position: int) -> Iterator[tuple[int, bytes]]:
        while (end := self.data.find(b"\n", position)) >= 0:
            if _is_sealed(line := self.data[position:end]):
                yield position, line
            position = end + 1

    def beginnings(self) -> Iterator[Record]:
        """The first record of each run, latest first, without reading the others."""
        start = len(self.data)
        while (found := self.data.rfind(b'"type":"begin"', 0, start)) >= 0:
            start, end = self.data.rfind(b"\n", 0, found) + 1, self.data.find(b"\n", found)
            if end >= 0 and _is_sealed(line := self.data[start:end]):
                yield from (record for record in _unseal([line]) if record["type"] == "begin")

    def append(self, records: Iterable[Record]) -> None:
        """Add records and flush them, first dropping the torn line that a crash may have left."""
        if not self.count:
            records = [{"format": FORMAT, "hostundo": VERSION}, *records]
        # A number is skipped after a lost tail, so that the damage stays visible.
        first = self.count + 1 + (self.length < self.promised)
        data = bytearray()
        for number, record in enumerate(records, first):
            data += seal({"n": number, **record})
        with open(places.LOG, "ab", opener=disk.open_private) as file:
            if file.tell() != self.length:
                file.truncate(self.length)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if not self.count:
            disk.sync([places.HOME, os.path.dirname(places.HOME)])
        self.count = first + data.count(b"\n") - 1
        self.length += len(data)
        self.promised = min(self.promised, self.length)

    def promise(self) -> None:
        """Note that the host is about to change on the word of what is logged so far."""
        descriptor = disk.open_private(places.LOG_LENGTH, os.O_WRONLY | os.O_CREAT)
        with open(descriptor, "wb") as file:
            file.write(b"%019d\n" % self.length)
        self.promised = self.length


def _refuse_newer(first_line: bytes) -> None:
    try:
        found = json.loads(first_line)["format"]
    except (ValueError, LookupError, TypeError):
        return
    if isinstance(found, int) and found > FORMAT:
        raise HostundoError(
            f"{places.LOG} has format {found}, and hostundo {VERSION} reads up to format {FORMAT}",
            code="newer-log",
            fix=f"upgrade hostundo, or run {places.LAUNCHER} on the host",
        )
