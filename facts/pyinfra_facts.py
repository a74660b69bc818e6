"""pyinfra facts over the engine: `host.get_fact(Status)`, or `fact hostundo.facts.Status`."""

import json
from typing import Any

from pyinfra.api import FactBase, Host, State
from pyinfra.connectors.util import CommandOutput, OutputLine

from hostundo.facts.transport.pyinfra_engine import PyinfraEngine
from hostundo.undo.cli.output.report import report_lines
from hostundo.undo.model import Request, printable


class _EngineFact(FactBase[Any]):
    """A fact cannot give its command any input, and the engine is too long for a command line.

    So we stand in for the one call that pyinfra makes next, and get its `_sudo` and the like.
    """

    field: str | None = None  # of the report; the whole of it if none

    def check_preconditions(self, state: State, host: Host) -> None:
        self._host = host

    def _ask(self, request: Request) -> str:
        host = self._host

        def answer(command: object, **arguments: Any) -> tuple[bool, CommandOutput]:
            del host.run_shell_command
            report = PyinfraEngine(host, arguments=arguments).call(request)
            if "error" in report:
                lines = [OutputLine("stderr", printable(text)) for _, text in report_lines(report)]
                return False, CommandOutput(lines)
            return True, CommandOutput([OutputLine("stdout", json.dumps(report))])

        host.run_shell_command = answer  # type: ignore[method-assign]
        return f"hostundo {request['action']}"

    def process(self, output: list[str]) -> Any:
        report = json.loads(output[0])
        return report[self.field] if self.field else report


class Status(_EngineFact):
    """The report of `hostundo status`: `names` is empty where nothing is applied."""

    def command(self) -> str:
        return self._ask({"action": "status"})


class Log(_EngineFact):
    """The records of the undo log, oldest first."""

    field = "records"

    def command(self) -> str:
        return self._ask({"action": "log"})


class Drift(_EngineFact):
    """The report of `hostundo check`: `outcome` is "unchanged" or "different"."""

    def command(self) -> str:
        return self._ask({"action": "check"})


class Snapshot(_EngineFact):
    """The host's snapshot, as `hostundo snapshot` saves it."""

    field = "snapshot"

    def command(self, deep: bool = False) -> str:
        return self._ask({"action": "snapshot", "deep": deep})
