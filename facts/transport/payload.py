"""The contents that a request names by hash, and where the controller finds each."""

import base64
import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from hostundo.facts.transport import bundle
from hostundo.undo.model import State
from hostundo.undo.runtime import libraries
from hostundo.undo.store.contents import digest, digest_chunks, read_chunks

# Small contents go with every request, for diffs. The rest go only when a host lacks them.
SMALL = 128 << 10
SMALL_TOTAL = 4 << 20
_PIECE = 192 << 10

_hashes: dict[tuple[Path, int, int], str] = {}


class Payload:
    def __init__(self) -> None:
        self._sources: dict[str, bytes | Path] = {}
        self._small: list[str] = []
        self._small_bytes = 0
        self.libraries = {libraries.PYROUTE2}  # a first apply brings these unasked, to save a trip

    def add(self, source: bytes | Path, known_hash: str | None = None) -> State:
        """Returns the fields by which a wanted state names this content."""
        if isinstance(source, bytes):
            name, size = digest(source), len(source)
        else:
            name, size = known_hash or hash_file(source), source.stat().st_size
        if name not in self._sources:
            self._sources[name] = source
            if size <= SMALL and self._small_bytes + size <= SMALL_TOTAL:
                self._small.append(name)
                self._small_bytes += size
        return {"content": name, "size": size}

    def add_plugins(self, manifest: Mapping[str, State]) -> None:
        """Plugins go with every request, so that a host never runs an outdated copy."""
        packages = {name for plugin in manifest.values() for name in plugin["packages"]}
        sent = {name: bundle.library(name) for name in sorted(packages)}
        sent[libraries.MANIFEST] = json.dumps(manifest).encode()
        self._sources.update(sent)
        self._small += sent

    def has(self, name: str) -> bool:
        return name in self._sources or name in libraries.OURS

    def source(self, name: str) -> bytes | Path | None:
        return self._sources.get(name)

    def lines(self, asked_for: Collection[str]) -> Iterator[str]:
        """The contents as text, in pieces, so that a large one never sits in memory."""
        batch, size = [], 0
        for name in dict.fromkeys([*self._small, *asked_for]):
            for piece in self._pieces(name):
                batch.append(f"{name} {base64.b64encode(piece).decode()}\n")
                size += len(piece)
                if size >= _PIECE:
                    yield "".join(batch)
                    batch, size = [], 0
        yield from ["".join(batch)] if batch else ()

    def _pieces(self, name: str) -> Iterator[bytes]:
        source = bundle.library(name) if name in libraries.OURS else self._sources[name]
        if isinstance(source, bytes):
            yield from (source[at : at + _PIECE] for at in range(0, len(source) or 1, _PIECE))
            return
        with source.open("rb") as file:
            yield file.read(_PIECE)
            while piece := file.read(_PIECE):
                yield piece


def hash_file(path: Path) -> str:
    """Once per file, however many hosts it goes to."""
    found = path.stat()
    key = (path, found.st_size, found.st_ctime_ns)
    if key not in _hashes:
        with path.open("rb") as file:
            _hashes[key] = digest_chunks(read_chunks(file.fileno()))
    return _hashes[key]
