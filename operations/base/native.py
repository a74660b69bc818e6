"""Makes a request to the engine a pyinfra operation, with true changed and unchanged results."""

import sys
from collections.abc import Callable, Generator, Iterable, Mapping
from contextvars import ContextVar
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, cast

from pydantic import TypeAdapter, ValidationError
from pyinfra import logger
from pyinfra.api import FunctionCommand, Host, OperationError, operation
from pyinfra.api.arguments import all_argument_meta
from pyinfra.api.arguments_typed import PyinfraOperation
from pyinfra.context import ctx_host

from hostundo.facts.transport import wire
from hostundo.facts.transport.payload import Payload
from hostundo.facts.transport.pyinfra_engine import PyinfraEngine
from hostundo.facts.transport.rollout import carry_out
from hostundo.operations.base.problems import validate
from hostundo.operations.base.recording import unrecorded
from hostundo.operations.base.section import expand
from hostundo.operations.base.values import Name
from hostundo.undo.cli.output.report import deploy_lines, report_lines
from hostundo.undo.cli.output.terminal import Line
from hostundo.undo.model import EXPECTED, Report, Request, printable

Parameters = ParamSpec("Parameters")
Commands = Generator[FunctionCommand, None, None]
OWNER = "pyinfra"

_NAME = TypeAdapter(Name)
_only_checking = ContextVar("only_checking", default=False)


def host_operation(function: Callable[Parameters, Commands]) -> PyinfraOperation[Parameters]:
    """pyinfra's `@operation`, always named: it prints the arguments of one that has no name."""
    stock: Any = operation()(function)

    @wraps(stock)
    def named(*arguments: Any, name: str | None = None, **keywords: Any) -> Any:
        own = {key: value for key, value in keywords.items() if key not in all_argument_meta}
        if problem := _problem_with_call(function, arguments, own):
            caller = sys._getframe(1)
            by_user = not caller.f_globals.get("__name__", "").startswith("pyinfra")
            where = f"{caller.f_code.co_filename}:{caller.f_lineno}: " if by_user else ""
            raise OperationError(f"{where}{function.__name__}: {problem}")
        return stock(*arguments, name=name or f"hostundo.{function.__name__}", **keywords)

    return cast(PyinfraOperation[Parameters], named)


def _problem_with_call(
    function: Callable[..., Commands], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> str | None:
    """With -y, pyinfra would come to a bad argument only after it had run what is above it."""
    try:
        signature(function).bind(*arguments, **keywords)
    except TypeError as error:
        return f"{error}; it takes {', '.join(signature(function).parameters)}"
    token = _only_checking.set(True)
    try:
        next(function(*arguments, **keywords), None)
    except OperationError as error:
        return str(error)
    finally:
        _only_checking.reset(token)
    return None


def add(sections: Mapping[str, Any], owner: str) -> Commands:
    """Apply sections from a deploy. They only ever add to what `owner` has."""
    models, problems = validate(sections)
    try:
        _NAME.validate_python(owner)
    except ValidationError:
        raise OperationError(f"owner={owner!r} is not a name") from None
    if problems:
        raise OperationError("\n".join(map(str, problems)))
    yield from converge({"action": "apply", "name": owner, "additive": True}, models)


def converge(request: Request, models: Mapping[str, Any]) -> Commands:
    if _only_checking.get():
        return
    try:
        changes, payload = expand(models, PyinfraEngine(ctx_host.get()))
    except EXPECTED as error:
        yield from _commands(ctx_host.get(), wire.failed(request, error))
    else:
        yield from perform({**request, "changes": changes}, payload)


def perform(request: Request, payload: Payload | None = None) -> Commands:
    """Plan while pyinfra prepares, and act while it executes."""
    if _only_checking.get():
        return
    host = ctx_host.get()
    engine = PyinfraEngine(host)
    missing = host.connector_data.setdefault("hostundo_missing", {})
    if is_executing(host):
        asked_for = missing.pop(host.current_op_hash, ())
        report = unrecorded(host, lambda: carry_out(engine, request, payload, asked_for))
    else:
        report = engine.call({**request, "dry": True}, payload)
        missing[host.current_op_hash] = report.get("missing", ())
    yield from _commands(host, report)


def is_executing(host: Host) -> bool:
    """`will_change` runs an operation's generator again, also while another is executing."""
    running = (host.executing_op_hash, host.nested_executing_op_hash)
    return host.state.is_executing and host.current_op_hash in running


def _may_yet_work(host: Host) -> bool:
    """Whether what stands in an operation's way could be gone by its turn, or `_if` skip it."""
    earlier = host.state.get_meta_for_host(host)
    changing = earlier.ops_change if host.state.should_check_for_changes() else earlier.ops > 1
    conditional = host.current_op_global_arguments and host.current_op_global_arguments["_if"]
    return not is_executing(host) and bool(changing or conditional)


def _commands(host: Host, report: Report) -> Commands:
    if report["outcome"] in ("unchanged", "planned", "done"):
        whole = host.state.config.DIFF and report.get("steps")
        log_lines(host, logger.info, report_lines(report) if whole else deploy_lines(report))
        # An apply that only notes a resource in the log has not changed the host.
        acted = report["outcome"] != "unchanged" and report["action"] != "apply"
        if acted or report.get("steps"):
            yield result(succeeded=True)
    elif _may_yet_work(host):
        problem = report.get("error") or report["blockers"][0]
        host.noop(printable(f"it is planned when its turn comes; just now {problem['message']}"))
        yield result(succeeded=True)
    else:
        shown = report if host.state.config.DIFF else {**report, "steps": []}
        log_lines(host, logger.error, report_lines(shown))
        yield result(succeeded=False)  # raising here would stop every host


def log_lines(host: Host, write: Callable[[str], None], lines: Iterable[Line]) -> None:
    for _, text in lines:
        if text:
            write(f"{host.print_prefix}{printable(text)}")


def result(*, succeeded: bool) -> FunctionCommand:
    """A command that does nothing, but has pyinfra count the operation as changed or failed."""
    return FunctionCommand(lambda state, host: succeeded, (), {})
