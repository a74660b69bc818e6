"""Kill the engine at a system call that changes something. Reset and apply must both recover."""

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import observe
from hostundo.facts.transport.payload import Payload
from hostundo.undo.runtime import guard
from tests.promises.job import HOLDS, RESET, SETUP, SPEC, Trial, assert_back
from tests.support import node
from tests.support.faults import KILL_POINTS, Traced, sample
from tests.support.guard import TOKEN


@pytest.mark.parametrize("action", ["apply", "rollback", "reset"])
@pytest.mark.parametrize("recovery", ["reset", "apply"])
def test_killed(lived_in, action, recovery):
    host, trial = lived_in, Trial(lived_in, action)
    calls = trial.calls(KILL_POINTS)
    print(len(calls), "points")
    for call in sample(calls, 1, action + recovery):
        assert trial.inject(call, "signal=KILL")["outcome"] == "unknown", call
        if recovery == "apply":
            report = trial.applying.run()
            assert report["outcome"] in ("done", "unchanged"), (call, report)
            assert not host.run(f"{HOLDS}\nhostundo check", check=False).returncode, call
        done = host.run(RESET, check=False)
        assert not done.returncode, (call, done.stdout, done.stderr)
        assert_back(host, trial.original, call)


@pytest.mark.parametrize("recovery", ["reset", "apply"])
def test_killed_in_a_cleanup(bare, recovery):
    host = bare
    host.run(node.UNITS + node.LEGACY_TABLES)
    applying = Traced(host, *Direct(host).request_for(node.SPEC))
    victim = Traced(host, {"action": "cleanup", "level": "wipe"}, Payload())
    original = observe(host, paths=["/srv"])

    def prepare():
        assert applying.run()["outcome"] == "done"
        host.run(node.START)

    prepare()
    calls = victim.calls(KILL_POINTS)
    host.run(RESET)
    print(len(calls), "points")
    for call in sample(calls, 1, recovery):
        prepare()
        victim.inject(call, "signal=KILL")
        if recovery == "apply":
            assert applying.run()["outcome"] in ("done", "unchanged"), call
            assert not host.run("hostundo check", check=False).returncode, call
        done = host.run(RESET, check=False)
        assert not done.returncode, (call, done.stdout, done.stderr)
        assert_back(host, original, call, paths=["/srv"])


@pytest.mark.parametrize("action", ["reset", "rollback"])
@pytest.mark.parametrize("killed_in", ["undo", "taking-back", "conclusion"])
def test_killed_under_the_guard(lived_in, action, killed_in):
    """The guard then finishes its job, and a reset on the host is exact."""
    host = lived_in
    host.run(SETUP)
    applying = Traced(host, *Direct(host).request_for(SPEC))
    undoing = Traced(host, {"action": action, "token": TOKEN}, Payload())
    settling = Traced(host, {"action": "guard"}, Payload())
    victim = undoing if killed_in == "undo" else settling
    original = observe(host)

    def prepare():
        assert applying.run()["outcome"] == "done"
        if victim is settling:
            assert undoing.run()["guard"] == "armed"
        if killed_in == "conclusion":
            host.run("sh", stdin=guard.confirm_script(TOKEN, action))

    for _ in range(2):  # the first round stores a content more than the later ones do
        prepare()
        calls = victim.calls(
            KILL_POINTS, outcome="unchanged" if killed_in == "conclusion" else "done"
        )
        host.run(RESET)
    print(len(calls), "points")
    for call in sample(calls, 1, action + killed_in):
        prepare()
        assert victim.inject(call, "signal=KILL")["outcome"] == "unknown", call
        settling.run()
        if killed_in != "conclusion":
            assert not host.run(f"{HOLDS}\nhostundo check", check=False).returncode, call
        done = host.run(RESET, check=False)
        assert not done.returncode, (call, done.stdout, done.stderr)
        assert_back(host, original, call)
