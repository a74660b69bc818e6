"""Runs the host's programs: no shell, a fixed environment, a deadline and bounded output."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

from hostundo.undo.model import HostundoError, in_units

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
OUTPUT_LIMIT = 256 << 20


class Finished(NamedTuple):
    status: int
    output: str
    errors: str


def find_program(name: str) -> str | None:
    candidates = (os.path.join(folder, name) for folder in PATH.split(":"))
    return next((path for path in candidates if os.access(path, os.X_OK)), None)


def decode(data: bytes) -> str:
    """Bytes as text that `encode` turns back into the same bytes."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def run(
    command: Sequence[str],
    *,
    stdin: str = "",
    timeout: float = 60,
    check: bool = True,
    env: Mapping[str, str] | None = None,
    limit: int = OUTPUT_LIMIT,
) -> Finished:
    """Run a program to its end. Past the deadline or the output limit its group is killed."""
    shown = " ".join(command[:4]) + (" ..." if len(command) > 4 else "")
    with open(os.memfd_create("stdin"), "w+b") as feed:
        feed.write(encode(stdin))
        feed.seek(0)
        try:
            process = subprocess.Popen(
                command,
                stdin=feed,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd="/",
                env={"PATH": PATH, "LC_ALL": "C.UTF-8", "HOME": "/root", **(env or {})},
                start_new_session=True,
            )
        except FileNotFoundError:
            message = f"the program {command[0]} is not installed"
            raise HostundoError(message, code="missing-program") from None
    try:
        output, errors = _collect(process, shown, timeout, limit)
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
        raise
    if check and process.returncode:
        said = (errors or output).strip()[-1000:] or f"exit status {process.returncode}"
        raise HostundoError(f"`{shown}` failed: {said}")
    return Finished(process.returncode, output, errors)


def _collect(
    process: subprocess.Popen[bytes], shown: str, timeout: float, limit: int
) -> tuple[str, str]:
    assert process.stdout and process.stderr
    deadline = time.monotonic() + timeout
    late = HostundoError(f"`{shown}` did not finish in {timeout:g} s", code="timeout")
    with process.stdout as stdout, process.stderr as stderr:
        heard = {stdout.fileno(): bytearray(), stderr.fileno(): bytearray()}
        pipes = list(heard)
        while pipes:
            if time.monotonic() > deadline:
                raise late
            # A daemon that the program started may hold the pipes open after it has gone.
            gone = process.poll() is not None
            ready = select.select(pipes, [], [], 0 if gone else 0.2)[0]
            if gone and not ready:
                break
            for pipe in ready:
                chunk = os.read(pipe, 1 << 20)
                heard[pipe] += chunk
                if not chunk:
                    pipes.remove(pipe)
                if len(heard[pipe]) > limit:
                    message = f"`{shown}` printed more than {in_units(limit)}"
                    raise HostundoError(message, code="too-large")
    try:
        process.wait(max(deadline - time.monotonic(), 0.1))
    except subprocess.TimeoutExpired:
        raise late from None
    output, errors = (decode(bytes(data)) for data in heard.values())
    return output, errors


def host_module(name: str) -> Any | None:
    """A module from the distribution's packages, which isolated start-up leaves off the path."""
    import site

    before = list(sys.path)
    sys.path += site.getsitepackages(["/usr"])
    try:
        return import_module(name)
    except ImportError:
        return None
    finally:
        sys.path[:] = before
