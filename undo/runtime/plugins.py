"""Registers plugins' kinds on a host, and keeps the plugins beside the log."""

import json
from contextlib import suppress
from functools import partial
from typing import Any

from hostundo.undo.engine.host import Host
from hostundo.undo.model import HostundoError
from hostundo.undo.runtime import libraries
from hostundo.undo.runtime.plugin_kind import create, package_of
from hostundo.undo.store import places
from hostundo.undo.store.ledger import Ledger
from hostundo.undo.system import disk

# By kind: its `class`, as "module:name", and the `packages` that it needs, its own first.
Manifest = dict[str, dict[str, Any]]


def register(host: Host) -> None:
    for name, plugin in _in_use(host).items():
        host.registry.references[name] = plugin["class"]
        host.registry.plugins[name] = partial(create, plugin["class"])


def keep(host: Host) -> dict[str, bytes]:
    """Put the request's plugins on the disk, for undo. Hold the lock.

    Returns the files that it has replaced, with their old bytes.
    """
    packages = {name for plugin in _sent(host).values() for name in plugin["packages"]}
    files = {libraries.file_of(name): libraries.packed(host, name) or b"" for name in packages}
    files[places.PLUGINS] = json.dumps(_in_use(host)).encode()  # last, as it names the others
    old = {path: disk.read(path) for path in files}
    changed = {path: data for path, data in files.items() if data != old[path]}
    _write(changed)
    return {path: data for path in changed if (data := old[path])}


def put_back(host: Host, old: dict[str, bytes]) -> None:
    """After a failed apply, go back to the versions that last worked, if they know every kind."""
    with suppress(OSError, ValueError):
        known = json.loads(old.get(places.PLUGINS) or disk.read_text(places.PLUGINS))
        logged = {key.kind for key in host.ledger.entries}
        if all(name in known for name in logged.intersection(_sent(host))):
            _write(old)


def _write(files: dict[str, bytes]) -> None:
    for path, data in files.items():
        disk.replace(path, data)
        disk.sync([places.HOME])


def _sent(host: Host) -> Manifest:
    if not host.contents.has(libraries.MANIFEST):
        return {}
    return dict(json.loads(b"".join(host.contents.unverified(libraries.MANIFEST))))


def _in_use(host: Host) -> Manifest:
    """A kind's name stays with the plugin that wrote its entries, since only that can read them."""
    kept: Manifest = {}
    with suppress(ValueError, TypeError):  # its kinds are then unknown, and the rest is undone
        kept = dict(json.loads(disk.read(places.PLUGINS) or b"{}"))
    sent = _sent(host)
    for name in kept.keys() & {change[0] for change in host.request.get("changes", ())}:
        old, new = package_of(kept[name]["class"]), package_of(sent.get(name, {}).get("class", ""))
        if old != new and any(key.kind == name for key in Ledger.open().entries):
            raise HostundoError(
                f"on this host the kind {name!r} is the plugin {old}'s, not {new or 'hostundo'}'s",
                code="plugin-clash",
                fix=f"first undo what {old} has applied, with: hostundo reset --name NAME",
            )
        del kept[name]
    return {**kept, **sent}
