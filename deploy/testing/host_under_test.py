"""What the `hostundo` fixture gives: snapshots, and assertions about a spec."""

import os
from typing import Any

from hostundo.facts.testinfra_snapshots import File, Snapshots, Texts
from hostundo.facts.transport.payload import Payload
from hostundo.undo.model import HostundoError, Report, Request


class HostUnderTest(Snapshots):
    """With `named` false, testinfra fell back on the local machine, which is only looked at."""

    def __init__(self, host: Any, *, named: bool = True) -> None:
        super().__init__(host)
        self._named = named
        self.data = self._engine.data  # what a spec's templates see as `host.data`

    def plan(self, spec: File) -> Report:
        """What an apply would do. A blocker fails the test."""
        __tracebackhide__ = True
        return self._send(spec, dry=True)

    def apply(self, spec: File) -> Report:
        __tracebackhide__ = True
        self.require_named()
        return self._send(spec, dry=False)

    def reset(self, name: str | None = None) -> Report:
        """Undo everything, or one name. A leftover fails the test."""
        __tracebackhide__ = True
        self.require_named()
        return self._ask({"action": "reset", "name": name})

    def assert_applied(self, spec: File | None = None) -> None:
        """Fail where `hostundo check [SPEC]` would. It only looks."""
        __tracebackhide__ = True
        request, payload = self._request(spec) if spec is not None else ({}, None)
        report = self._engine.call({"action": "check", **request}, payload)
        if report["outcome"] != "unchanged":
            raise self._failure(f"{spec} is not applied" if spec else "check failed", report)

    def assert_idempotent(self, spec: File) -> None:
        """Apply twice, and fail if the second apply changes anything. The spec stays applied."""
        __tracebackhide__ = True
        self.apply(spec)
        if (second := self.apply(spec)).get("steps"):
            raise self._failure(f"a second apply of {spec} made changes", second)

    def assert_round_trip(self, spec: File, *, allow: Texts = (), paths: Texts = ()) -> None:
        """Apply twice, reset, and fail on any difference but those of the packages that stay."""
        __tracebackhide__ = True
        self.require_named()
        if applied := self._ask({"action": "status"})["names"]:
            raise HostundoError(
                f"a round trip ends with a reset, which would also undo {', '.join(applied)} "
                f"on {self.name}: use a host where nothing is applied",
                code="already-applied",
            )
        before = self.snapshot(paths=paths)
        try:
            self.assert_idempotent(spec)
        finally:
            found = self.reset().get("differences", ())
        explained = {(d["kind"], d["id"]) for d in found if "package" in d}
        differences = self.diff(before, allow=allow)
        left = [d for d in differences if (d["kind"], d["id"]) not in explained]
        self._assert_none(left, f"after a round trip of {spec}")

    def require_named(self) -> None:
        __tracebackhide__ = True
        if not self._named:
            raise HostundoError(
                "no host was named, so this would change the machine that runs pytest: "
                "give --hosts=ssh://NAME, or --hosts=local:// if you mean this machine",
                code="usage",
            )

    def _send(self, spec: File, *, dry: bool) -> Report:
        __tracebackhide__ = True
        request, payload = self._request(spec)
        return self._ask({"action": "apply", "dry": dry, **request}, payload)

    def _request(self, spec: File) -> tuple[Request, Payload]:
        __tracebackhide__ = True
        # These bring in pydantic and pyinfra, which a test of snapshots does not need.
        from hostundo.deploy.spec.loading import load_spec
        from hostundo.operations.base.section import expand

        loaded = load_spec(os.fspath(spec))
        changes, payload = expand(loaded.sections, self._engine)
        return {"name": loaded.name, "changes": changes}, payload
