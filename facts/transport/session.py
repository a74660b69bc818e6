"""Keeps a host's engine running on one SSH channel, from one request to the next.

A later request then costs one round trip, and starts neither sudo nor Python. The channel is given
up as soon as anything else opens one, since sshd may allow only one or two at a time.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from gevent.lock import RLock
from paramiko import Channel, ChannelException, Transport
from pyinfra.connectors.util import CommandOutput, OutputLine

from hostundo.facts.transport import ssh
from hostundo.facts.transport.engine import RequestLines
from hostundo.undo.model.requests import ANSWERED_MARK, REPORT_MARK

_TRUSTED_FOR = 2  # seconds of quiet, after which the connection is tested before it is relied on
_TRIES, _PAUSE = 50, 0.05
_ANSWERED = f"\n{ANSWERED_MARK}\n".encode()


class Session:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._turn = RLock()  # while one host is prepared, another may ask for a fact of it
        self._channel: Channel | None = None
        self._command = ""
        self._has_engine = False
        self._heard = 0.0
        self._open_channel = transport.open_session
        vars(transport).update(hostundo_session=self, open_session=self._make_way)

    @classmethod
    def of(cls, transport: Transport) -> "Session":
        return vars(transport).get("hostundo_session") or cls(transport)

    def exchange(self, command: str, lines: RequestLines) -> tuple[int, CommandOutput]:
        """Send one request. The status is 0, unless the command has ended with another."""
        with self._turn:
            try:
                channel = self._running(command)
                _send(channel, lines(self._has_engine))
                return self._receive(channel)
            except BaseException:
                self._close()  # its answer must not pass for that of the next request
                raise

    def _running(self, command: str) -> Channel:
        channel = self._channel
        if channel and time.monotonic() - self._heard > _TRUSTED_FOR:
            self._transport.global_request(ssh.KEEPALIVE)
        if not channel or channel.closed or channel.eof_received or command != self._command:
            channel = self._channel = self._make_way()
            self._command, self._has_engine = command, False
            channel.exec_command(command)
        return channel

    def _receive(self, channel: Channel) -> tuple[int, CommandOutput]:
        answer = bytearray()
        while not answer.endswith(_ANSWERED) and (piece := channel.recv(1 << 20)):
            answer += piece
        output = _lines("stdout", answer)
        if not answer.endswith(_ANSWERED):
            errors = _lines("stderr", channel.makefile_stderr("rb").read())
            return channel.recv_exit_status(), CommandOutput(output + errors)
        while channel.recv_stderr_ready():  # such as a warning of sudo's, which explains nothing
            channel.recv_stderr(1 << 20)
        self._has_engine, self._heard = REPORT_MARK.encode() in answer, time.monotonic()
        return 0, CommandOutput(output)

    def _make_way(self, *arguments: Any, **options: Any) -> Channel:
        with self._turn:
            tries = _TRIES if self._channel else 0
            self._close()
        for _ in range(tries):
            with suppress(ChannelException):
                return self._open_channel(*arguments, **options)
            time.sleep(_PAUSE)  # sshd counts ours until the engine has ended
        return self._open_channel(*arguments, **options)

    def _close(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            channel.close()


def _send(channel: Channel, lines: Iterable[str]) -> None:
    for text in lines:
        try:
            channel.sendall(text.encode())
        except OSError:
            if not channel.closed:
                raise
            return  # it ended early, and its errors will say why


def _lines(stream: str, data: bytes | bytearray) -> list[OutputLine]:
    return [OutputLine(stream, line) for line in data.decode(errors="replace").splitlines()]
