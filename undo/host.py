"""What one request knows of the host that it runs on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hostundo.undo.contents import Contents
from hostundo.undo.errors import HostundoError
from hostundo.undo.kinds import KINDS
from hostundo.undo.ledger import Ledger
from hostundo.undo.resource import Key, Report, Step

if TYPE_CHECKING:
    from hostundo.undo.kind import Kind


class Host:
    def __init__(self, engine: bytes | None = None) -> None:
        self.engine = engine  # the text to install, where the request came with one
        self.request: Report = {}
        self.warnings: list[Report] = []  # from a run, about no one step
        self.told: dict[str, list[Report]] = {}  # further lists for the run's report
        self.contents = Contents()
        self.ledger = Ledger()
        self.action = ""  # of the run being planned: apply, rollback, reset, boot...
        self.steps: dict[Key, Step] = {}
        self.reload_needed = False
        self._kinds: dict[str, Kind] = {}

    @cached_property
    def boot(self) -> str:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()

    def kind(self, name: str) -> Kind:
        if name not in self._kinds:
            if name not in KINDS:
                raise HostundoError(
                    f"this version of hostundo does not know the kind {name!r}",
                    code="unknown-kind",
                    fix="upgrade hostundo, or run the command on the host itself",
                )
            self._kinds[name] = load(f"kinds.{KINDS[name]}")(self)
        return self._kinds[name]

    def tell(self, field: str, about: Key, **what: object) -> None:
        self.told.setdefault(field, []).append({**about._asdict(), **what})

    def logged_kinds(self) -> list[Kind]:
        logged = {key.kind for key in self.ledger.entries}
        return [self.kind(name) for name in KINDS if name in logged]

    def forget_run(self) -> None:
        self.steps = {}
        self._kinds.clear()

    def by_kind(self, steps: Iterable[Step]) -> Iterator[tuple[Kind, list[Step]]]:
        groups: dict[str, list[Step]] = {name: [] for name in KINDS}
        for step in steps:
            self.kind(step.key.kind)
            groups[step.key.kind].append(step)
        return ((self.kind(name), group) for name, group in groups.items() if group)


def load(reference: str) -> Callable[..., Any]:
    """Import "module:name" on first use, since each module costs start-up time on a host."""
    module, name = reference.split(":")
    found: Callable[..., Any] = getattr(import_module(f"hostundo.undo.{module}"), name)
    return found
