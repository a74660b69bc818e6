"""Puts the engine on the host before the first change.

The launcher comes first and goes last, so that at every moment `hostundo reset` can finish the job.
"""

import os
import re
from contextlib import suppress

from hostundo.undo import VERSION
from hostundo.undo.engine.context import PlanContext
from hostundo.undo.engine.host import Host
from hostundo.undo.runtime import libraries
from hostundo.undo.runtime.loader import packs
from hostundo.undo.store import launcher, places
from hostundo.undo.system import disk


def is_current(host: Host) -> bool:
    """Whether the installed engine is this one, or a newer one that must stay."""
    installed = disk.read(places.ENGINE) or b""
    return host.engine in (None, installed) or _version(installed[:40].decode()) > _version(VERSION)


def _version(text: str) -> tuple[int, ...]:
    match = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, match[0].split("."))) if match else ()


def _libraries_to_keep(context: PlanContext) -> list[str]:
    """Those that a reset with no controller would need, and that the host lacks in this version."""
    kinds = filter(context.knows, {key.kind for key in (*context.steps, *context.entries)})
    needed = {
        libraries.PYROUTE2,
        *(name for kind in kinds for name in context.kind(kind).libraries),
    }
    current = is_current(context.host)
    ours = needed.intersection(libraries.OURS)
    return [name for name in ours if not (current and os.path.exists(libraries.file_of(name)))]


def ask_for_libraries(context: PlanContext) -> bool:
    """Whether the controller has yet to send one."""
    lacking = [name for name in _libraries_to_keep(context) if not context.contents.has(name)]
    context.contents.missing.update(lacking)
    return bool(lacking)


def keep_plugins(host: Host) -> dict[str, bytes]:
    """Returns the files of earlier versions that it has replaced, with their old bytes."""
    if not libraries.has_plugins(host):
        return {}
    from hostundo.undo.runtime import plugins

    return plugins.keep(host)


def install(context: PlanContext) -> None:
    host = context.host
    launcher.install()
    finish_writes()
    if host.engine and (names := _libraries_to_keep(context)):
        for name in names:
            disk.replace(libraries.file_of(name), libraries.packed(host, name) or b"")
        if not is_current(host):
            disk.remove(places.CHECKPOINT)
            disk.replace(places.ENGINE, host.engine)
        disk.sync([places.HOME])
    # The witness also names the engine that may be run. What it says of the log stays as it is.
    if witness := launcher.read_witness():
        launcher.write_witness(witness)


def finish_writes() -> None:
    if os.path.exists(places.REWRITES):
        from hostundo.undo.kinds.files import in_place

        in_place.finish_writes()


def keep_caches(host: Host) -> None:
    """Spare later runs the compiling, and the reading of the log, that this one did."""
    with suppress(OSError):
        host.ledger.save_checkpoint_if_due()
        if host.engine in (None, disk.read(places.ENGINE)):
            for pack in (pack for pack in packs() if pack.grown or not os.path.exists(pack.cache)):
                with open(pack.cache, "wb", opener=disk.open_private) as file:
                    file.write(pack.bytecode())
                pack.grown = False


def is_present() -> bool:
    return os.path.exists(places.HOME) or launcher.is_installed()
