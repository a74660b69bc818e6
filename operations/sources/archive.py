"""Takes one member, a file or a folder, out of a tar or zip archive.

Nothing is unpacked by its name: each file goes into the cache under its hash.
"""

import lzma
import posixpath
import stat
import tarfile
import zipfile
import zlib
from contextlib import closing
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from hostundo.operations.base.budget import OVERRUNS, Budget, allow, overrun
from hostundo.operations.base.discretion import redacted
from hostundo.operations.sources.archive_entries import Entry, Tally, entries
from hostundo.operations.sources.cache import store
from hostundo.operations.sources.items import Item, refusal
from hostundo.undo.model import HostundoError

# zipfile raises RuntimeError for encryption, and for a compression that it lacks. tarfile lets
# ValueError, IndexError and OverflowError out of a damaged header.
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError),
    *(RuntimeError, ValueError, IndexError, OverflowError),
)
_SECONDS_PER_NAME = 1e-4


def member_items(archive: Path, member: str, what: str) -> list[Item]:
    """`what` names the archive in messages. It is read once, even if it is refused."""
    outcome = _outcome(archive, posixpath.normpath(member), what)
    if isinstance(outcome, HostundoError):
        raise outcome
    return outcome


@cache
def _outcome(archive: Path, member: str, what: str) -> list[Item] | HostundoError:
    try:
        with Budget():
            return _pick(archive, member, what)
    except HostundoError as error:
        return error.with_traceback(None)
    except OVERRUNS as error:
        fix = "unpack it yourself, and name the result with `source`"
        return HostundoError(f"reading {what} is {overrun(error)}", code="too-large", fix=fix)
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):  # gzip and bzip2 give none for damage
            raise
        fix = "use a tar (plain, gzip, bzip2 or xz) or a zip that is not encrypted"
        return refusal(f"{what} is not an archive that can be read", fix)


def _pick(archive: Path, member: str, what: str) -> list[Item]:
    def is_wanted(name: str) -> bool:
        return member == "." or f"{posixpath.normpath(name)}/".startswith(f"{member}/")

    items: dict[str, Item] = {}
    names: list[str] = []
    stored: dict[int, Path] = {}
    with closing(entries(Tally(archive, what, is_wanted))) as listed:
        for entry in listed:
            name = posixpath.normpath(entry.name)
            names.append(name)
            if is_wanted(name):
                if _climbs(name) or not name.isprintable():
                    raise refusal(f"{what} holds {entry.name!r}, which is no name inside a folder")
                below = "" if name == member else name.removeprefix(f"{member}/")
                items[below] = _item(below, entry, f"{name} in {what}", stored)
    allow(len(names) * _SECONDS_PER_NAME)
    if not items:
        alike = [name for name in names if posixpath.basename(name) == posixpath.basename(member)]
        near = ", ".join(alike[:3] or get_close_matches(member, names[:1000]) or names[:5])
        message = f"{what} has no member {redacted(member)}"
        raise refusal(message, f"name one that it has, such as {near}")
    _keep_links_inside(items, what)
    return list({"": Item(""), **items}.values())


def _item(name: str, entry: Entry, what: str, stored: dict[int, Path]) -> Item:
    if stat.S_ISDIR(entry.mode):
        return Item(name)
    if entry.link is not None:
        return Item(name, link=entry.link)
    if entry.position not in stored:
        if not stat.S_ISREG(entry.mode) or not (stream := entry.open()):
            raise refusal(f"{what} is a device or pipe, not a file")
        with stream:
            stored[entry.position] = store(stream.read, what)
    executable, private = bool(entry.mode & stat.S_IXUSR), not entry.mode & stat.S_IROTH
    return Item(name, stored[entry.position], executable=executable, private=private)


def _keep_links_inside(items: dict[str, Item], what: str) -> None:
    for name, item in items.items():
        parts = name.split("/")
        above = (items.get("/".join(parts[:end])) for end in range(len(parts) if name else 0))
        if any(folder and (folder.file or folder.link) for folder in above):
            raise refusal(f"{what} puts {name} below a link or a file")
        if item.link is None:
            continue
        # Past another link, .. no longer means what it seems to.
        leads_to = posixpath.join(posixpath.dirname(name), item.link)
        climbs_late = "/../" in f"{item.link.lstrip('./')}/"
        if not name or climbs_late or _climbs(posixpath.normpath(leads_to)):
            message = f"{what} has a link to {item.link!r}, which leaves the member"
            raise refusal(message, "name the file that it leads to, or a folder that holds both")


def _climbs(name: str) -> bool:
    return f"{name}/".startswith(("/", "../"))
