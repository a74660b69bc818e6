"""Cut a virtual machine's power while it is being changed, or make its clock jump."""

import random
import time

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import observe
from hostundo.facts.transport import wire
from tests.promises.job import RESET, assert_back

OLD, NEW = "old\n" * 20_000, "new\n" * 20_000
SPEC = f"""
    sysctl: {{vm.swappiness: 7, net.ipv4.ip_forward: 1}}
    files:
      /etc/cut/replaced: &file {{content: "{NEW.encode("unicode_escape").decode()}"}}
      /etc/cut/made/new: *file
      /etc/cut/linked: *file
    edits: {{/etc/fstab: {{lines: ["# ours"]}}, /etc/docker/daemon.json: {{json: {{debug: true}}}}}}
    units: {{containerd.service: {{enabled: false}}, docker.socket: {{masked: true}}}}
"""


@pytest.mark.sweep
def test_power_cuts(sandbox):
    vm = sandbox.vm(lived_in=True)
    vm.write("/etc/cut/replaced", OLD)
    vm.run("cd /etc/cut; seq 30000 > linked; ln linked linked.too")  # so it is written in place
    request, payload = Direct(vm).request_for(SPEC)
    vm.write("/root/request", "".join(wire.request_lines(request, payload, ["pyroute2"])))
    vm.write("/root/apply", f"({wire.COMMAND}) < /root/request")
    vm.run("sync")
    original, fstab = observe(vm), vm.read("/etc/fstab")

    def seconds(script):
        started = time.monotonic()
        vm.run(script)
        return time.monotonic() - started

    durations = {"sh /root/apply": seconds("sh /root/apply"), RESET: seconds(RESET)}
    moments, cuts, unfinished = random.Random(7), 30, 0
    for cut in range(cuts):
        victim = list(durations)[cut % 2]
        if victim == RESET:
            vm.run("sh /root/apply")
        vm.run(f"({victim}) > /dev/null 2>&1 < /dev/null &")
        # Most of a run is starting Python and reading, so the cuts lean to its end.
        time.sleep(durations[victim] * moments.triangular(0.1, 1.05, 0.8))
        vm.power_cut()
        vm.boot()

        assert vm.read("/etc/cut/replaced") in (OLD, NEW), cut
        assert vm.run(f"cat /etc/cut/made/new || yes new | head -c {len(NEW)}").stdout == NEW, cut
        assert vm.read("/etc/fstab") in (fstab, f"{fstab}# ours\n"), cut
        vm.run("python3 -m json.tool /etc/docker/daemon.json")
        unfinished += "not finished" in vm.run("hostundo status", check=False).stdout
        vm.run(RESET)
        assert_back(vm, original, f"cut {cut}", across_boots=True)
        vm.run("sync")
    print(f"{cuts} cuts, {unfinished} of them between a run's first record and its last")
    vm.discard()


def test_a_clock_that_jumps(vm):
    original = observe(vm)
    jumping = "while sleep 0.5; do date -s '+1 year'; sleep 0.5; date -s '-2 years'; done"
    started = vm.run(f"date +%s; ({jumping}) > /dev/null 2>&1 < /dev/null & echo $!")
    now, jumper = started.stdout.split()
    try:
        spec = "{files: {/etc/clock: {content: '%d'}}, sysctl: {vm.swappiness: %d}}"
        for version in (1, 2):
            Direct(vm).apply(spec % (version, version))
        vm.run("hostundo rollback --yes && [ $(cat /etc/clock) = 1 ] && hostundo reset --yes")
    finally:
        vm.run(f"kill {jumper}; sleep 1; date -s @{now}")
    assert_back(vm, original, "a reset", ignore="/var/lib/systemd/")
