"""Keeps a host's engine running on one SSH channel, from one request to the next.

A later request then costs one round trip, and starts neither sudo nor Python. The channel is given
up as soon as anything else opens one, since sshd may allow only one or two at a time.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from paramiko import ChannelException, Transport
from pyinfra.connectors.util import CommandOutput, OutputLine

from hostundo.facts import ssh
from hostundo.undo.requests import ANSWERED_MARK, REPORT_MARK

_TRUSTED_FOR = 2  # seconds of quiet, after which the connection is tested before it is relied on
_TRIES, _PAUSE = 50, 0.05
_ANSWERED = f"\n{ANSWERED_MARK}\n".encode()


class Session:
    def __init__(self, transport: Transport, command: str) -> None:
        self.has_engine = False
        self._command = command
        self._transport = transport
        self._channel = transport.open_session()
        self._channel.exec_command(command)
        self._heard = time.monotonic()
        vars(transport).update(hostundo_session=self, open_session=self._make_way)

    @classmethod
    def on(cls, transport: Transport, command: str) -> "Session":
        """The one that runs this command already, or else a new one."""
        session: Session | None = vars(transport).get("hostundo_session")
        return session if session and session._serves(command) else cls(transport, command)

    def _serves(self, command: str) -> bool:
        if time.monotonic() - self._heard > _TRUSTED_FOR:
            self._transport.global_request(ssh.KEEPALIVE)
        return command == self._command and not (self._channel.closed or self._channel.eof_received)

    def exchange(self, lines: Iterable[str]) -> tuple[int, CommandOutput]:
        """Send one request. The status is 0, unless the command has ended with another."""
        try:
            for text in lines:
                with suppress(OSError):  # it ended early, and its errors will say why
                    self._channel.sendall(text.encode())
                if self._channel.closed:
                    break
            answer = bytearray()
            while not answer.endswith(_ANSWERED) and (piece := self._channel.recv(1 << 20)):
                answer += piece
            output = _lines("stdout", answer)
            if answer.endswith(_ANSWERED):
                self.has_engine, self._heard = REPORT_MARK.encode() in answer, time.monotonic()
                return 0, CommandOutput(output)
            errors = _lines("stderr", self._channel.makefile_stderr("rb").read())
            return self._channel.recv_exit_status(), CommandOutput(output + errors)
        except BaseException:
            self._close()  # its answer must not pass for that of the next request
            raise

    def _make_way(self, *arguments: Any, **options: Any) -> Any:
        self._close()
        for _ in range(_TRIES):
            with suppress(ChannelException):
                return self._transport.open_session(*arguments, **options)
            time.sleep(_PAUSE)  # sshd counts ours until the engine has ended
        return self._transport.open_session(*arguments, **options)

    def _close(self) -> None:
        for name in ("hostundo_session", "open_session"):
            vars(self._transport).pop(name, None)
        self._channel.close()


def _lines(stream: str, data: bytes | bytearray) -> list[OutputLine]:
    return [OutputLine(stream, line) for line in data.decode(errors="replace").splitlines()]
