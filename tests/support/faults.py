"""Kills the engine, or fails its system calls, from outside, with strace."""

import os
import random
import re
from collections import Counter
from typing import NamedTuple

from hostundo.facts.transport import wire

FULL = os.environ.get("HOSTUNDO_SWEEP") == "full"

WRITES = [
    "write",
    "pwrite64",
    "openat",
    "mkdir",
    "mkdirat",
    "rename",
    "renameat",
    "renameat2",
    "link",
    "linkat",
    "symlink",
    "symlinkat",
    "fsync",
    "syncfs",
    "fallocate",
    "ftruncate",
    "fchmod",
    "chmod",
    "fchown",
    "fchownat",
    "utimensat",
    "fsetxattr",
    "fremovexattr",
    "unlink",
    "unlinkat",
    "rmdir",
]
# Programs and netlink messages change the host too.
OTHERS = ["vfork", "clone", "clone3", "sendto", "sendmsg", "umount2", "kill", "pidfd_send_signal"]
# To a kill, the moment before one of these is the same as the moment after it.
SYNCS = ["fsync", "syncfs"]
KILL_POINTS = [name for name in WRITES + OTHERS if name not in SYNCS]
_HARMLESS = re.compile(
    r'memfd:|"<1\d>|NLM_F_DUMP|pipe:|/dev/null|'
    r"^write\(1<|^openat\((?!.*O_(WRONLY|RDWR))"
)


class Call(NamedTuple):
    name: str
    number: int  # among the calls of that name
    shown: str


class Traced:
    """One request, kept on the host so that it can be sent again and again."""

    def __init__(self, host, request, payload):
        self.host, self.request = host, request
        self.file = f"/dev/shm/request-{id(self)}"
        python = host.run(wire.COMMAND, stdin=wire.PROBE).stdout.split()[-2]
        lines = wire.request_lines(request, payload, ["pyroute2"], python=python)
        host.write(self.file, "".join(lines))
        wrapper = '#!/bin/sh\nexec strace -o /dev/shm/trace $TRACING /usr/bin/python3 "$@"\n'
        host.write("/root/traced/python3", wrapper, mode=0o755)

    def run(self, tracing=""):
        path = f"export PATH=/root/traced:$PATH TRACING='{tracing}';" if tracing else ""
        done = self.host.run(f"{path} ({wire.COMMAND}) < {self.file}", check=False, timeout=600)
        assert "Traceback" not in done.stderr, done.stderr
        return wire.read_report(self.request, done.stdout, done.stderr)

    def calls(self, names, outcome="done"):
        """Run it to its end, and list each call of these names that changes something."""
        report = self.run(f"-y -e trace={','.join(names)}")
        assert report["outcome"] == outcome, report
        seen, calls = Counter(), []
        for line in self.host.read("/dev/shm/trace").splitlines():
            name = line.partition("(")[0]
            seen[name] += 1
            if name in names and not _HARMLESS.search(line):
                calls.append(Call(name, seen[name], line[:160]))
        return calls

    def inject(self, call, fault, *, lasting=False):
        when = f"{call.number}{'+' if lasting else ''}"
        return self.run(f"-e trace={call.name} -e inject={call.name}:{fault}:when={when}")


def sample(items, size, seed):
    """All of them in a full sweep, and otherwise a few that are the same each time."""
    return list(items) if FULL else random.Random(seed).sample(list(items), size)


def fill(host, file):
    """Leave no space on that file's filesystem."""
    assert "No space left" in host.run(f"cat /dev/zero > {file}", check=False).stderr
