"""What each command does with its target: plan, ask, change, show, and give an exit status."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

from hostundo.undo.cli.output.folding import SCREEN, WHOLE
from hostundo.undo.cli.output.hosts import by_outcome, host_lines
from hostundo.undo.cli.output.problems import problem_lines
from hostundo.undo.cli.output.terminal import show
from hostundo.undo.cli.parser import Arguments
from hostundo.undo.cli.target import Reports, Target
from hostundo.undo.model import EXPECTED, HostundoError, Request, count, printable
from hostundo.undo.model.reports import Outcome, failure

JSON_FORMAT = 1
_STATUS: dict[Outcome, int] = {
    "unchanged": 0,
    "planned": 0,
    "done": 0,
    "different": 2,
    "leftovers": 3,
}


def guarded(arguments: Arguments, command: Callable[[Arguments], int]) -> int:
    """Run a command, so that an expected failure is a message and not a traceback."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        return command(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
    except EXPECTED as error:
        problem = failure(error)["error"]
        show(problem_lines("bad", "Error", problem), sys.stderr)
        if arguments.json:
            _print_json(arguments, hosts={}, summary={}, error=problem)
    return 1


def change(arguments: Arguments, target: Target, request: Request) -> int:
    if getattr(arguments, "no_guard", False):
        request = {**request, "guard": False}
    if getattr(arguments, "dry_run", False):
        return finish(arguments, target.look({**request, "dry": True}))
    if arguments.yes:
        return finish(arguments, target.change(request, None))
    if not sys.stdin.isatty():
        raise HostundoError(
            "this would change a host, and there is no terminal to ask on",
            code="no-consent",
            fix="add --yes",
        )
    plans = target.look({**request, "dry": True})
    pending = {name: plan for name, plan in plans.items() if plan["outcome"] == "planned"}
    if not pending:
        return finish(arguments, plans)
    _show(arguments, plans, sys.stderr if arguments.json else sys.stdout)
    where = next(iter(pending)) if len(pending) == 1 else count(len(pending), "host")
    _ask(f"{arguments.command} on {printable(where)}")
    return finish(arguments, {**plans, **target.change(request, pending)}, plan_shown=True)


def _ask(what: str) -> None:
    import select

    print(f"\nGo ahead with the {what}? Type yes: ", end="", file=sys.stderr, flush=True)
    select.select([sys.stdin], [], [])  # unlike a read, this lets a fleet's connections live on
    if sys.stdin.readline().strip().lower() != "yes":
        raise HostundoError("the answer was not yes, so nothing was changed", code="no-consent")
    print(file=sys.stderr)


def finish(arguments: Arguments, reports: Reports, *, plan_shown: bool = False) -> int:
    with suppress(BrokenPipeError):  # the status matters even if nobody reads the rest
        if arguments.json:
            _print_json(arguments, hosts=reports, summary=by_outcome(reports))
        else:
            _show(arguments, reports, sys.stdout, plan_shown=plan_shown)
    pending = any(report["outcome"] == "planned" for report in reports.values())
    detailed = 2 if pending and getattr(arguments, "detailed_exitcode", False) else 0
    statuses = [_STATUS.get(report["outcome"], 1) for report in reports.values()]
    return max([detailed, *statuses], key=(0, 2, 3, 1).index)  # the worst of them


def _show(
    arguments: Arguments, reports: Reports, stream: TextIO, *, plan_shown: bool = False
) -> None:
    named, screens = bool(arguments.inventory), WHOLE if arguments.verbose else SCREEN
    show(host_lines(reports, named=named, plan_shown=plan_shown, screens=screens), stream)


def _print_json(arguments: Arguments, **body: object) -> None:
    print(json.dumps({"format": JSON_FORMAT, "command": arguments.command, **body}), flush=True)
