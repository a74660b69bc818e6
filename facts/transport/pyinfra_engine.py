"""Reaches a host's engine through its pyinfra connector."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import Any, cast

import gevent
from pyinfra.api import Host, StringCommand
from pyinfra.api.arguments import CONNECTOR_ARGUMENT_KEYS, ConnectorArguments, pop_global_arguments
from pyinfra.api.output import echo
from pyinfra.connectors.ssh import SSHConnector
from pyinfra.connectors.util import (
    CommandOutput,
    execute_command_with_sudo_retry,
    make_unix_command_for_host,
)

from hostundo.facts.transport import ssh, wire
from hostundo.facts.transport.engine import Engine, Lines, RequestLines
from hostundo.facts.transport.session import Session
from hostundo.undo.model import HostundoError

TIMEOUT = 30.0
FRESH_LOGIN_TIMEOUT = 10.0
_RETURN_TIMEOUTS = 3  # by default, long enough for a host that locked us out to roll back

# We set the input ourselves, and a terminal would echo it back, secrets included.
_OURS = ("_stdin", "_get_pty", "_success_exit_codes", "_shell_executable")
_ENGINE = StringCommand(wire.COMMAND)


class _Input(list[str]):
    """pyinfra streams only a list. This one makes its items as they are read, and can be reread."""

    def __init__(self, lines: RequestLines) -> None:
        super().__init__(["(the request)"])
        self._lines = lines
        self.begun = False

    def lines(self, running: bool) -> Iterator[str]:
        self.begun = True
        return self._lines(running)

    def __iter__(self) -> Iterator[str]:
        return self.lines(False)


class PyinfraEngine(Engine):
    """`timeout` is how long a login may take, and how long the host may stay silent.

    `arguments` are pyinfra's `_sudo` and its like. Left out, they are the current operation's,
    or else come from the host's data and the config.
    """

    def __init__(
        self, host: Host, timeout: float = TIMEOUT, arguments: Mapping[str, Any] | None = None
    ) -> None:
        self.host = host
        self.timeout = timeout
        self._arguments = arguments
        self._ssh = host.connector if isinstance(host.connector, SSHConnector) else None
        self.return_patience = _RETURN_TIMEOUTS * timeout
        self.out_of_reach = False  # it fell silent, or cut us off and lets nobody in

    @property
    def variables(self) -> Mapping[str, Any]:
        host = self.host
        return {"host": host, "inventory": host.inventory, "state": host.state}

    @property
    def lacks_engine(self) -> bool:
        """Kept with the host, so that each operation of a deploy need not find it out anew."""
        return bool(self.host.connector_data.get("hostundo_lacks_engine"))

    @lacks_engine.setter
    def lacks_engine(self, lacks: bool) -> None:
        self.host.connector_data["hostundo_lacks_engine"] = lacks

    @property
    def remote(self) -> bool:
        return self._ssh is not None

    @property
    def login(self) -> Mapping[str, str]:
        return ssh.how_logged_in(self._ssh) if self._ssh and self.connected else {}

    def hang_up(self) -> None:
        if self._ssh:
            ssh.close(self._ssh)

    @property
    def connected(self) -> bool:
        return ssh.is_open(self._ssh) if self._ssh else self.host.connected

    def connect(self) -> None:
        """Log in, unless the connection is still open."""
        if self._ssh is None:
            with _translated():
                self.host.connect(show_errors=False, raise_exceptions=True)
        elif not ssh.is_open(self._ssh):
            ssh.log_in(self._ssh, self.timeout)
            self.host.connected = True

    @contextmanager
    def fresh_login(self) -> Iterator["PyinfraEngine"]:
        """The same host over a new connection. It raises if there is none within seconds."""
        if self._ssh is None:
            yield self
            return
        ssh.trust_this_key(self._ssh)
        twin = copy(self.host)  # it shares connector_data, and so a sudo password that was typed
        twin.connector = connector = type(self._ssh)(twin.state, twin)
        connector.data = {**self._ssh.data, "ssh_connect_retries": 0}
        try:
            ssh.log_in(connector, min(self.timeout, FRESH_LOGIN_TIMEOUT))
        except HostundoError:
            self.out_of_reach = not self.connected
            raise
        self.out_of_reach = False
        try:
            yield PyinfraEngine(twin, self.timeout, self._connector_arguments())
        finally:
            ssh.close(connector)

    def run(self, command: str, lines: Lines) -> tuple[str, str]:
        feed = _Input(lambda running: lines())
        return self._persevere(lambda: self._run(command, feed), feed)

    def run_aside(self, command: str) -> str:
        """While the connection may be busy with another command, which no failure may disturb."""
        with _translated():
            return self._run(command, _Input(lambda running: iter(()))).stdout

    def exchange(self, lines: RequestLines) -> tuple[str, str]:
        connector = self._ssh
        if not connector or type(connector).run_shell_command is not SSHConnector.run_shell_command:
            return super().exchange(lines)
        host, arguments = self.host, cast(ConnectorArguments, self._connector_arguments())
        late = gevent.Timeout(arguments.pop("_timeout", None), TimeoutError)
        feed = _Input(lines)

        def execute() -> tuple[int, CommandOutput]:
            command = make_unix_command_for_host(host.state, host, _ENGINE, **arguments)
            if host.state.print_input:
                echo(f"{host.print_prefix}>>> {command}", err=True)
            session = Session.of(ssh.transports(connector)[0])
            return session.exchange(command.get_raw_value(), feed.lines)

        with _translated(), late:
            return self._persevere(
                lambda: execute_command_with_sudo_retry(host, arguments, execute)[1], feed
            )

    def _persevere(self, run: Callable[[], CommandOutput], feed: _Input) -> tuple[str, str]:
        try:
            output = self._watched(run)
        except HostundoError as error:
            if feed.begun or error.code != "broken" or not self.remote:
                raise
            # The connection had died while it was idle. The host has had nothing of this request.
            self.hang_up()
            output = self._watched(run)
        return output.stdout, output.stderr

    def _watched(self, run: Callable[[], CommandOutput]) -> CommandOutput:
        self.connect()
        if self._ssh is None:
            with _translated():
                return run()
        ssh.send_without_delay(ssh.transports(self._ssh)[0].sock)
        try:
            with ssh.watched(self._ssh, self.timeout), _translated():
                return run()
        except HostundoError as error:
            self.out_of_reach = error.code == "silent"
            raise

    def _run(self, command: str, feed: _Input) -> CommandOutput:
        return self.host.run_shell_command(
            StringCommand(command),
            print_input=self.host.state.print_input,
            _stdin=feed,
            **self._connector_arguments(),
        )[1]

    def _connector_arguments(self) -> dict[str, Any]:
        host = self.host
        given = self._arguments or host.current_op_global_arguments
        given = given or pop_global_arguments(host.state, host, {})[0]
        wanted = set(CONNECTOR_ARGUMENT_KEYS) - set(_OURS)
        return {name: value for name, value in given.items() if name in wanted}


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise HostundoError("the time allowed for it ran out") from None
    except ssh.FAILURES as error:
        raise HostundoError(str(error) or "the connection closed", code="broken") from None
