"""The watched paths, and the state of everything below them."""

import os
from collections.abc import Container, Iterable, Iterator

from hostundo.undo.kinds.files.reading import ABSENT, read_path
from hostundo.undo.model import EXPECTED, HostundoError, State, explain
from hostundo.undo.snapshot.allowlist import Allowlist, built_in, of_host
from hostundo.undo.store import places
from hostundo.undo.store.contents import SAVE_LIMIT
from hostundo.undo.system import folders
from hostundo.undo.system.mounts import read_mounts
from hostundo.undo.system.walk import LONGEST_PATH, Item, Met, Size, measure, walk

DEFAULT = ("/etc",)
LIMIT = Size(paths=50_000, bytes=1 << 30)
OURS = (places.HOME, places.RESCUED, places.LAUNCHER)
_NARROWER = "watch less, with --path for each folder that the command changes"


def roots(given: Iterable[str]) -> list[str]:
    """Each path once, by its real name. A link is watched, and so is what it leads to."""
    found = set()
    for path in given:
        if not path.startswith("/") or "\0" in path:
            raise _refusal(f"{path!r} is not an absolute path", "name one such as /opt/app")
        clean = os.path.normpath("/" + path.lstrip("/"))
        for real in (folders.follow_links_above(clean), folders.follow_links(path)):
            if real == "/":
                raise _refusal("the whole of / cannot be watched", _NARROWER)
            if not set(folders.lineage(real)).isdisjoint((*folders.KERNEL_TREES, *OURS)):
                raise _refusal(f"{real} belongs to the kernel or to hostundo", "leave it out")
            found.add(real)
    return sorted(found)


def _refusal(message: str, fix: str) -> HostundoError:
    return HostundoError(message, code="bad-path", fix=fix)


def moving() -> list[str]:
    """The allowlist, which is kept with a recording so that both walks leave out the same."""
    return built_in() + of_host()


def _walk(top: str, tops: Container[str], allowlist: list[str], mounts: set[str]) -> Iterator[Item]:
    """What is at and below a top. The mounts below it are not entered, but added to `mounts`."""
    points, allowed = {mount.point for mount in read_mounts()}, Allowlist(allowlist)["path"].match
    # What moves by itself is left out, unless it is the very thing that was asked for.
    asked_for = any(map(allowed, folders.lineage(f"{top}/\0")))

    def is_closed(path: str) -> bool:
        if path != top and (path in tops or path in OURS or (allowed(path) and not asked_for)):
            return True
        if path in points and not (path == top and os.path.isdir(path)):
            mounts.add(path)
        return path in mounts

    return (i for i in walk(top, is_closed, root_is_mount=True) if i.met is not Met.FOLDER_END)


def size(tops: list[str], allowlist: list[str]) -> State:
    """How much there is to save. It refuses as soon as that passes a limit, and reads nothing."""
    found = measure((item for top in tops for item in _walk(top, tops, allowlist, set())), LIMIT)
    if not found.whole:
        message = f"the watched paths hold {found}, and the most that can be saved is {LIMIT}"
        raise HostundoError(message, code="too-large", fix=_NARROWER)
    return {"paths": found.paths, "bytes": found.bytes}


def read_all(tops: list[str], allowlist: list[str]) -> dict[str, State]:
    """What cannot be saved and put back has `unsaved`, with the reason, in place of a type."""
    above = {folder for top in tops for folder in folders.ancestors(top)}
    states = {path: dict(ABSENT) for path in above if not os.path.lexists(path)}
    mounts: set[str] = set()
    for top in tops:
        if link := next(filter(os.path.islink, folders.ancestors(top)), None):
            states[top] = {"unsaved": f"{link} has become a link"}
            continue
        for item in _walk(top, tops, allowlist, mounts):
            if item.met is Met.MOUNT:
                mounts.add(item.path)
            else:
                states[item.path] = read(item.path)
    return {**states, **{path: {"unsaved": "it is a mount point"} for path in mounts}}


def read(path: str) -> State:
    if len(path) > LONGEST_PATH:
        return {"unsaved": f"its path has over {LONGEST_PATH} characters"}
    try:
        return read_path(path, limit=SAVE_LIMIT)
    except EXPECTED as error:
        return {"unsaved": explain(error)}
