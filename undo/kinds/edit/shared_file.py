"""A file that others own, as bytes on the host and as the text that parts edit."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from hostundo.undo.kinds.files.reading import read_open, read_path
from hostundo.undo.model import Contents, State
from hostundo.undo.system.folders import follow_links
from hostundo.undo.system.programs import decode

SIZE_LIMIT = 16 << 20
_MARK = b"\xef\xbb\xbf"


class SharedFile(NamedTuple):
    path: str
    state: State
    mark: bytes  # the byte-order mark, if it has one
    text: str

    @classmethod
    def on_host(cls, path: str, contents: Contents) -> SharedFile:
        """If root has moved it and left a link, the file that the link leads to."""
        if os.path.islink(path) and os.path.isfile(path):
            path = follow_links(path)
        data = bytearray()  # read once, since it may be changing
        state = read_path(path, limit=SIZE_LIMIT, into=data)
        return cls._held(path, state, bytes(data), contents)

    @classmethod
    def of_open(cls, path: str, descriptor: int, contents: Contents) -> SharedFile:
        data = bytearray()
        return cls._held(path, read_open(descriptor, data), bytes(data), contents)

    @classmethod
    def _held(cls, path: str, state: State, data: bytes, contents: Contents) -> SharedFile:
        contents.hold(data)
        return cls._of(path, state, data)

    @classmethod
    def saved(cls, path: str, state: State, contents: Contents) -> SharedFile:
        data = contents.read(state["content"]) if state["type"] == "file" else b""
        return cls._of(path, state, data)

    @classmethod
    def _of(cls, path: str, state: State, data: bytes) -> SharedFile:
        mark = _MARK if data.startswith(_MARK) else b""
        return cls(path, state, mark, decode(data[len(mark) :]))

    @property
    def is_replaced(self) -> bool:
        """Whether something that holds no text stands in its place."""
        return self.state["type"] not in ("file", "absent")

    @property
    def gist(self) -> str:
        """Its text, without the little that adding a part and removing it can change."""
        text = re.sub(r"\{\s*\}", "{}", re.sub(r"\r?\n\Z", "", self.text))
        return "" if text.strip() in ("", "{}") else text
