"""What pyinfra's SSH connector lacks: a login with a deadline, and noticing a silent host."""

import logging
import random
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, cast

import gevent
from paramiko import (
    AuthenticationException,
    BadHostKeyException,
    Channel,
    SSHException,
    Transport,
)
from paramiko.ssh_exception import NoValidConnectionsError
from pyinfra.api.exceptions import PyinfraError
from pyinfra.connectors.ssh import SSHConnector
from pyinfra.connectors.sshuserclient.client import get_ssh_config

from hostundo.undo.model import HostundoError

FAILURES = (OSError, EOFError, SSHException, PyinfraError)
KEEPALIVE = "keepalive@openssh.com"
_IDLE = 30  # seconds; a firewall would drop a connection that waits long for its turn
_PROBES = 4  # in each stretch of silence

# Without a handler, paramiko prints a traceback for every connection that breaks.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class RevokedKey(SSHException):
    pass


def settings(connector: SSHConnector, file: str | None = None) -> Mapping[str, Any]:
    """What the user's ssh config, or another, says of this host."""
    name = connector.data["ssh_hostname"] or connector.host.name
    config = get_ssh_config(file or connector.data["ssh_config_file"])
    return cast(Mapping[str, Any], config.lookup(name)) if config else {"hostname": name}


def known_as(connector: SSHConnector) -> str:
    """The name under which known_hosts lists the host."""
    found = settings(connector)
    port = int(connector.data["ssh_port"] or found.get("port", 22))
    return str(found["hostname"]) if port == 22 else f"[{found['hostname']}]:{port}"


def transports(connector: SSHConnector) -> list[Transport]:
    """The connection to the host, then those to the jump hosts that carry it."""
    chain = []
    transport = connector.client and connector.client.get_transport()
    while transport:
        chain.append(transport)
        transport = transport.sock.get_transport() if isinstance(transport.sock, Channel) else None
    return chain


def is_open(connector: SSHConnector) -> bool:
    chain = transports(connector)
    return bool(chain) and chain[0].is_authenticated()


def how_logged_in(connector: SSHConnector) -> dict[str, str]:
    handler: Any = transports(connector)[0].auth_handler
    key = {"key": handler.private_key.get_base64()} if handler.private_key else {}
    return {"method": handler.auth_method, **key}


def close(connector: SSHConnector) -> None:
    for transport in reversed(transports(connector)):  # so that no goodbye waits on a full socket
        with suppress(*FAILURES):
            transport.close()


def send_without_delay(carrier: object) -> None:
    """Nagle's algorithm would add 40 ms to each exchange, and pyinfra leaves it on."""
    while isinstance(carrier, Channel):
        carrier = carrier.get_transport().sock
    if isinstance(carrier, socket.socket):
        with suppress(OSError):
            carrier.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _transport(carrier: Any, **options: Any) -> Transport:
    send_without_delay(carrier)
    return Transport(carrier, **options)


def log_in(connector: SSHConnector, seconds: float) -> None:
    limits = dict.fromkeys(("timeout", "banner_timeout", "auth_timeout"), seconds + 1)
    given = connector.data["ssh_paramiko_connect_kwargs"] or {}
    options = {"transport_factory": _transport, **given, **limits}
    connector.data["ssh_paramiko_connect_kwargs"] = options
    try:
        with gevent.Timeout(seconds) as late:
            _connect(connector)
    except gevent.Timeout as timeout:
        if timeout is not late:
            raise
        close(connector)
        raise _unreachable(f"no login within {seconds:g} s") from None
    except (*FAILURES, ValueError) as error:
        close(connector)
        raise _explain(error) from None
    transports(connector)[0].set_keepalive(_IDLE)


def _connect(connector: SSHConnector) -> None:
    while True:
        close(connector)
        try:
            return connector.connect()
        except PyinfraError as error:
            # A jump host turns logins away while it is busy with ten others.
            if "protocol banner" not in str(error) or "proxyjump" not in settings(connector):
                raise
            time.sleep(random.uniform(0.1, 1))


def trust_this_key(connector: SSHConnector) -> None:
    """pyinfra forgets a key that it has just accepted, and would accept another one next time."""
    if not (connector.client and is_open(connector)):
        return
    entry = known_as(connector)
    known, key = connector.client.get_host_keys(), transports(connector)[0].get_remote_server_key()
    if known.lookup(entry) is None:
        known.add(entry, key.get_name(), key)


def _explain(error: BaseException) -> HostundoError:
    """Without the address where that can be, so that hosts which fail alike are shown once."""
    while isinstance(error, PyinfraError) and error.__context__:
        error = error.__context__
    if isinstance(error, BadHostKeyException):
        return HostundoError(
            f"the host key of {error.hostname} is not the one in known_hosts",
            code="host-key-changed",
            fix="find out why; if the change is right, remove the old key with ssh-keygen -R",
        )
    if isinstance(error, RevokedKey):
        return HostundoError(
            "its host key, or its jump host's, is marked @revoked in known_hosts",
            code="host-key-revoked",
            fix="find out who is using that key, and give the host a new one",
        )
    if str(error).startswith("StrictPolicy: "):
        return HostundoError(
            "its host key, or its jump host's, is not in known_hosts",
            code="host-key-unknown",
            fix="log in once with ssh, and check the key's fingerprint",
        )
    if isinstance(error, AuthenticationException) or "authentication methods" in str(error):
        return HostundoError(
            f"the login was refused: {error}",
            code="login-refused",
            fix="check the user and the key; a key with a passphrase goes into ssh-agent",
        )
    if isinstance(error, NoValidConnectionsError):
        error = next(iter(error.errors.values()))
    if isinstance(error, socket.gaierror):
        return _unreachable("its name does not resolve")
    return _unreachable(getattr(error, "strerror", None) or str(error) or "the connection closed")


def _unreachable(reason: str) -> HostundoError:
    return HostundoError(f"cannot connect: {reason}", code="unreachable")


@contextmanager
def watched(connector: SSHConnector, seconds: float) -> Iterator[None]:
    """Close the connection if the host sends nothing for that long, although we keep asking.

    sshd answers however long a command takes, so only a dead host or network stays silent.
    """
    transport = transports(connector)[0]
    finished, heard, gave_up = threading.Event(), threading.Event(), threading.Event()
    read = transport.packetizer.read_message

    def read_and_note() -> Any:
        message = read()
        heard.set()
        return message

    def ask() -> None:
        with suppress(*FAILURES):
            transport.global_request(KEEPALIVE)

    def watch() -> None:
        silences = 0
        while not finished.wait(seconds / _PROBES):
            silences = 0 if heard.is_set() else silences + 1
            heard.clear()
            if silences == _PROBES - 1:
                gave_up.set()
                close(connector)
                return
            threading.Thread(target=ask, daemon=True).start()  # it blocks on a full socket

    transport.packetizer.read_message = read_and_note  # type: ignore[method-assign]
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
        transport.packetizer.read_message = read  # type: ignore[method-assign]
        if gave_up.is_set():
            raise HostundoError(f"the host did not answer for {seconds:g} s", code="silent")
