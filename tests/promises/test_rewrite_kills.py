"""A write in place is not atomic, so it is cut short at each of its system calls."""

from hashlib import sha256

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import observe
from hostundo.facts.transport.payload import Payload
from tests.promises.job import (
    SHARED_EDITS,
    SHARED_FILES,
    SHARED_HOLDS,
    SHARED_SETUP,
    Trial,
    assert_back,
)
from tests.support.faults import KILL_POINTS, WRITES, Traced, sample

SPEC = f"\n    files:{SHARED_FILES}\n    edits:{SHARED_EDITS}\n"
ABOUT = ("/etc/refs", "/rewrites", "/usr/local/sbin", "contents.list")
KILL_AT_WRITE = "-e trace=pwrite64 -e inject=pwrite64:signal=KILL:when=1"


@pytest.mark.parametrize("action", ["apply", "reset"])
@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_cut_short(bare, action, fault):
    host, trial = bare, Trial(bare, action, SHARED_SETUP, SPEC)
    points = trial.calls(KILL_POINTS if "KILL" in fault else WRITES)
    calls = [call for call in points if any(word in call.shown for word in ABOUT)]
    print(len(calls), "points")
    for turn, call in enumerate(sample(calls, 2, action + fault)):
        trial.inject(call, fault)
        if turn % 2:
            assert trial.applying.run()["outcome"] in ("done", "unchanged"), call
            assert not host.run(SHARED_HOLDS, check=False).returncode, call
        report = trial.resetting.run()
        assert report["outcome"] in ("done", "unchanged"), (call, report)
        assert_back(host, trial.original, call)


def kill_halfway(host, spec):
    """The file then has the new bytes at its start, and the old ones after them."""
    applying = Traced(host, *Direct(host).request_for(spec))
    applying.run(KILL_AT_WRITE)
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


def test_an_apply_that_cannot_finish_a_write_fails(bare):
    bare.run("cp /bin/sleep /opt/one; ln /opt/one /opt/two")
    applying = Traced(bare, *Direct(bare).request_for("files: {/opt/one: {content: ours}}"))
    applying.run(KILL_AT_WRITE)
    bare.run("systemd-run -u running -p Type=exec /opt/two 999")
    assert "running program" in applying.run()["error"]["message"]
    assert Direct(bare).ask("check", "different")["unfinished"]
    bare.run("systemctl stop running")
    assert applying.run()["outcome"] == "done"
    assert bare.read("/opt/two") == "ours"
    Direct(bare).ask("reset")
    bare.run("cmp /bin/sleep /opt/one && [ /opt/one -ef /opt/two ]")


@pytest.mark.parametrize("then", ["mended", "forgotten"])
def test_a_reset_that_cannot_finish_a_write_has_a_leftover(bare, then):
    bare.run("seq 9 > /srv/source; touch /etc/bound; mount --bind /srv/source /etc/bound")
    Direct(bare).apply("files: {/etc/bound: {content: ours}}")
    Traced(bare, {"action": "reset"}, Payload()).run(KILL_AT_WRITE)
    bare.run("mount -o remount,bind,ro /etc/bound")
    assert Direct(bare).ask("reset", "leftovers")["leftovers"][0]["id"] == "/etc/bound"
    if then == "mended":
        bare.run("mount -o remount,bind,rw /etc/bound && hostundo reset --yes")
        bare.run("seq 9 | cmp - /etc/bound")
    else:
        told = bare.run("hostundo reset --yes --forget").stdout.split()
        [kept] = [word for word in told if word.endswith("/etc/bound.new")]
        bare.run(f"seq 9 | cmp - {kept}")


def test_a_killed_intent_leaves_no_secret(bare):
    bare.run("seq 9 > /etc/one; ln /etc/one /etc/two")
    Direct(bare).apply("{name: a, files: {/etc/a: {content: a}}}")
    spec = "{name: b, files: {/etc/one: {content: TOPSECRET, secret: true}}}"
    applying = Traced(bare, *Direct(bare).request_for(spec))
    draft = "/var/lib/hostundo/rewrites/" + sha256(b"/etc/one").hexdigest() + "~"
    applying.run(f"-P {draft} -e inject=fsync:signal=KILL")
    bare.run(f"grep -q TOPSECRET {draft}")
    Direct(bare).ask("rollback")
    assert not bare.run("grep -rl TOPSECRET /var/lib/hostundo*", check=False).stdout
