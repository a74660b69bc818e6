"""`with recorded("name"):` makes the stock pyinfra operations inside it undoable."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pyinfra import logger
from pyinfra.api import Host, OperationError, State, operation
from pyinfra.api.state import BaseStateCallback
from pyinfra.context import ctx_host

from hostundo.operations.base.native import Commands, is_executing, log_lines, result
from hostundo.operations.base.recording import OpenRecording, open_on
from hostundo.undo.cli.output.report import report_lines
from hostundo.undo.model import HostundoError, Report
from hostundo.undo.recording import require_name

_INSIDE = "hostundo_inside_recorded"


@contextmanager
def recorded(name: str, paths: Sequence[str] = ("/etc",), **arguments: Any) -> Iterator[None]:
    """Save `paths` and the live state before the block's operations, and log what they change.

    `arguments` are pyinfra's own, such as `_sudo`, for the saving and the logging.
    """
    host = ctx_host.get()
    watched = [paths] if isinstance(paths, str) else list(map(str, paths))
    try:
        require_name(name)
    except HostundoError as error:
        raise OperationError(f"recorded: {error}") from None
    if relative := [path for path in watched if not path.startswith("/")]:
        raise OperationError(f"recorded: {relative[0]!r} is not an absolute path")
    if host.connector_data.get(_INSIDE):
        raise OperationError("recorded: one block cannot be inside another")
    if not any(isinstance(found, _Closer) for found in host.state.callback_handlers):
        host.state.add_callback_handler(_Closer())
    _begin(recording=name, paths=watched, name=f"Start recording {name}", **arguments)
    host.connector_data[_INSIDE] = True
    try:
        yield
    finally:
        del host.connector_data[_INSIDE]
        _end(name=f"Finish recording {name}", **arguments)


@operation()
def _begin(recording: str, paths: list[str]) -> Commands:
    host = ctx_host.get()
    if is_executing(host):
        arguments = dict(host.current_op_global_arguments or {})
        report = OpenRecording(host, recording, paths, arguments).open()
        _tell(host, report)
        if "error" in report:
            yield result(succeeded=False)


@operation()
def _end() -> Commands:
    host = ctx_host.get()
    if is_executing(host):
        reports = _close(host)
        if any("error" in report or "run" in report for report in reports):
            yield result(succeeded=not any("error" in report for report in reports))


def _close(host: Host) -> list[Report]:
    recording = open_on(host)
    reports = [*recording.earlier, recording.close()] if recording else []
    for report in reports:
        _tell(host, report)
    return reports


def _tell(host: Host, report: Report) -> None:
    if any(report.get(name) for name in ("error", "run", "notes", "not_undoable", "differences")):
        log_lines(host, logger.error if "error" in report else logger.info, report_lines(report))


class _Closer(BaseStateCallback):
    """pyinfra runs nothing more on a host that has failed, so its recording is closed from here."""

    @staticmethod
    def operation_host_start(state: State, host: Host, op_hash: str) -> None:
        """Once the guard has taken a block back, the rest of it would run unrecorded."""
        heartbeat = (recording := open_on(host)) and recording.heartbeat
        if heartbeat and op_hash in state.ops[host] and heartbeat.has_lapsed():
            logger.error(f"{host.print_prefix}Not run: the guard has lost touch with this deploy")
            failing = [result(succeeded=False)]
            state.get_op_data_for_host(host, op_hash).command_generator = lambda: iter(failing)

    @staticmethod
    def operation_host_error(
        state: State, host: Host, op_hash: str, retry_count: int = 0, max_retries: int = 0
    ) -> None:
        operation = state.get_op_data_for_host(host, op_hash)
        if not operation.global_arguments["_ignore_errors"] and not operation.parent_op_hash:
            _close(host)

    @staticmethod
    def host_disconnect(state: State, host: Host) -> None:
        if _close(host):  # other hosts' failures, or Ctrl-C, ended the deploy
            host.disconnect()
