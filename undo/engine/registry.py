"""The kinds that a host knows, by name. Whoever starts the engine says which they are."""

from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import Any

from hostundo.undo.model import Change, Context, HostundoError, Kind


class Registry:
    """`references` are "module:class", in the order of writing within a stage.

    `boot_changes` gives what a host needs to write volatile resources again at each boot.
    """

    def __init__(
        self, references: Mapping[str, str], boot_changes: Callable[[Context], Iterable[Change]]
    ) -> None:
        self.references = dict(references)
        self.boot_changes = boot_changes
        self.plugins: dict[str, Callable[[Context], Kind]] = {}  # how to create their kinds

    def create(self, name: str, context: Context) -> Kind:
        if name in self.plugins:
            return self.plugins[name](context)
        if name not in self.references:
            raise HostundoError(
                f"this version of hostundo does not know the kind {name!r}",
                code="unknown-kind",
                fix="upgrade hostundo, or if the kind is a plugin's, apply its spec again",
            )
        kind: Kind = load(self.references[name])(context)
        return kind


def load(reference: str) -> Any:
    """Import "module:name". That waits for its first use, since each module costs start-up time."""
    module, name = reference.split(":")
    return getattr(import_module(module), name)
