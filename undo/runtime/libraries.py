"""Lets `import` find the libraries that a controller ships, since hosts do not have them."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec

from hostundo.undo.model.context import Contents
from hostundo.undo.model.errors import HostundoError
from hostundo.undo.runtime.loader import Pack
from hostundo.undo.store import places
from hostundo.undo.system import disk

PYROUTE2 = "pyroute2"  # also its name among a request's contents


def packed(contents: Contents, name: str) -> bytes | None:
    """The library as this request has brought it, or else as the host keeps it."""
    if contents.has(name):
        return b"".join(contents.unverified(name))
    return disk.read(places.LIBRARY)


class _Finder:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != PYROUTE2:
            return None
        if (data := packed(self._contents, name)) is None:
            self._contents.missing.add(name)  # the controller sends it, and asks again
            raise HostundoError(f"{places.LIBRARY} is missing", code="content-lost")
        sys.meta_path.insert(0, pack := Pack(name, data))
        return pack.find_spec(name)


@contextmanager
def importable(contents: Contents) -> Iterator[None]:
    """The finder comes last, so a full install uses the libraries that were installed with it."""
    sys.meta_path.append(finder := _Finder(contents))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
