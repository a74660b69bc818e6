"""What one request has opened on the host that it runs on. Kinds never see it."""

from __future__ import annotations

from functools import cached_property

from hostundo.undo.engine.registry import Registry
from hostundo.undo.model import Problem, Request
from hostundo.undo.store.contents import ContentStore
from hostundo.undo.store.ledger import Ledger


class Host:
    def __init__(self, registry: Registry, engine: bytes | None = None) -> None:
        self.registry = registry
        self.engine = engine  # the text to install, where the request came with one
        self.request: Request = {}
        self.warnings: list[Problem] = []  # from a run, about no one step
        self.contents = ContentStore()
        self.ledger = Ledger()

    @cached_property
    def boot(self) -> str:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
