"""Registers plugins' kinds on a host, keeps them beside the log, and contains their faults."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from hostundo.undo.engine.host import Host
from hostundo.undo.engine.registry import load
from hostundo.undo.model import Change, Context, Description, Key, Kind, Step, protocols
from hostundo.undo.model.errors import EXPECTED, HostundoError, explain
from hostundo.undo.runtime import libraries
from hostundo.undo.store import places, rescue
from hostundo.undo.store.ledger import Ledger
from hostundo.undo.system import disk

# By kind: its `class`, as "module:name", and the `packages` that it needs, its own first.
Manifest = dict[str, dict[str, Any]]

_METHODS = [
    name
    for interface in (Kind, *vars(protocols).values())
    if interface is Kind or getattr(interface, "__module__", "") == protocols.__name__
    for name, member in vars(interface).items()
    if callable(member) and not name.startswith("_")
]
# These are also asked in the middle of other kinds' steps, and a run can do without the answer.
_OPTIONAL_ANSWERS = ("file", "size", "is_credential")


class BrokenPlugin(HostundoError):
    def __init__(self, reference: str, error: BaseException) -> None:
        super().__init__(
            f"the plugin {_package(reference)} fails on this host: {explain(error)}",
            code="plugin-broken",
            fix="apply its spec with a mended plugin. A reset undoes all else meanwhile",
        )


def register(host: Host) -> None:
    for name, plugin in _in_use(host).items():
        host.registry.references[name] = plugin["class"]
        host.registry.plugins[name] = partial(_create, plugin["class"])


def keep(host: Host) -> None:
    """Put the plugins that came with the request on the disk, for undo. Hold the lock."""
    packages = {name for plugin in _sent(host).values() for name in plugin["packages"]}
    files = {libraries.file_of(name): libraries.packed(host, name) or b"" for name in packages}
    files[places.PLUGINS] = json.dumps(_in_use(host)).encode()
    for path, data in files.items():  # the manifest last, so that it names nothing that is lacking
        if disk.read(path) != data:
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
        old, new = _package(kept[name]["class"]), _package(sent.get(name, {}).get("class", ""))
        if old != new and any(key.kind == name for key in Ledger.open().entries):
            raise HostundoError(
                f"on this host the kind {name!r} is the plugin {old}'s, not {new or 'hostundo'}'s",
                code="plugin-clash",
                fix=f"first undo what {old} has applied, with: hostundo reset --name NAME",
            )
        del kept[name]
    return {**kept, **sent}


def _package(reference: str) -> str:
    return reference.partition(":")[0].partition(".")[0]


def _create(reference: str, context: Context) -> Kind:
    try:
        base = load(reference)
        bases = (base,) if issubclass(base, protocols.Rescues) else (base, _RescuesState)
        kind: Kind = type(base.__name__, bases, {})(context)
    except (Exception, SystemExit) as error:
        raise BrokenPlugin(reference, error) from None
    for method in filter(partial(hasattr, kind), _METHODS):
        setattr(kind, method, partial(_call, reference, method, getattr(kind, method)))
    return kind


class _RescuesState(protocols.Rescues):
    """Unless a plugin knows better, what others have made of its resource is kept as JSON."""

    def rescue(self, step: Step) -> str | None:
        return rescue.keep_state(step)


def _call(reference: str, name: str, method: Callable[..., Any], *arguments: Any) -> Any:
    """Call a method of a plugin's kind, so that its fault stops no other kind's work."""
    try:
        result = _checked(name, method(*arguments), arguments)
        if name == "checks":
            return [c._replace(look=partial(_call, reference, "look", c.look)) for c in result]
        return result
    except (Exception, SystemExit) as error:
        for_one_step = isinstance(error, EXPECTED) and name not in ("review", "describe")
        failure = error if for_one_step else BrokenPlugin(reference, error)
    if name not in ("review", "describe", *_OPTIONAL_ANSWERS):
        raise failure
    for step in arguments[0] if name == "review" else arguments if name == "describe" else ():
        if name == "review" or not step.undo:  # an undo can do without its description
            with step.checking():
                raise failure
    return Description() if name == "describe" else None


def _checked(method: str, result: Any, arguments: tuple[Any, ...]) -> Any:
    if method in ("read", "resolve", "restore"):
        return _as_state(result)
    if method == "read_all":
        states = ((name, result[name]) for name in arguments[0])
        return {name: s if isinstance(s, Exception) else _as_state(s) for name, s in states}
    if method == "describe" and result is not None:
        return Description(**_as_state(vars(result)))
    if method == "effects":
        return [Key(*key) for key in result]
    if method == "derive":
        return [Change(kind, name, _as_state(wanted)) for kind, name, wanted in result]
    return list(result) if isinstance(result, Iterator) else result


def _as_state(value: object) -> Any:
    """The state as the log will give it back."""
    if not isinstance(value, dict):
        raise TypeError(f"a state must be a dict, not {type(value).__name__}")
    return json.loads(json.dumps(value))
