"""Where a command's requests go: this host, or a fleet."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Protocol

from hostundo.undo.actions.dispatch import open_host
from hostundo.undo.cli.serving import handle, outlive_the_terminal
from hostundo.undo.engine.host import Host
from hostundo.undo.model import Report, Request

Reports = dict[str, Report]  # by host


class Target(Protocol):
    @property
    def names(self) -> list[str]: ...

    def look(self, request: Request) -> Reports:
        """Send every host a request that changes nothing."""

    def change(self, request: Request, approved: Mapping[str, Report] | None) -> Reports:
        """Carry out a request: as approved, on the hosts of those plans, or else on all."""


class ThisHost:
    def __init__(self, open_host: Callable[[], Host] = open_host) -> None:
        self.names = [os.uname().nodename]
        self._open_host = open_host

    def look(self, request: Request) -> Reports:
        return {self.names[0]: handle(request, self._open_host())}

    def change(self, request: Request, approved: Mapping[str, Report] | None) -> Reports:
        outlive_the_terminal()
        if approved:
            request = {**request, "approved": approved[self.names[0]]["fingerprints"]}
        return {self.names[0]: handle(request, self._open_host())}
