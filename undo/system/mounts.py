"""The mount table. It is the only evidence of a mount: a bind mount keeps its device number."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from hostundo.undo.model import HostundoError
from hostundo.undo.system.folders import within
from hostundo.undo.system.programs import decode

_LOCAL_TYPES = "bcachefs btrfs ext2 ext3 ext4 f2fs jfs overlay ramfs tmpfs vfat xfs zfs"
LOCAL_TYPES = frozenset(_LOCAL_TYPES.split())
NETWORK_DISKS = ("/dev/nbd", "/dev/rbd", "/dev/drbd")


class Mount(NamedTuple):
    id: int
    parent: int
    device: str
    root: str
    point: str
    options: str
    propagation: tuple[str, ...]
    type: str
    source: str
    super_options: str

    @property
    def holds_local_files(self) -> bool:
        """False for what could hang (NFS, FUSE, autofs) and for what is not files (proc, nsfs)."""
        return self.type in LOCAL_TYPES and not self.source.startswith(NETWORK_DISKS)


def read_mounts(process: int | str = "self") -> list[Mount]:
    """The mounts that a process sees, in the kernel's order. Touches none of them."""
    with open(f"/proc/{process}/mountinfo", "rb") as table:
        return parse_mounts(decode(table.read()))


def holder_of(path: str, table: Sequence[Mount]) -> Mount:
    """The mount that a path with no links in it is on."""
    above = (m for m in reversed(table) if within(path, m.point))
    return max(above, key=lambda mount: len(mount.point))


def parse_mounts(text: str) -> list[Mount]:
    # Only a space and a newline separate: other white space is part of a name.
    return [_parse_line(line) for line in text.split("\n") if line]


def unescape(field: str) -> str:
    r"""Decode the kernel's octal escapes, such as \040 for a space."""
    if "\\" not in field:
        return field
    return re.sub(r"\\([01][0-7]{2})", lambda found: chr(int(found[1], 8)), field)


def _parse_line(line: str) -> Mount:
    fields = [unescape(field) for field in line.split(" ")]
    try:
        dash = fields.index("-", 6)
        number, parent, device, root, point, options = fields[:6]
        type_, source, first_option, *more = fields[dash + 1 :]
        propagation, settings = tuple(fields[6:dash]), " ".join([first_option, *more])
        return Mount(
            int(number), int(parent), device, root, point, options, propagation,
            type_, source, settings,
        )  # fmt: skip
    except ValueError:
        raise HostundoError(f"cannot read this line of the mount table: {line!r}") from None
