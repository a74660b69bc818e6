"""Snapshots of a testinfra host, and assertions on them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hostundo.facts.transport.payload import Payload
from hostundo.facts.transport.testinfra_engine import TestinfraEngine
from hostundo.undo.cli.output.report import report_lines
from hostundo.undo.model import Difference, HostundoError, Report, Request, count, printable
from hostundo.undo.snapshot import Snapshot, show
from hostundo.undo.snapshot.compare import compare
from hostundo.undo.snapshot.format import dumps, loads
from hostundo.undo.system import disk
from hostundo.undo.system.programs import decode, encode

File = str | os.PathLike[str]
Texts = str | Iterable[str]


class Captured(Snapshot):
    """A snapshot that does not flood pytest's report when it shows a test's variables."""

    def __repr__(self) -> str:
        return f"<snapshot of {sum(map(len, self['sections'].values())):,} entries>"


class Snapshots:
    """Each call is one request to the host, and leaves nothing on it."""

    def __init__(self, host: Any) -> None:
        self.name: str = host.backend.get_pytest_id()
        self._engine = TestinfraEngine(host.backend)

    def __repr__(self) -> str:
        return f"<hostundo on {self.name}>"

    def snapshot(
        self, *, deep: bool = True, paths: Texts = (), out: File | None = None
    ) -> Snapshot:
        """The host as it is now. `paths` are covered too, and `out` is a file to keep it in."""
        __tracebackhide__ = True
        request: Request = {"action": "snapshot", "deep": deep, "paths": listed(paths)}
        captured = Captured(self._ask(request)["snapshot"])
        if out is not None:
            Path(out).parent.mkdir(parents=True, exist_ok=True)
            disk.write_for_user(os.fspath(out), encode(dumps(captured)))
        return captured

    def diff(
        self, before: Snapshot | File, after: Snapshot | File | None = None, *, allow: Texts = ()
    ) -> list[Difference]:
        """Each difference as {kind, id, before, after}. Without `after`, from the live host."""
        __tracebackhide__ = True
        old = _loaded(before)
        if after is None:
            after = self.snapshot(deep=old["deep"], paths=old["extra_paths"])
        return compare(old, _loaded(after), listed(allow))

    def assert_unchanged(
        self, before: Snapshot | File, after: Snapshot | File | None = None, *, allow: Texts = ()
    ) -> None:
        """Fail on any difference, and on anything that could not be listed."""
        __tracebackhide__ = True
        self._assert_none(self.diff(before, after, allow=allow), "from the snapshot")

    def _assert_none(self, differences: list[Difference], what: str) -> None:
        __tracebackhide__ = True
        if differences:
            shown = (f"  {s} {text}" if s else text for s, text in show.lines(differences))
            title = f"{self.name} has {count(len(differences), 'difference')} {what}"
            raise AssertionError("\n".join([title, *map(printable, shown)]))

    def _ask(self, request: Request, payload: Payload | None = None) -> Report:
        __tracebackhide__ = True
        send = self._engine.change if request["action"] in ("apply", "reset") else self._engine.call
        report = send(request, payload)
        if report["outcome"] not in ("unchanged", "planned", "done"):
            raise self._failure(f"{request['action']} failed", report)
        return report

    def _failure(self, what: str, report: Report) -> AssertionError:
        shown = (printable(text) for _, text in report_lines(report))
        return AssertionError("\n".join([f"{self.name}: {what}", *shown]))


def listed(texts: Texts) -> list[str]:
    return [texts] if isinstance(texts, str) else list(map(str, texts))


def _loaded(snapshot: Snapshot | File) -> Snapshot:
    if isinstance(snapshot, dict):
        return snapshot
    try:
        return loads(decode(Path(snapshot).read_bytes()), os.fspath(snapshot))
    except OSError as error:
        raise HostundoError(f"cannot read the snapshot {snapshot}: {error.strerror}") from None
