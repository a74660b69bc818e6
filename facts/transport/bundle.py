"""Packs the engine, and the libraries and plugins that it uses, for sending to hosts."""

import base64
import json
import marshal
import os
import sys
import zlib
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import CodeType

from hostundo import undo
from hostundo.undo import VERSION
from hostundo.undo.model import HostundoError
from hostundo.undo.runtime.libraries import PYROUTE2
from hostundo.undo.store.contents import digest

# Bytecode is the same throughout the final releases of one minor version.
_AS_USUAL = sys.version_info.releaselevel == "final" and not sys.flags.optimize
PYTHON = f"{sys.implementation.cache_tag}-final" if _AS_USUAL else None
# SENT holds the engine's text and bytecode, if a controller has started it.
_START = """\
text, bytecode = globals().get("SENT", (None, None))
start("%s", bytecode)
if text is None:
    from hostundo.undo.cli.main import main
    sys.exit(main())
from hostundo.undo.cli.serving import serve
serve(text)
"""


def _sources(folder: str, package: str) -> dict[str, str]:
    sources = {}
    for inside, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for name in sorted(name for name in names if name.endswith((".py", ".txt"))):
            with open(f"{inside}/{name}", "rb") as file:
                sources[f"{package}{inside[len(folder) :]}/{name}"] = file.read().decode()
    return sources


@cache
def _engine_sources() -> dict[str, str]:
    return {"hostundo/__init__.py": "", **_sources(os.path.dirname(undo.__file__), "hostundo/undo")}


def _pack(sources: dict[str, str]) -> bytes:
    return zlib.compress(json.dumps(sources).encode(), 2)


@cache
def heading() -> str:
    """The engine's first line, by which a host knows whether it has this very one."""
    return f"# hostundo {VERSION} {digest(''.join(_engine_sources().values()).encode())[:16]}"


@cache
def engine() -> str:
    """One Python file that holds all of `hostundo.undo`."""
    sources = _engine_sources()
    packed = base64.b64encode(_pack(sources)).decode()
    return f"{heading()}\n{sources['hostundo/undo/runtime/loader.py']}\n\n{_START % packed}"


@cache
def bytecode() -> str:
    """The engine as this Python has compiled it, which spares a host with the same one the work."""
    root = os.path.dirname(undo.__file__)
    compiled = {}
    for origin in _engine_sources():
        inside = origin.removeprefix("hostundo/undo")
        if inside != origin and origin.endswith(".py"):
            code = SourceFileLoader(origin, root + inside).get_code(origin)
            assert code
            compiled[origin] = marshal.dumps(_renamed(code, origin))
    compiled["hostundo/__init__.py"] = marshal.dumps(compile("", "hostundo/__init__.py", "exec"))
    return base64.b64encode(zlib.compress(marshal.dumps(compiled), 1)).decode()


def _renamed(code: CodeType, origin: str) -> CodeType:
    """Without the controller's own paths."""
    constants = (_renamed(c, origin) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=origin, co_consts=tuple(constants))


@cache
def library(name: str = PYROUTE2) -> bytes:
    """A package as it is installed here, with its Python and text files only."""
    spec = find_spec(name)
    if spec and spec.origin and spec.origin.endswith(".py"):
        if spec.submodule_search_locations:
            return _pack(_sources(os.path.dirname(spec.origin), name))
        return _pack({f"{name}.py": Path(spec.origin).read_bytes().decode()})
    raise HostundoError(f"{name} is not installed as Python source, so cannot be sent to hosts")


def pack_ahead(*, whole: bool) -> None:
    """Do now what a request would wait for. `whole` is for one that may have to install."""
    for pack in (heading, engine, bytecode, library) if whole else (heading,):
        pack()
