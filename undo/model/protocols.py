"""What only some kinds do. A kind takes one on by inheriting from it, beside `Kind`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from hostundo.undo.model.checks import Check
from hostundo.undo.model.resource import Change, State, Step


class Files(ABC):
    @abstractmethod
    def file(self, name: str) -> str:
        """The file that this resource is, or is part of."""

    @abstractmethod
    def size(self, state: State) -> int | None:
        """The bytes that a file in this state takes, or None if the state is not a whole file."""


class Saves(ABC):
    def save(self, step: Step) -> None:  # noqa: B027
        """Store whatever writing `step.found` back would need. This may amend `step.found`."""

    @abstractmethod
    def contents_of(self, state: State) -> Iterable[str | None]:
        """The stored contents that a state, or a wanted state, names. All others are deleted."""


class Rescues(ABC):
    @abstractmethod
    def rescue(self, step: Step) -> str | None:
        """Keep the version that someone else has made of this resource, and return its place."""


class Derives(ABC):
    @abstractmethod
    def derive(self, wanted: Mapping[str, State]) -> Iterable[Change]:
        """The changes that make this kind's wanted states, given by id, hold after a reboot."""


class ChangesAtBoot(ABC):
    @abstractmethod
    def original_after_reboot(self, name: str, original: State) -> State | None:
        """What undo goes back to in a later boot, or None to record the original afresh."""


class Rebases(ABC):
    @abstractmethod
    def rebase(self, recorded: State, found: State) -> State:
        """What undo goes back to, when a package or module of this run changed it before we did."""


class Watches(ABC):
    @abstractmethod
    def watches(self, wanted: State) -> list[str]:
        """The files and folders whose change triggers a write of this resource."""


class Checks(ABC):
    @abstractmethod
    def checks(self) -> Iterable[Check]:
        """What an apply with steps of this kind must know of the host as a whole."""


class KnowsCredentials(ABC):
    @abstractmethod
    def is_credential(self, file: str) -> bool:
        """Whether this file, which may be another kind's, must never be copied."""
