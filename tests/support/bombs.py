"""Makes small archives that unpack to a great deal, without ever holding that much."""

import bz2
import gzip
import lzma
import struct
import tarfile
import zlib

MIB = 1 << 20
END = bytes(1024)
# All three formats let compressed pieces follow each other, so one piece can be repeated.
PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "tar": bytes}


def header(name, size=0, sort=tarfile.REGTYPE, link=""):
    info = tarfile.TarInfo(name)
    info.size, info.type, info.linkname = size, sort, link
    return info.tobuf(tarfile.GNU_FORMAT)


def member(name, data, sort=tarfile.REGTYPE):
    return header(name, len(data), sort) + data + bytes(-len(data) % 512)


def filled(form, *members, byte=b"\0"):
    """Each member is a name, a size in MiB and a type."""
    pack = PACKERS[form]
    piece = pack(byte * MIB)
    parts = (pack(header(name, size * MIB, sort)) + piece * size for name, size, sort in members)
    return b"".join(parts) + pack(member("a", b"x") + END)


def many(form, count):
    """The entries have a thousand names between them."""
    pack = PACKERS[form]
    piece = pack(b"".join(member(f"d/{number}", b"x") for number in range(1000)))
    return piece * (count // 1000) + pack(END)


def sparse(size, stretches):
    """A member in GNU's sparse format 1.0, which has only holes."""
    info = tarfile.TarInfo("a")
    info.pax_headers = {
        "GNU.sparse.major": "1",
        "GNU.sparse.minor": "0",
        "GNU.sparse.realsize": str(size),
    }
    piece = gzip.compress(b"0\n0\n" * 250_000)
    start = gzip.compress(info.tobuf(tarfile.PAX_FORMAT) + b"%d\n" % stretches)
    return start + piece * (stretches // 250_000 + 1) + gzip.compress(END)


def xz_with_dictionary_of_1_5_gib():
    data = bytearray(lzma.compress(member("a", b"x") + END))
    assert data[12:16] == b"\x02\x00\x21\x01"  # the block's header, up to the dictionary's size
    data[16] = 37
    data[20:24] = struct.pack("<I", zlib.crc32(data[12:20]))
    return bytes(data)


def zip_listing(count, size):
    """Its entries all stand for the same empty data, and each says that it has that size."""
    local = struct.pack("<4s5H3I2H", b"PK\3\4", 20, 0, 0, 0, 0, 0, 0, 0, 1, 0) + b"a"
    fields = (b"PK\1\2", 20, 20, 0, 0, 0, 0, 0, 0, size, 1, 0, 0, 0, 0, 0, 0)
    listing = (struct.pack("<4s6H3I5H2I", *fields) + b"a") * count
    end = struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, len(listing), len(local), 0)
    return local + listing + end
