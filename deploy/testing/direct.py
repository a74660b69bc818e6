"""Reaches a sandbox host's engine without SSH or a new controller process, which is far quicker."""

from tempfile import NamedTemporaryFile
from typing import Any

from hostundo.deploy.spec.loading import load_spec
from hostundo.facts.transport.engine import Engine, Lines
from hostundo.facts.transport.payload import Payload
from hostundo.inventories.sandbox import Host
from hostundo.operations.base.section import expand
from hostundo.undo.model import Report


class Direct(Engine):
    """Each method asserts the outcome, "done" unless told otherwise, and gives the report."""

    def __init__(self, host: Host) -> None:
        self.host = host

    def run(self, command: str, lines: Lines) -> tuple[str, str]:
        script = f"set +e; {command}"  # as sshd would run it
        done = self.host.run(script, stdin="".join(lines()), check=False, timeout=600)
        return done.stdout, done.stderr

    def request_for(self, spec: str) -> tuple[Any, Payload]:
        with NamedTemporaryFile("w", suffix=".yaml") as file:
            file.write(spec)
            file.flush()
            loaded = load_spec(file.name)
        changes, payload = expand(loaded.sections, self)
        return {"action": "apply", "name": loaded.name, "changes": changes}, payload

    def apply(self, spec: str, outcome: str | None = "done", **options: Any) -> Report:
        request, payload = self.request_for(spec)
        return _expect(outcome, self.call(request | options, payload))

    def plan(self, spec: str, outcome: str = "planned") -> Report:
        return self.apply(spec, outcome, dry=True)

    def blockers(self, spec: str) -> dict[str, Any]:
        """The blockers of a spec, by reason code."""
        return {found["code"]: found for found in self.apply(spec, "blocked")["blockers"]}

    def ask(self, action: str, outcome: str | None = "done", **options: Any) -> Report:
        request: Any = {"action": action, **options}
        return _expect(outcome, self.call(request))


def _expect(outcome: str | None, report: Report) -> Report:
    __tracebackhide__ = True
    telling = {name: value for name, value in report.items() if name != "fingerprints" and value}
    assert outcome in (None, report["outcome"]), repr(telling)[:6000]
    return report
