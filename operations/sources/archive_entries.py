"""Lists a tar or zip archive, and refuses one that is past a limit as early as it can."""

import bz2
import gzip
import io
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from hostundo.operations.base.budget import allow
from hostundo.operations.sources.items import MOST_ITEMS, too_large
from hostundo.undo.model import HostundoError, in_units
from hostundo.undo.store.contents import SAVE_LIMIT

NAME_LIMIT = 4096
HEADER_LIMIT = 128 << 10
SCAN_LIMIT = 4 * SAVE_LIMIT  # a compressed tar is read through, wanted or not
# A tar's size shows only as it is unpacked, so one that grows like a bomb is stopped early.
RATIO_LIMIT = 200
RATIO_APPLIES_FROM = 128 << 20

# The time that the budget allows, which is several times what the slowest compression needs.
_SECONDS_PER_ENTRY = 5e-3
_SECONDS_PER_BYTE = 5e-7
_READ_AHEAD = 128 << 10  # by Python's decompressors
_PIECE = 1 << 20
_LONGEST_STRETCH = 16 << 20  # that is looked at; even in gzip it holds more than SCAN_LIMIT
_DECOMPRESSORS: dict[type, Any] = {gzip.GzipFile: gzip, bz2.BZ2File: bz2, lzma.LZMAFile: lzma}
_EXTENSIONS = (b"L", b"K", b"x", b"X", b"g")  # headers that describe the next entry
_WITHOUT_DATA = (b"1", b"2", b"3", b"4", b"5", b"6")


class Entry(NamedTuple):
    name: str
    mode: int  # with the type
    size: int
    position: int  # of its data, which hard links share
    open: Callable[[], IO[bytes] | None]
    link: str | None = None


class Tally:
    """Adds up entries, and raises once they are past a limit."""

    def __init__(self, archive: Path, what: str, is_wanted: Callable[[str], bool]) -> None:
        self.archive, self.what, self.is_wanted = archive, what, is_wanted
        self.packed = archive.stat().st_size
        self.count = self.unpacked = self._taken = 0
        self.last = self._largest_before = 0  # sizes of entries

    def again(self) -> "Tally":
        return Tally(self.archive, self.what, self.is_wanted)

    def add(self, name: str, size: int) -> None:
        if size < 0:
            raise tarfile.HeaderError
        if len(name) > NAME_LIMIT:
            raise self.over(f"{NAME_LIMIT:,} characters for a name")
        self.count += 1
        self.unpacked += size
        self.last, self._largest_before = size, max(self._largest_before, self.last)
        self.take(name, size)
        if self.count > MOST_ITEMS:
            raise too_large(f"unpacked, {self.what}")
        if self.unpacked > SCAN_LIMIT:
            raise self.over(f"{in_units(SCAN_LIMIT)} for all that an archive holds")

    def take(self, name: str, size: int) -> None:
        self._taken += size if size and self.is_wanted(name) else 0
        if self._taken > SAVE_LIMIT:
            raise too_large(f"unpacked, {self.what}")

    def require_ordinary_ratio(self, read: int, of_last: int = 0) -> None:
        """`read` bytes of the archive have given the earlier entries, and `of_last` of the last.

        The largest file is left out, since one alone may well be an empty disk image.
        """
        done = self.unpacked - self.last + of_last - max(self._largest_before, of_last)
        if done > max(RATIO_APPLIES_FROM, RATIO_LIMIT * read):
            raise self.over_ratio()

    def over_ratio(self) -> HostundoError:
        limit = f"{RATIO_LIMIT} times its own size once it is unpacked"
        return self.over(limit, "unpack it yourself, and name the folder with `source`")

    def over(self, limit: str, fix: str = "") -> HostundoError:
        message = f"{self.what} is over the limit of {limit}"
        return HostundoError(message, code="too-large", fix=fix)


def entries(tally: Tally) -> Generator[Entry, None, None]:
    class Header(tarfile.TarInfo):
        __slots__ = ()

        def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
            """tarfile's hook for subclasses, which it calls before it reads an extension."""
            if self.type in _EXTENSIONS and not 0 <= self.size <= HEADER_LIMIT:
                raise tally.over(f"{in_units(HEADER_LIMIT)} for a header")
            return super()._proc_member(tar)  # type: ignore[misc,no-any-return]

    with tally.archive.open("rb") as file:
        try:
            tar = tarfile.open(fileobj=file, tarinfo=Header)  # noqa: SIM115
        except tarfile.ReadError:
            yield from _zip_entries(file, tally)
        else:
            with tar:
                yield from _tar_entries(tar, file, tally)


def _tar_entries(tar: tarfile.TarFile, file: IO[bytes], tally: Tally) -> Iterator[Entry]:
    files: dict[str, tarfile.TarInfo] = {}
    # A hard link to a file that was passed over means going back, and so unpacking from the start.
    # Those wait until the end, and are then read in one pass.
    waiting: dict[str, Entry] = {}
    skimmed = 0  # entries
    for info in tar:
        data = files.get(info.linkname, info) if info.islnk() else info
        files[info.name] = data
        tally.add(info.name, info.size if data is info else 0)
        tally.require_ordinary_ratio(file.tell())
        if info.offset < RATIO_APPLIES_FROM < info.size and type(tar.fileobj) in _DECOMPRESSORS:
            _foresee_ratio(tally, _DECOMPRESSORS[type(tar.fileobj)], info)
        if tally.count > 2 * skimmed and _may_end_past_a_limit(tally, file.tell()):
            _skim(ahead := tally.again(), tally.count)
            skimmed = max(ahead.count, tally.count)
        sort = stat.S_IFDIR if info.isdir() else stat.S_IFREG if data.isreg() else 0
        link = info.linkname if info.issym() else None
        mode = sort | stat.S_IMODE(info.mode)
        entry = Entry(info.name, mode, data.size, data.offset, partial(tar.extractfile, data), link)
        _allow_for(info.size)
        waiting.pop(info.name, None)
        if data is not info:
            tally.take(info.name, data.size)
        if data is not info and tally.is_wanted(info.name) and not tally.is_wanted(data.name):
            waiting[info.name] = entry
        else:
            yield entry
    reached = 0
    for entry in sorted(waiting.values(), key=lambda entry: entry.position):
        _allow_for(entry.position - reached + entry.size)
        reached = entry.position
        yield entry


def _allow_for(size: int) -> None:
    allow(_SECONDS_PER_ENTRY + size * _SECONDS_PER_BYTE)


def _may_end_past_a_limit(tally: Tally, read: int) -> bool:
    """Judges by how much has come out of the part of the archive that has been read."""
    if tally.count >= 256 and tally.count * tally.packed > (read - _READ_AHEAD) * MOST_ITEMS:
        return True
    earlier = tally.unpacked - tally.last
    swells = earlier > RATIO_LIMIT * read or tally.last > RATIO_LIMIT // 4 * tally.packed
    return swells and tally.unpacked > RATIO_APPLIES_FROM // 4


class _ShortReads(io.FileIO):
    """Keeps a decompressor from reading ahead, so that `tell` says how much it has used."""

    def read(self, size: int | None = -1) -> bytes:
        return super().read(min(size or 0, 32))


def _foresee_ratio(tally: Tally, module: Any, large: tarfile.TarInfo) -> None:
    """Refuses a tar whose blank data goes on far past this file, without unpacking the file.

    Blank data is the one kind that still repeats itself once it is compressed. So the length of
    that stretch of the archive, times its ratio, says how much will come out of it.
    """
    sample = RATIO_APPLIES_FROM // 2
    _allow_for(large.offset_data + sample)
    with _ShortReads(tally.archive) as short, module.open(short) as stream:
        stream.seek(large.offset_data)
        start = end = short.tell()
        while end - start < _LONGEST_STRETCH and _repeats(os.pread(short.fileno(), 2048, end)):
            end = min(end + 2048, tally.packed)
        if end > start:
            stream.seek(sample, io.SEEK_CUR)
            blank = (end - start) * sample / max(short.tell() - start, 32)
            # The file itself may be blank, and half as much again allows for error.
            if blank - 1.5 * large.size > max(RATIO_APPLIES_FROM, RATIO_LIMIT * start):
                raise tally.over_ratio()


def _repeats(packed: bytes) -> bool:
    return len(zlib.compress(packed, 1)) < 0.6 * len(packed)


def _skim(tally: Tally, at_least: int) -> None:
    """Adds up a tar from its bare headers, many times faster than tarfile lists it.

    It only brings a refusal forward. So it gives up at whatever is not a plain header, and after
    `at_least` entries as soon as the archive looks ordinary.
    """

    def looks_ordinary() -> bool:
        return tally.count >= at_least and not _may_end_past_a_limit(tally, file.tell())

    with tally.archive.open("rb") as file, tarfile.open(fileobj=file) as tar, suppress(ValueError):
        tar.fileobj.seek(0)
        read, extended = tar.fileobj.read, False
        while len(header := read(tarfile.BLOCKSIZE)) == tarfile.BLOCKSIZE:
            sort, size = header[156:157], int(header[124:136].strip(b" \0"), 8)
            size *= sort not in _WITHOUT_DATA
            follows_one, extended = extended, sort in _EXTENSIONS
            if size < 0 or sort == tarfile.GNUTYPE_SPARSE or (extended and size > HEADER_LIMIT):
                return
            if not extended:
                # With an extension or a prefix its name is another, which may not be wanted.
                name = header[:100].partition(b"\0")[0].decode(errors="replace")
                tally.add("" if follows_one or header[345] else name, size)
                _allow_for(size)
            left = size + -size % tarfile.BLOCKSIZE
            while left > _PIECE and read(_PIECE):
                left -= _PIECE
                tally.require_ordinary_ratio(file.tell(), size - left)
                if looks_ordinary():
                    return
            read(min(left, _PIECE))
            if tally.count % 64 == 0 and looks_ordinary():
                return


def _zip_entries(file: IO[bytes], tally: Tally) -> Iterator[Entry]:
    with zipfile.ZipFile(file) as opened:
        allow(len(opened.filelist) * _SECONDS_PER_ENTRY)
        for info in opened.filelist:  # a zip says what it holds before any of it is unpacked
            tally.add(info.filename, info.file_size)
        for position, info in enumerate(opened.filelist):
            _allow_for(info.file_size)
            mode, link = info.external_attr >> 16 or 0o644, None  # Windows gives no mode
            if stat.S_ISLNK(mode):
                with opened.open(info) as stream:
                    link = stream.read(NAME_LIMIT).decode(errors="replace")
            if not stat.S_IFMT(mode):
                mode |= stat.S_IFDIR if info.is_dir() else stat.S_IFREG
            read = partial(opened.open, info)
            yield Entry(info.filename, mode, info.file_size, position, read, link)
