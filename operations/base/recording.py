"""A host's open recording, as a running deploy knows it."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pyinfra.api import Host

from hostundo.facts.transport.heartbeat import Heartbeat
from hostundo.facts.transport.payload import Payload
from hostundo.facts.transport.pyinfra_engine import PyinfraEngine
from hostundo.facts.transport.rollout import rollout_id
from hostundo.undo.model import Report, Request

_KEY = "hostundo_recording"


@dataclass
class OpenRecording:
    host: Host
    name: str
    paths: list[str]
    arguments: Mapping[str, Any]  # `_sudo` and its like
    token: str = ""
    earlier: list[Report] = field(default_factory=list)  # from each pause
    heartbeat: Heartbeat | None = None  # while it is guarded

    def open(self) -> Report:
        self.token = secrets.token_hex(16)
        report = self._send({"name": self.name, "paths": self.paths, "open": self.token})
        if "error" not in report:
            self.host.connector_data[_KEY] = self
        if report.get("guard") == "open":
            engine = PyinfraEngine(self.host, arguments=self.arguments)
            self.heartbeat = Heartbeat(engine, self.token)
        return report

    def close(self) -> Report:
        del self.host.connector_data[_KEY]
        if self.heartbeat:
            self.heartbeat.stop()
        return self._send({"close": self.token})

    def _send(self, fields: Request) -> Report:
        engine = PyinfraEngine(self.host, arguments=self.arguments)
        about = {"rollout": rollout_id(self.host.state)}
        return engine.change({"action": "record", "about": about, **fields}, Payload())


def open_on(host: Host) -> OpenRecording | None:
    recording: OpenRecording | None = host.connector_data.get(_KEY)
    return recording


def unrecorded(host: Host, change: Callable[[], Report]) -> Report:
    """Pause any recording for an operation of ours, which logs its own changes."""
    recording = open_on(host)
    if recording is None:
        return change()
    if "error" in (closed := recording.close()):
        return closed
    recording.earlier.append(closed)
    report = change()
    reopened = recording.open()
    return reopened if "error" in reopened and "error" not in report else report
