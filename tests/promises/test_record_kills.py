"""Kill the engine at each moment of a recording. Whatever comes next, a reset must undo it all."""

from itertools import cycle

from hostundo.deploy.testing.stock import observe
from hostundo.facts.transport.payload import Payload
from tests.promises.job import RESET, SETUP, assert_back
from tests.support.faults import KILL_POINTS, Traced, sample

WORK = """
    echo ours > /etc/old/file; rm -rf /etc/old/tree; mkdir -p /etc/old/new
    grep -q ours /etc/hosts || echo 10.9.9.9 ours >> /etc/hosts
    sysctl -q net.core.somaxconn=9; systemctl stop containerd; nft add table inet ours
"""
REQUEST = {
    "action": "record",
    "name": "work",
    "paths": ["/etc/old", "/etc/hosts"],
    "command": ["sh", "-ec", WORK],
}
RESCUED = "/var/lib/hostundo-rescued"


def test_killed_in_a_recording(lived_in):
    host = lived_in
    host.run(SETUP)
    victim = Traced(host, REQUEST, Payload())
    original = observe(host)
    calls = victim.calls(KILL_POINTS)
    host.run(RESET)
    print(len(calls), "points")
    # Neighbouring points leave much the same, so the two ways to recover take turns.
    for call, recovery in sample(list(zip(calls, cycle(["reset", "record"]))), 1, "record"):
        assert victim.inject(call, "signal=KILL")["outcome"] == "unknown", call
        if recovery == "record":
            report = victim.run()
            assert report["outcome"] in ("done", "unchanged"), (call, report)
            assert not host.run("hostundo check", check=False).returncode, call
        done = host.run(RESET, check=False)
        assert not done.returncode, (call, done.stdout, done.stderr)
        host.run(f"rm -rf {RESCUED}")  # undoing a recording that was cut short rescues its work
        assert_back(host, original, (call, recovery))
