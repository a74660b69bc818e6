"""Reaches a host's engine through a testinfra back end, whose own commands take no input."""

import base64
import copy
import hashlib
import subprocess
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from shlex import quote
from tempfile import TemporaryFile
from types import SimpleNamespace
from typing import Any

from hostundo.facts.transport.engine import Engine, Lines
from hostundo.undo.model import HostundoError, in_units

# These start one local program, which hands its input on to the command.
_PASS_INPUT = ("local", "ssh", "safe-ssh", "chroot", "lxc")
_PASS_INPUT_IF_ASKED = ("docker", "podman", "kubectl", "openshift")
_LOG_IN = ("ssh", "safe-ssh", "paramiko")
_UNSHARED = "-o ControlMaster=no -o ControlPath=none"

_PIECE = 120_000  # Linux takes 128 KiB in one argument, and the whole command is one
MAX_PIECES = 40
_KEY_BYTES = 32
_MAKE_KEY = (
    "f=$(mktemp -p /dev/shm || mktemp) && "
    f'od -An -v -tx1 -N{_KEY_BYTES} /dev/urandom | tr -d " \\n" >"$f" && echo >>"$f" && '
    'echo "$f" && cat "$f"'
)
_DECIPHER = (
    "import base64,hashlib,sys,zlib;i=sys.stdin.buffer;k=i.readline().strip();"
    "d=base64.b64decode(i.read());n=len(d);f=lambda b:int.from_bytes(b,'big');"
    "p=f(d)^f(hashlib.shake_256(k).digest(n));"
    "sys.stdout.buffer.write(zlib.decompress(p.to_bytes(n,'big')))"
)


class TestinfraEngine(Engine):
    __test__ = False
    lacks_engine = True  # most hosts under test were never prepared

    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.data: dict[str, Any] = {}

    @property
    def variables(self) -> Mapping[str, Any]:
        return {"host": SimpleNamespace(name=self.backend.hostname, data=self.data)}

    @property
    def remote(self) -> bool:
        return _carrier(self.backend).NAME in _LOG_IN

    @property
    def login(self) -> Mapping[str, str]:
        typed = getattr(getattr(_carrier(self.backend), "host", None), "password", None)
        return {"method": "password" if typed else "publickey"}

    @contextmanager
    def fresh_login(self) -> Iterator["TestinfraEngine"]:
        carrier = _carrier(self.backend)
        fresh, outer = copy.copy(carrier), self.backend.get_command
        if carrier is not self.backend:
            fresh.get_command = lambda *words: carrier.get_command(outer(*words))
        vars(fresh).pop("client", None)
        fresh.ssh_extra_args = f"{_UNSHARED} {getattr(carrier, 'ssh_extra_args', None) or ''}"
        try:
            yield TestinfraEngine(fresh)
        finally:
            if "client" in vars(fresh):
                fresh.client.close()

    def run(self, command: str, lines: Lines) -> tuple[str, str]:
        try:
            result = _run(self.backend, command, lines)
        except (OSError, EOFError) as error:
            raise HostundoError(str(error) or type(error).__name__) from None
        return _text(result.stdout_bytes), _text(result.stderr_bytes)


def _text(output: bytes) -> str:
    return output.decode(errors="replace")


def _carrier(backend: Any) -> Any:
    """The back end that carries a back end's commands. Where it can, ansible hands them on."""
    if backend.NAME != "ansible" or backend.force_ansible:
        return backend
    inner = backend.ansible_runner.get_host(
        backend.host, ssh_config=backend.ssh_config, ssh_identity_file=backend.ssh_identity_file
    )
    return inner.backend if inner else backend


def _run(backend: Any, command: str, lines: Lines) -> Any:
    if backend.NAME in (*_PASS_INPUT, *_PASS_INPUT_IF_ASKED):
        return _through_program(backend, command, lines)
    if backend.NAME == "paramiko":
        return _through_channel(backend, command, lines)
    if (carrier := _carrier(backend)) is not backend:
        return _run(carrier, backend.get_command(command), lines)
    return _through_arguments(backend, command, lines)


def _through_program(backend: Any, command: str, lines: Lines) -> Any:
    """A copy of the back end builds the command line as ever, and we start it with input."""

    def run_local(template: str, *arguments: str) -> Any:
        if backend.NAME in _PASS_INPUT_IF_ASKED:
            template = template.replace(" exec ", " exec -i ", 1)
        line = backend.quote(template, *arguments)
        with TemporaryFile() as output, TemporaryFile() as errors:
            process = subprocess.Popen(
                line, shell=True, stdin=subprocess.PIPE, stdout=output, stderr=errors
            )
            assert process.stdin
            with suppress(BrokenPipeError), process.stdin as pipe:  # its errors will say why
                pipe.writelines(text.encode() for text in lines())
            status = process.wait()
            output.seek(0)
            errors.seek(0)
            if status == 255:  # ssh's own failure
                raise HostundoError(_text(errors.read()).strip())
            return backend.result(status, line.encode(), output.read(), errors.read())

    fed = copy.copy(backend)
    fed.run_local = run_local
    return fed.run(command)


def _through_channel(backend: Any, command: str, lines: Lines) -> Any:
    from paramiko import SSHException

    try:
        return _exchange(backend, command, lines)
    except SSHException as error:
        raise HostundoError(str(error) or "the connection closed") from None


def _exchange(backend: Any, command: str, lines: Lines) -> Any:
    from paramiko import SSHException

    if "client" not in vars(backend):
        backend.client.get_transport()  # a first login that fails is not tried twice
    try:
        channel = backend.client.get_transport().open_session()
    except (SSHException, OSError, EOFError):
        vars(backend).pop("client", None)  # the host may have rebooted since, so log in again
        channel = backend.client.get_transport().open_session()
    with channel:  # never with a terminal, which would echo secrets back
        channel.exec_command(backend.get_command(command))
        with suppress(OSError):  # it ended early, and its errors will say why
            for text in lines():
                channel.sendall(text.encode())
            channel.shutdown_write()
        output, errors = channel.makefile("rb").read(), channel.makefile_stderr("rb").read()
        return backend.result(channel.recv_exit_status(), command.encode(), output, errors)


def _through_arguments(backend: Any, command: str, lines: Lines) -> Any:
    """Command lines are logged, so the input goes enciphered, with a key that the host makes."""
    packed = _packed(lines(), backend.NAME)
    made = backend.run(_MAKE_KEY)
    if made.rc:
        return made
    path, key = made.stdout.split()[-2:]
    pad = hashlib.shake_256(key.encode()).digest(len(packed))
    mixed = int.from_bytes(packed, "big") ^ int.from_bytes(pad, "big")
    text = base64.b64encode(mixed.to_bytes(len(packed), "big")).decode()
    file = quote(path)
    try:
        for at in range(0, len(text), _PIECE):
            sent = backend.run(f"printf %s {text[at : at + _PIECE]} >>{file}")
            if sent.rc:
                raise HostundoError(sent.stderr)
    except BaseException:
        backend.run(f"rm -f {file}")
        raise
    decipher = f"python3 -I -S -B -c {quote(_DECIPHER)}"
    return backend.run(f"{{ rm {file} && {decipher}; }} <{file} | {{ {command}; }}")


def _packed(lines: Iterable[str], back_end: str) -> bytes:
    packer, packed, limit = zlib.compressobj(), b"", MAX_PIECES * _PIECE * 3 // 4
    for text in lines:
        packed += packer.compress(text.encode())
        if len(packed) > limit:
            raise HostundoError(
                f"the {back_end} back end cannot carry more than {in_units(limit)}; use ssh"
            )
    return packed + packer.flush()
