"""Takes a troubled fleet through apply, check and reset: `python -m benchmarks.fleet`, as root.

Some hosts are off, some drop our packets, one freezes in the middle of its apply and one drops
the connection there. What each report says is checked on the host itself.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from hostundo.inventories.sandbox import Host, Sandbox
from hostundo.inventories.sandbox.machine import wait_until
from tests.support.fleet import DROP_CONNECTIONS, GATED, content, exists, wait_at_gate

MEMORY_LIMIT = 300  # MB
SPEC = GATED % "a" + "sysctl: {net.ipv4.ip_forward: 1}\n"
STATE = "set +e; cat /etc/gate.conf /proc/sys/net/ipv4/ip_forward; systemctl is-active gate.service"
APPLIED, PRISTINE = "a1\nactive\n", "0\ninactive\n"


class Fleet:
    def __init__(self, sandbox: Sandbox, folder: Path, size: int, timeout: float) -> None:
        self.sandbox, self.folder, self.timeout = sandbox, folder, timeout
        self.hosts = sandbox.containers(size)
        self.frozen, self.dropping, self.drifting = self.hosts[2], self.hosts[3], self.hosts[4]
        self.off, self.walled = self.hosts[5::16], self.hosts[6::16]
        self.healthy = [h for h in self.hosts if h not in (*self.off, *self.walled, self.frozen)]
        for host in self.off:
            host.stop()
        for host in self.walled:
            host.run("iptables -A INPUT -p tcp --dport 22 -j DROP")
        (folder / "node.yaml").write_text(SPEC)
        (folder / "hosts.yaml").write_text(json.dumps({"hosts": [h.name for h in self.hosts]}))

    def command(self, *words: str, meanwhile: Callable[[], None] = lambda: None) -> dict[Host, str]:
        """Run it, print its time and memory, and give each host's outcome."""
        argv = ["hostundo", *words, "-i", "hosts.yaml", "--json", f"--timeout={self.timeout}"]
        start = time.monotonic()
        with open(self.folder / "report.json", "w+") as output:
            process = self.sandbox.popen(argv, cwd=self.folder, stdout=output, stderr=None)
            meanwhile()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            report = json.load(output)
        seconds, megabytes = time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6
        counts = ", ".join(f"{len(names)} {state}" for state, names in report["summary"].items())
        print(f"| {words[0]} | {seconds:.1f} s | {megabytes:.0f} MB | {counts} |", flush=True)
        assert process.returncode == 1, "with hosts out of reach, no command has succeeded"
        assert megabytes < MEMORY_LIMIT
        return {host: report["hosts"][host.name]["outcome"] for host in self.hosts}

    def expect(self, outcomes: dict[Host, str], healthy: str, others: dict[Host, str]) -> None:
        expected = dict.fromkeys(self.hosts, "unreachable") | dict.fromkeys(self.healthy, healthy)
        wrong = dict(outcomes.items() - (expected | others).items())
        assert not wrong, wrong

    def make_trouble(self) -> None:
        wait_at_gate(self.frozen, self.dropping)
        self.frozen.freeze()
        self.dropping.run(f"{DROP_CONNECTIONS}; rm /run/hold")


def require_state(hosts: list[Host], state: str) -> None:
    def is_wrong(host: Host) -> bool:
        found = host.run(STATE, check=False).stdout
        return found != state or exists(host, "/var/lib/hostundo") != (state == APPLIED)

    with ThreadPoolExecutor(4) as pool:
        wrong = [host for host, bad in zip(hosts, pool.map(is_wrong, hosts), strict=True) if bad]
    assert not wrong, wrong


def run(fleet: Fleet) -> None:
    print("| Command | Time | Peak memory | Hosts |\n|---|---|---|---|")
    for host in (fleet.frozen, fleet.dropping):
        host.write("/run/hold", "")
    apply = ("apply", "node.yaml", "--yes", "--max-failures=2")
    outcomes = fleet.command(*apply, meanwhile=fleet.make_trouble)
    fleet.expect(outcomes, "done", {fleet.frozen: "unknown"})
    require_state(fleet.healthy, APPLIED)
    require_state(fleet.walled, PRISTINE)

    fleet.drifting.run("echo 0 > /proc/sys/net/ipv4/ip_forward")
    fleet.expect(fleet.command("check"), "unchanged", {fleet.drifting: "different"})

    fleet.expect(fleet.command("reset", "--yes"), "done", {})
    require_state(fleet.healthy, PRISTINE)

    # Its report said that, unconfirmed, it would roll back by itself.
    fleet.frozen.thaw()
    fleet.frozen.run("rm /run/hold")
    wait_until(lambda: content(fleet.frozen) is None, "the frozen host to roll back", timeout=180)
    print("Every host was as its report said.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=100, help="7 or more")
    parser.add_argument("--timeout", type=float, default=30, help="hostundo's --timeout")
    options = parser.parse_args()
    with Sandbox() as sandbox, TemporaryDirectory() as folder:
        run(Fleet(sandbox, Path(folder), options.hosts, options.timeout))


if __name__ == "__main__":
    main()
