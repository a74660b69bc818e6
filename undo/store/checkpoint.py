"""Keeps a long log quick to open, by remembering what its first part folds to.

It is only a cache. It counts only while it, and the part of the log that it stands for, still have
their checksums, so damage to the log is found just as it would be without it.
"""

from contextlib import suppress
from typing import Any
from zlib import crc32

from hostundo.undo import VERSION
from hostundo.undo.store import places
from hostundo.undo.store.log import Log
from hostundo.undo.system import disk

EVERY = 500  # records


def save(log: Log, layout: str, folded: dict[str, Any]) -> None:
    import pickle

    covered = crc32(memoryview(log.data)[: log.length])
    data = _header(layout) + pickle.dumps((log.length, log.count, covered, folded))
    with suppress(OSError), open(places.CHECKPOINT, "wb", opener=disk.open_private) as file:
        file.write(crc32(data).to_bytes(4, "big") + data)


def resume(log: Log, layout: str) -> dict[str, Any]:
    """Advance the log past the checkpoint, and return the ledger's fields at that point."""
    saved = disk.read(places.CHECKPOINT) or b""
    checksum, data = saved[:4], saved[4:]
    if not data.startswith(_header(layout)) or checksum != crc32(data).to_bytes(4, "big"):
        return {}
    import pickle

    length, count, covered, folded = pickle.loads(data[len(_header(layout)) :])
    if length > len(log.data) or covered != crc32(memoryview(log.data)[:length]):
        return {}
    log.length, log.count = length, count
    return dict(folded)


def _header(layout: str) -> bytes:
    """The file's header. With any other, its classes may have moved, so it is never unpickled."""
    return f"{VERSION} {layout}\n".encode()
