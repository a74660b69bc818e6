"""The host's own users and groups. A snapshot's hashes cannot tell which of them are new."""

import re

from hostundo.undo.system import disk

Accounts = dict[str, dict[str, int]]  # for "user" and "group", the id of each name

_FILES = {"user": "/etc/passwd", "group": "/etc/group"}
_ENTRY = re.compile(r"(?m)^([^:#\s]+):[^:\n]*:([0-9]+):")


def read_accounts() -> Accounts:
    return {
        sort: {name: int(number) for name, number in _ENTRY.findall(disk.read_text(path))}
        for sort, path in _FILES.items()
    }
