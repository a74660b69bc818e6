"""What a kind may know of the plan that it is part of. It can change only its own steps.

These are interfaces, which `engine/context.py` fulfils.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

from hostundo.undo.model.reports import Problem
from hostundo.undo.model.requests import Action
from hostundo.undo.model.resource import Entry, Key, State

T = TypeVar("T")


class Contents(Protocol):
    """File contents, each named by its SHA-256. `store/contents.py` describes the methods."""

    missing: set[str]

    def has(self, name: str) -> bool: ...
    def read(self, name: str) -> bytes: ...
    def chunks(self, name: str) -> Iterator[bytes]: ...
    def unverified(self, name: str) -> Iterator[bytes]: ...
    def hold(self, data: bytes) -> str: ...
    def save(self, name: str, chunks: Iterable[bytes] | None = None) -> None: ...
    def sync(self) -> None: ...


class Reader(Protocol):
    """Another kind, without the methods that write."""

    def identify(self, name: str) -> str: ...
    def read(self, name: str) -> State: ...
    def read_all(self, names: Sequence[str]) -> Mapping[str, State | Exception]: ...
    def same(self, one: State, other: State) -> bool: ...


class StepView(Protocol):
    """Any kind's step. `Step` describes the fields."""

    @property
    def key(self) -> Key: ...
    @property
    def id(self) -> str: ...
    @property
    def entry(self) -> Entry: ...
    @property
    def wants(self) -> Mapping[str, State]: ...
    @property
    def wanted(self) -> State | None: ...
    @property
    def found(self) -> State: ...
    @property
    def target(self) -> State: ...
    @property
    def blockers(self) -> Sequence[Problem]: ...
    @property
    def undo(self) -> bool: ...
    @property
    def effect(self) -> bool: ...
    @property
    def differs(self) -> bool: ...
    @property
    def triggered(self) -> bool: ...
    @property
    def due(self) -> bool: ...
    @property
    def left_alone(self) -> bool: ...
    @property
    def renewed(self) -> bool: ...


class Context(Protocol):
    @property
    def action(self) -> Action:
        """One of apply, check, boot, record, rollback, cleanup or reset."""

    @property
    def boot(self) -> str:
        """The kernel's id for this boot."""

    @property
    def contents(self) -> Contents: ...
    @property
    def wants(self) -> Mapping[Key, Mapping[str, State]]:
        """What each name wants once the run has ended."""

    @property
    def entries(self) -> Mapping[Key, Entry]:
        """The log, which grows as the run records its steps."""

    @property
    def steps(self) -> Mapping[Key, StepView]: ...
    @property
    def reversible(self) -> bool:
        """Whether the run, once it has begun, may be taken back."""

    def steps_of(self, kind: str) -> Sequence[StepView]: ...

    def reader(self, kind: str) -> Reader: ...

    def file(self, key: Key) -> str | None:
        """The file that a resource is, or is part of."""

    def shared(self, make: Callable[[], T]) -> T:
        """The result of `make`, which is called once for all kinds in this plan."""

    def record(self, entries: Mapping[Key, Entry]) -> None:
        """Have the run log these now, for a write that learns of an original only as it works."""
