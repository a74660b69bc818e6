"""Imports the engine from memory, so that looking at a host leaves no file on it.

The engine that is sent to hosts, and installed on them, is this file's text followed by a call of
`start` with the packed sources, and of the command's `main`. So it imports nothing of ours.
"""

from __future__ import annotations

import binascii
import gc
import json
import marshal
import sys
import zlib
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType

HOME = "/var/lib/hostundo"


class Pack:
    """Finds and loads one package from packed sources, or from their bytecode where it has that."""

    def __init__(self, package: str, packed: bytes) -> None:
        self.cache = f"{HOME}/{package}.bytecode"
        self.compiled: dict[str, bytes] = {}
        self.grown = False
        self._package = package
        self._packed = packed
        self._sources: dict[str, str] = {}
        self._stamp = (sys.version, zlib.crc32(packed), len(packed))
        try:
            with open(self.cache, "rb") as file:
                checksum, data = file.read(4), file.read()
        except OSError:
            return
        if data and checksum == zlib.crc32(data).to_bytes(4, "big"):
            stamp, compiled = marshal.loads(data)
            self.compiled = compiled if stamp == self._stamp else {}

    @property
    def sources(self) -> dict[str, str]:
        self._sources = self._sources or json.loads(zlib.decompress(self._packed))
        return self._sources

    def bytecode(self) -> bytes:
        data = marshal.dumps((self._stamp, self.compiled))
        return zlib.crc32(data).to_bytes(4, "big") + data

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != self._package:
            return None
        stem = name.replace(".", "/")
        origins = {f"{stem}.py", f"{stem}/__init__.py"}
        for origin in self.compiled.keys() & origins or self.sources.keys() & origins:
            package = origin.endswith("__init__.py")
            spec = ModuleSpec(name, self, origin=origin, is_package=package)  # type: ignore[arg-type]
            spec.has_location = True
            return spec
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(self.code(str(module.__file__)), module.__dict__)

    def code(self, origin: str) -> CodeType:
        if origin in self.compiled:
            cached: CodeType = marshal.loads(self.compiled[origin])
            return cached
        code = compile(self.sources[origin], origin, "exec", dont_inherit=True)
        self.compiled[origin], self.grown = marshal.dumps(code), True
        return code

    def get_data(self, path: str) -> bytes:
        return self.sources[path].encode()


def packs() -> list[Pack]:
    return [finder for finder in sys.meta_path if hasattr(finder, "bytecode")]  # type: ignore[misc]


def start(packed: str, bytecode: bytes | None) -> None:
    """Make the engine importable. A controller with the same Python sends its `bytecode` too."""
    gc.set_threshold(50_000)  # a run makes many objects, and hardly any cycles
    pack = Pack("hostundo", binascii.a2b_base64(packed))
    if bytecode:
        pack.compiled = marshal.loads(zlib.decompress(binascii.a2b_base64(bytecode)))
        pack.grown = True
    sys.meta_path.insert(0, pack)
