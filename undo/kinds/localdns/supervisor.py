"""Runs CoreDNS for localdns.service, and tells systemd whether its listeners are ready.

hostundo installs this file as a program of its own, so it imports only the standard library.
Arguments: the CoreDNS program, then each listener. The Corefile comes as its input.
"""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress

READY_PORT = 8181
START_TIMEOUT = 60
POLL_INTERVAL = 12
MOST_FAILURES = 10
FAILURE_WINDOW = 600
COREFILE = "/run/localdns/Corefile"


def is_ready(listener: str) -> bool:
    try:
        # Binding fails unless the address is this host's, so nothing is sent elsewhere.
        with socket.create_connection((listener, READY_PORT), 3, (listener, 0)) as connection:
            connection.sendall(b"GET /ready HTTP/1.0\r\n\r\n")
            return connection.recv(1024).split()[1:2] == [b"200"]
    except OSError:
        return False


def suited(corefile: bytes, banner: bytes) -> bytes:
    """Without the cache settings that a CoreDNS older than 1.9.4 refuses to parse."""
    version = re.search(rb"CoreDNS-(\d+)\.(\d+)\.(\d+)", banner)
    if not version or tuple(map(int, version.groups())) >= (1, 9, 4):
        return corefile
    corefile = re.sub(rb"(?m)^[ \t]*servfail[ \t]+\w+[ \t]*$", b"", corefile)
    return re.sub(rb"(?m)^([ \t]*serve_stale[ \t]+\w+)[ \t]+(verify|immediate)\b", rb"\1", corefile)


def _notify(message: bytes) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.sendto(message, re.sub("^@", "\0", os.environ["NOTIFY_SOCKET"]))


def _watch(coredns: "subprocess.Popen[bytes]", seconds: float) -> None:
    with suppress(subprocess.TimeoutExpired):
        sys.exit(f"CoreDNS ended with status {coredns.wait(seconds)}")


def supervise(program: str, *listeners: str) -> None:
    banner = subprocess.check_output([program, "-version"])
    with open(COREFILE, "wb") as file:
        file.write(suited(sys.stdin.buffer.read(), banner))
    coredns = subprocess.Popen([program, "-conf", COREFILE])

    deadline = time.monotonic() + START_TIMEOUT
    while not all(map(is_ready, listeners)):
        if time.monotonic() > deadline:
            sys.exit(f"port {READY_PORT} of each listener was not ready in {START_TIMEOUT} s")
        _watch(coredns, 0.2)
    _watch(coredns, 0.5)  # it reports ready just before it binds port 53, which can still fail
    _notify(b"READY=1")

    failures = [-float("inf")] * MOST_FAILURES
    while time.monotonic() - failures[0] > FAILURE_WINDOW:
        _watch(coredns, POLL_INTERVAL)
        if not all(map(is_ready, listeners)):
            failures = [*failures[1:], time.monotonic()]
        _notify(b"WATCHDOG=1")
    sys.exit(f"CoreDNS was not ready {MOST_FAILURES} times in {FAILURE_WINDOW} s")


if __name__ == "__main__":
    try:
        supervise(*sys.argv[1:])
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot run CoreDNS: {error}")
