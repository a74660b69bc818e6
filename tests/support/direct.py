"""Reaches a sandbox host's engine without SSH or a new controller process, which is far quicker."""

from tempfile import NamedTemporaryFile

from hostundo.deploy.spec.loading import load_spec
from hostundo.facts.transport.engine import Engine
from hostundo.operations.base.section import expand


class Direct(Engine):
    """Each method asserts the outcome, "done" unless told otherwise, and gives the report."""

    def __init__(self, host):
        self.host = host

    def run(self, command, lines):
        done = self.host.run(command, stdin="".join(lines()), check=False, timeout=600)
        return done.stdout, done.stderr

    def request_for(self, spec):
        with NamedTemporaryFile("w", suffix=".yaml") as file:
            file.write(spec)
            file.flush()
            loaded = load_spec(file.name)
        changes, payload = expand(loaded.sections, self)
        return {"action": "apply", "name": loaded.name, "changes": changes}, payload

    def apply(self, spec, outcome="done", **options):
        request, payload = self.request_for(spec)
        return _expect(outcome, self.call({**request, **options}, payload))

    def plan(self, spec, outcome="planned"):
        return self.apply(spec, outcome, dry=True)

    def blockers(self, spec):
        """By reason code."""
        return {found["code"]: found for found in self.apply(spec, "blocked")["blockers"]}

    def ask(self, action, outcome="done", **options):
        return _expect(outcome, self.call({"action": action, **options}))


def _expect(outcome, report):
    __tracebackhide__ = True
    telling = {name: value for name, value in report.items() if name != "fingerprints" and value}
    assert outcome in (None, report["outcome"]), repr(telling)[:6000]
    return report
