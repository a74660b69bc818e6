"""Full and failing disks, a systemctl that hangs, and two controllers at once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import observe
from tests.promises.job import HOLDS, SETUP, SPEC, Trial, assert_back
from tests.support.faults import WRITES, fill, sample

FILES = """
    files: {/etc/node.d/new: {content: ours}, /etc/big: {content: small}}
    edits: {/etc/fstab: {lines: ["# ours"]}}
    sysctl: {net.ipv4.ip_forward: 1}
"""


@pytest.mark.parametrize("action", ["apply", "reset"])
def test_a_write_fails(lived_in, action):
    host, trial = lived_in, Trial(lived_in, action)
    calls = trial.calls(WRITES)
    faults = [(call, error) for call in calls for error in ("ENOSPC", "EIO")]
    print(len(faults), "faults")
    for fault in sample(faults, 3, action):
        report = trial.inject(fault[0], f"error={fault[1]}")
        if (action, report["outcome"]) == ("apply", "done"):
            assert not host.run(HOLDS, check=False).returncode, fault
        elif report["outcome"] in ("rolled-back", "done"):
            assert_back(host, trial.original, (fault, report["outcome"]))
        assert trial.resetting.run()["outcome"] in ("done", "unchanged"), (fault, report)
        assert_back(host, trial.original, fault)


def small_disk(host):
    """Put /etc and /var/lib on one filesystem of 64 MB."""
    host.run("""
        mkdir /small; mount -t tmpfs -o size=64m none /small
        head -c 6000000 /dev/urandom > /etc/big; cp -a /etc /var/lib /small
        mount --bind /small/etc /etc; mount --bind /small/lib /var/lib
    """)


def test_reset_works_on_a_disk_that_is_completely_full(lived_in):
    small_disk(lived_in)
    original = observe(lived_in)
    Direct(lived_in).apply(FILES)
    fill(lived_in, "/small/filler")
    lived_in.run("! echo x > /etc/one-more || exit 1; rm -f /etc/one-more")
    lived_in.run("hostundo reset --yes")
    assert_back(lived_in, original, "a reset on a full disk")


def test_an_apply_that_finds_too_little_space_changes_nothing(lived_in):
    small_disk(lived_in)
    original = observe(lived_in)
    for free in ("0", "200K", "3M", "8M"):
        fill(lived_in, "/small/filler")
        lived_in.run(f"truncate -s -{free} /small/filler")
        assert Direct(lived_in).apply(FILES, None)["outcome"] in (
            "blocked",
            "rolled-back",
            "failed",
        )
        assert_back(lived_in, original, f"an apply with {free} free")


@pytest.mark.parametrize("folder", ["/etc", "/var/lib"])
def test_a_read_only_filesystem(lived_in, folder):
    host, engine = lived_in, Direct(lived_in)
    original = observe(host)
    freeze, thaw = f"mount --bind -o ro {folder} {folder}", f"umount -l {folder}"
    host.run(freeze)
    assert engine.apply(FILES, None)["outcome"] in ("blocked", "failed")
    host.run(thaw)
    assert_back(host, original, "a refused apply")

    engine.apply(FILES)
    host.run(freeze)
    assert engine.ask("reset", "leftovers")["leftovers"]
    assert host.run("sysctl -n net.ipv4.ip_forward").stdout == "0\n"
    host.run(thaw)
    engine.ask("reset")
    assert_back(host, original, "a second reset")


def test_a_reset_by_name_says_that_it_could_not_be_logged(bare):
    engine = Direct(bare)
    for name in ("one", "two"):
        engine.apply(f"name: {name}\nfiles: {{/etc/{name}: {{content: x}}}}")
    bare.run("mount --bind -o ro /var/lib /var/lib")
    (leftover,) = engine.ask("reset", "leftovers", name="one")["leftovers"]
    assert leftover["kind"] == "log"
    bare.run("! ls /etc/one && ls /etc/two && umount -l /var/lib")
    engine.ask("reset", name="one")
    engine.ask("reset", "unchanged", name="one")


def test_a_systemctl_that_hangs_ends_the_apply_and_not_the_host(lived_in):
    host = lived_in
    hanging = '#!/bin/sh\n[ "$1" = enable ] && exec sleep 9999\nexec /bin/systemctl "$@"\n'
    host.write("/usr/local/bin/systemctl", hanging, mode=0o755)
    host.run(SETUP)
    original = observe(host)
    assert "did not finish" in Direct(host).apply(SPEC, "rolled-back")["error"]["message"]
    assert_back(host, original, "the rollback")
    host.run("! pgrep -f 'sleep 999[9]'")


def test_controllers_at_once_take_turns(lived_in):
    host, engine = lived_in, Direct(lived_in)
    original = observe(host)
    spec = "{name: n%d, edits: {/etc/fstab: {lines: ['# %d']}}, sysctl: {net.ipv4.ip_forward: 1}}"
    with ThreadPoolExecutor() as pool:
        runs = pool.map(lambda n: engine.apply(spec % (n, n))["run"], range(4))
        assert sorted(runs) == [1, 2, 3, 4]
        assert sorted(host.read("/etc/fstab").splitlines()[-4:]) == [f"# {n}" for n in range(4)]
        resets = [pool.submit(engine.ask, "reset", None) for _ in range(2)]
        late = pool.submit(engine.apply, spec % (9, 9))
        assert {done.result()["outcome"] for done in [*resets, late]} <= {"done", "unchanged"}
    if "# 9" in host.read("/etc/fstab"):
        host.run("hostundo reset --yes")
    assert_back(host, original, "resets that raced an apply")
