"""A write in place is not atomic, so it is cut short at each of its system calls."""

import pytest

from hostundo.facts.payload import Payload
from tests.promises.job import (
    RESET,
    SHARED_EDITS,
    SHARED_FILES,
    SHARED_HOLDS,
    SHARED_SETUP,
    assert_back,
)
from tests.support.direct import Direct
from tests.support.faults import KILL_POINTS, WRITES, Traced, sample
from tests.support.stock import observe

SPEC = f"\n    files:{SHARED_FILES}\n    edits:{SHARED_EDITS}\n"
ABOUT = ("/etc/refs", "/rewrites", "/usr/local/sbin", "contents.list")


@pytest.mark.parametrize("action", ["apply", "reset"])
@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_cut_short(bare, action, fault):
    host = bare
    host.run(SHARED_SETUP)
    applying = Traced(host, *Direct(host).request_for(SPEC))
    resetting = Traced(host, {"action": "reset"}, Payload())
    victim, original = applying if action == "apply" else resetting, observe(host)

    def prepare():
        if victim is resetting:
            assert applying.run()["outcome"] == "done"

    prepare()
    points = victim.calls(KILL_POINTS if "KILL" in fault else WRITES)
    calls = [call for call in points if any(word in call.shown for word in ABOUT)]
    host.run(RESET)
    print(len(calls), "points")
    for turn, call in enumerate(sample(calls, 2, action + fault)):
        prepare()
        victim.inject(call, fault)
        if turn % 2:
            assert applying.run()["outcome"] in ("done", "unchanged"), call
            assert not host.run(SHARED_HOLDS, check=False).returncode, call
        report = resetting.run()
        assert report["outcome"] in ("done", "unchanged"), (call, report)
        assert_back(host, original, call)


def kill_halfway(host, spec):
    """The file then has the new bytes at its start, and the old ones after them."""
    applying = Traced(host, *Direct(host).request_for(spec))
    applying.run("-e trace=pwrite64 -e inject=pwrite64:signal=KILL:when=1")
    host.run("printf ou | dd of=/etc/one conv=notrunc")
    return applying


@pytest.mark.parametrize("recovery", ["apply", "reset"])
def test_half_of_a_write_is_nobodys_version(bare, recovery):
    bare.run("seq 2000 > /etc/one; ln /etc/one /etc/two")
    original = observe(bare)
    applying = kill_halfway(bare, "files: {/etc/one: {content: ours}}")
    Direct(bare).ask("check", "different")
    assert bare.read("/etc/two").startswith("ou2\n")  # looking mends nothing
    if recovery == "apply":
        assert not applying.run()["rescued"]
        assert bare.read("/etc/two") == "ours"
    Direct(bare).ask("reset")
    assert_back(bare, original, recovery)


def test_what_others_write_after_a_kill_is_kept(bare):
    bare.run("seq 2000 > /etc/one; ln /etc/one /etc/two")
    kill_halfway(bare, "files: {/etc/one: {content: ours}}")
    bare.run("echo by hand > /etc/one")
    [kept] = Direct(bare).ask("reset")["rescued"]
    assert bare.read(kept["place"]) == "by hand\n"

    Direct(bare).apply("edits: {/etc/one: {lines: [ours]}}")
    bare.run("echo before >> /etc/one")
    resetting = Traced(bare, {"action": "reset"}, Payload())
    assert resetting.run("-e inject=ftruncate:signal=KILL")["outcome"] == "unknown"
    bare.run("echo after >> /etc/one")
    Direct(bare).ask("reset")
    bare.run("(seq 2000; echo before; echo after) | cmp - /etc/two")
