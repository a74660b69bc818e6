"""What a source holds, as a flat list, and how a local file or tree is listed."""

import os
import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hostundo.undo.model import HostundoError, in_units
from hostundo.undo.store.contents import SAVE_LIMIT

MOST_ITEMS = 100_000


class Item(NamedTuple):
    """A file, a link, or with neither of those a folder."""

    name: str  # below the destination; empty for the destination itself
    file: Path | None = None
    link: str | None = None
    executable: bool = False
    private: bool = False  # others cannot read it where it comes from


def refusal(message: str, fix: str = "") -> HostundoError:
    return HostundoError(message, code="bad-source", fix=fix)


def too_large(what: object) -> HostundoError:
    limits = f"{in_units(SAVE_LIMIT)} or {MOST_ITEMS:,} files"
    return HostundoError(f"{what} is over the limit of {limits}", code="too-large")


def local_items(source: Path) -> list[Item]:
    """A link is followed if it is the source itself, and kept if it is inside a tree."""
    items = list(islice(_walk(str(source), "", source.stat(), hidden=False), MOST_ITEMS + 1))
    if len(items) > MOST_ITEMS:
        raise too_large(source)
    return items


def _walk(path: str, name: str, found: os.stat_result, *, hidden: bool) -> Iterator[Item]:
    mode = found.st_mode
    if not name.isprintable():
        raise refusal(f"{path!r} has a control character in its name", "rename it")
    if stat.S_ISLNK(mode):
        yield Item(name, link=os.readlink(path))
    elif stat.S_ISDIR(mode):
        yield Item(name)
        hidden = hidden or not mode & stat.S_IXOTH
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            inner = entry.stat(follow_symlinks=False)
            yield from _walk(entry.path, os.path.join(name, entry.name), inner, hidden=hidden)
    elif not stat.S_ISREG(mode):
        raise refusal(f"{path} is a device, socket or pipe, not a file")
    elif found.st_size > SAVE_LIMIT:
        raise too_large(path)
    elif not os.access(path, os.R_OK):
        raise refusal(f"you may not read {path}")
    else:
        private = hidden or not mode & stat.S_IROTH
        yield Item(name, Path(path), executable=bool(mode & stat.S_IXUSR), private=private)
