"""Lets `import` find the packages that a controller sends: our libraries, and plugins."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec

from hostundo.undo.engine.host import Host
from hostundo.undo.model import HostundoError
from hostundo.undo.runtime.loader import Pack
from hostundo.undo.store import places
from hostundo.undo.system import disk

# Among a request's contents, each package goes by the name that imports it.
PYROUTE2 = "pyroute2"
OURS = (PYROUTE2, "yaml")
MANIFEST = "plugins.json"  # the content that lists a request's plugins


class Lacking(BaseException):
    """Ends a request, which its controller then sends again with the library.

    It is no Exception, so that no step takes it for a failure of its own.
    """


def file_of(name: str) -> str:
    return f"{places.HOME}/{name}.pack"


def packed(host: Host, name: str) -> bytes | None:
    """The package as this request has brought it, or else as the host keeps it."""
    if host.contents.has(name):
        return b"".join(host.contents.unverified(name))
    return disk.read(file_of(name))


class _Finder:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.others: dict[str, Pack] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if "." in name:
            return None
        if (data := packed(self.host, name)) is not None:
            sys.meta_path.insert(0, pack := Pack(name, data))
            self.others.update({} if name in OURS else {name: pack})
            return pack.find_spec(name)
        if name not in OURS:
            return None
        if self.host.engine:
            self.host.contents.missing.add(name)
            raise Lacking(f"{file_of(name)} is missing")
        raise HostundoError(f"{file_of(name)} is missing", code="content-lost")


@contextmanager
def importable(host: Host) -> Iterator[None]:
    """The finder comes last, so a full install uses the libraries that were installed with it."""
    sys.meta_path.append(finder := _Finder(host))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        # The next request to this process may bring another version of a plugin.
        for pack in finder.others.values():
            sys.meta_path.remove(pack)
        for module in list(sys.modules) if finder.others else ():
            if module.partition(".")[0] in finder.others:
                del sys.modules[module]


def has_plugins(host: Host) -> bool:
    return host.contents.has(MANIFEST) or os.path.exists(places.PLUGINS)
