"""The undo log as a file: append-only JSON Lines, each numbered and checksummed."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any
from zlib import crc32

from hostundo.undo import VERSION
from hostundo.undo.model import HostundoError
from hostundo.undo.store import launcher, places
from hostundo.undo.store.contents import digest, names_in
from hostundo.undo.system import disk

FORMAT = 1
Record = dict[str, Any]

_SEAL = b',"crc":"%08x"}'
_SEAL_LENGTH = len(_SEAL % 0)
_BATCH = 500
_SAVE_SECONDS = 2  # from the last write of a saved content to its rename
_FOREIGN = "it is from another host, or from before this host's last reset"
_OLDER = "it is an older copy, which lacks the latest changes to this host"
_to_json = json.JSONEncoder(separators=(",", ":")).encode


def seal(record: Record) -> bytes:
    body = _to_json(record).encode()[:-1]
    return body + _SEAL % crc32(body) + b"\n"


def _is_sealed(line: bytes) -> bool:
    body = line[:-_SEAL_LENGTH]
    return bool(body) and line[-_SEAL_LENGTH:] == _SEAL % crc32(body)


def _unseal(lines: Iterable[bytes]) -> list[Record]:
    """Parse lines in one call, so that records share their field names and take half the memory."""
    records: list[Record] = json.loads(b"[%s]" % b",".join(lines))
    for record in records:
        del record["crc"]
    return records


class Log:
    """Reads the bytes of a log, then appends to it.

    `committed` is how long the log was when a write last relied on it. Without that, a log cut
    short would look like a crash, and a value of ours could later pass for an original. The
    `witness` says the same from outside our folder, in case all of that is replaced.
    """

    def __init__(
        self, data: bytes, committed: int = 0, witness: launcher.Witness | None = None
    ) -> None:
        self.data = data
        self.committed = committed
        self.length = 0  # up to the end of the last whole record
        self.count = 0
        self.damage: list[str] = []
        self.witness = witness
        self._identity = _identity(data)
        self._last_crc = ""  # of the record that was appended last
        # A foreign log's originals are not this host's.
        self.is_foreign = bool(witness and self._identity not in ("", witness.identity))
        self._suspicion = ""
        self._loss = ""  # why the log stops short of what has happened to the host
        _refuse_newer(data[:4096].partition(b"\n")[0])

    @classmethod
    def open(cls) -> Log:
        witness = launcher.read_witness()  # first, so that a run under way cannot put it ahead
        committed = (disk.read(places.LOG_LENGTH) or b"").strip()
        log = cls(
            disk.read(places.LOG) or b"", int(committed) if committed.isdigit() else 0, witness
        )
        if log.committed and not witness:
            with suppress(FileNotFoundError):  # a reset is just removing it
                log._detect_copy()
        return log

    def _detect_copy(self) -> None:
        """Detect a copied log by its file times. For hosts with no witness, such as 0.1.0's."""
        first_line = self.data[:4096].partition(b"\n")[0]
        header = _unseal([first_line])[0] if _is_sealed(first_line) else {}
        self.is_foreign = "machine" in header and header["machine"] != _machine()
        log = os.stat(places.LOG)
        if self.is_foreign or log.st_ctime_ns <= log.st_mtime_ns:
            return
        if not launcher.is_installed():
            self._suspicion = "it is a copy, put on a host that hostundo had left or never prepared"
        elif os.path.isdir(places.CONTENTS):
            named = names_in(self.data)
            unnamed = (e.stat() for e in os.scandir(places.CONTENTS) if e.name not in named)
            # A killed run leaves such contents too, but then nothing overwrites the log, and a
            # clone or a relabelling touches them along with it.
            saved = (s.st_ctime_ns for s in unnamed if s.st_ctime - s.st_mtime < _SAVE_SECONDS)
            if any(log.st_mtime_ns < time <= log.st_ctime_ns for time in saved):
                self._suspicion = _OLDER

    def records(self) -> Iterator[Record]:
        """Every record from `length` on that can be trusted."""
        lines = self._sealed_lines(self.length)
        while batch := dict(islice(lines, _BATCH)):
            for (position, line), record in zip(batch.items(), _unseal(batch.values())):
                if record["n"] <= self.count:
                    continue
                loss = record.pop("loss", "")
                if loss and loss not in self.damage:
                    self.damage.append(loss)
                    self._loss = loss
                if record["n"] != self.count + 1 + bool(loss) or position != self.length:
                    self.damage.append(
                        f"it is damaged between records {self.count} and {record['n']}"
                    )
                self.count, self.length = record["n"], position + len(line) + 1
                yield record
        if self._loss and (_FOREIGN in self.damage or not self.is_foreign):
            return  # the log tells of it already, and the checks below would only tell it again
        if self.length < self.committed:
            lost = f"it is cut short or damaged after record {self.count}"
            self._loss = lost if self.data else "it is missing or empty"
            self.damage.append(self._loss)
        elif mismatch := self._mismatch():
            self._loss = mismatch
            self.damage.insert(0, mismatch)
            self.committed = self.length + 1  # so that it stays damaged when more is appended

    def _mismatch(self) -> str:
        """Why a log that may be whole in itself does not explain this host."""
        if self.is_foreign:
            return _FOREIGN
        if self.witness and _crc_before(self.data, self.witness.length) != self.witness.crc:
            return _OLDER if self._identity else "it has been deleted since this host was changed"
        return self._suspicion

    def _sealed_lines(self, position: int) -> Iterator[tuple[int, bytes]]:
        while (end := self.data.find(b"\n", position)) >= 0:
            if _is_sealed(line := self.data[position:end]):
                yield position, line
            position = end + 1

    def begin_records(self) -> Iterator[Record]:
        """The first record of each run, latest first, without reading the others."""
        start = len(self.data)
        while (found := self.data.rfind(b'"type":"begin"', 0, start)) >= 0:
            start, end = self.data.rfind(b"\n", 0, found) + 1, self.data.find(b"\n", found)
            if end >= 0 and _is_sealed(line := self.data[start:end]):
                yield from (record for record in _unseal([line]) if record["type"] == "begin")

    def append(self, records: Iterable[Record]) -> None:
        """Add records and flush them, first dropping the torn line that a crash may have left."""
        if not self.count:
            origin = {"id": os.urandom(8).hex(), "machine": _machine()}
            records = [{"format": FORMAT, "hostundo": VERSION, **origin}, *records]
        # After a lost tail a number is skipped, which keeps the damage visible to any version.
        skips = self.length < self.committed
        first, data = self.count + 1 + skips, bytearray()
        for number, record in enumerate(records, first):
            why = {"loss": self._loss} if skips and number == first else {}
            data += seal({"n": number, **record, **why})
        with open(places.LOG, "ab", opener=disk.open_private) as file:
            if file.tell() != self.length:
                file.truncate(self.length)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if not self.count:
            disk.sync([places.HOME, os.path.dirname(places.HOME)])
            self._identity = _identity(bytes(data))
        self._last_crc = _crc_before(data, len(data)) or self._last_crc
        self.count = first + data.count(b"\n") - 1
        self.length += len(data)
        self.committed = min(self.committed, self.length)

    def commit_length(self) -> None:
        """Record the log's length, because the host is about to change on the strength of it."""
        self.renew_witness()
        descriptor = disk.open_private(places.LOG_LENGTH, os.O_WRONLY | os.O_CREAT)
        with open(descriptor, "wb") as file:
            file.write(b"%019d\n" % self.length)
        self.committed = self.length

    def renew_witness(self) -> None:
        """Point the launcher's witness at the end of the log, which must be synced already."""
        if self._identity and not self.damage:
            crc = self._last_crc or _crc_before(self.data, self.length)
            launcher.write_witness(launcher.Witness(self._identity, self.length, crc))


def _crc_before(data: bytes | bytearray, end: int) -> str:
    """The checksum of the record that ends there."""
    return data[end - 11 : end - 3].decode("latin-1") if end <= len(data) else ""


def _identity(data: bytes) -> str:
    """A digest of the log's first two records, which tells it from other logs, or ""."""
    lines = data[: data.find(b"\n", data.find(b"\n") + 1) + 1].splitlines()
    numbered = [line[:7] for line in lines] == [b'{"n":1,', b'{"n":2,']
    return digest(b"".join(lines))[:16] if numbered and all(map(_is_sealed, lines)) else ""


def _machine() -> str:
    """A digest of the machine id, which systemd asks to be kept private."""
    return digest(b"hostundo" + (disk.read("/etc/machine-id") or b""))[:16]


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
