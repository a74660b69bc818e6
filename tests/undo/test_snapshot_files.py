"""The walk, on trees that are awkward to walk."""

import pytest

from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.undo.model.errors import HostundoError
from hostundo.undo.snapshot.compare import compare
from hostundo.undo.snapshot.format import dumps
from hostundo.undo.snapshot.show import lines
from tests.support.probe import Probe, names

DISGUISED_EDIT = "cp -p {0} /tmp/time; echo two > {0}; touch -r /tmp/time {0}"


@pytest.fixture
def probe(bare):
    return Probe(bare)


def test_only_deep_sees_through_a_restored_time_and_ignores_a_touch(bare, probe):
    bare.run("echo one | tee /opt/edited /opt/touched")
    default, deep = probe.take(), probe.take(deep=True)
    bare.run(DISGUISED_EDIT.format("/opt/edited") + "; touch -d '1 hour' /opt/touched")
    after = probe.take(deep=True)
    assert names(compare(deep, after)) == {"path /opt/edited"}
    assert names(compare(default, after)) == {"path /opt/touched"}


def test_looking_leaves_no_trace_and_keeps_no_content(bare, probe):
    bare.run("""
        mkdir /run/old; echo hunter2 > /run/old/token; setfattr -n trusted.a -v hunter2 /run/old
        echo 2001:db8::dead > /proc/sys/net/ipv6/conf/lo/stable_secret
    """)
    before = observe(bare)
    bare.run("touch -a -d @1000 /run/old /run/old/token")
    text = dumps(probe.take(deep=True))
    assert bare.run("stat -c %X /run/old /run/old/token").stdout.split() == ["1000", "1000"]
    assert bare.run("cat /proc/net/ip*_tables_names; nft list ruleset").stdout == ""
    assert_same(before, observe(bare))
    assert "/run/old/token" in text
    assert "hunter2" not in text
    assert "0000:dead" not in text
    assert dumps(probe.take(deep=True)) == text


def test_a_mount_that_hangs_is_never_touched(bare, probe):
    bare.run("mkdir /var/lib/dead /srv/dead; touch /var/lib/dead/hidden; ln -s dead /srv/alias")
    before = probe.take()
    # Nothing ever answers on this FUSE connection.
    bare.run("""
        [ -e /dev/fuse ] || mknod /dev/fuse c 10 229
        for point in /var/lib/dead /srv/dead; do
            exec 9<> /dev/fuse
            mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 dead $point
            sleep 600 > /dev/null 2>&1 &
        done
        timeout -s KILL 0.2 stat /srv/dead/x || status=$?; [ "$status" = 137 ]
    """)
    extra = ["/srv", "/srv/dead/x", "/srv/alias/y"]
    after = probe.take(deep=True, extra_paths=extra)
    assert after["sections"]["path"]["/srv/alias/y"] == {"type": "mount"}
    expected = {"mount /var/lib/dead", "mount /srv/dead", "path /var/lib/dead"}
    assert names(compare(before, after)) == expected


def test_a_tree_too_deep_to_name_is_unknown_and_a_new_tree_is_one_line(probe):
    before = probe.take()
    probe.python(
        "import os\nos.chdir('/run')\nfor _ in range(1100): os.mkdir('ddd'); os.chdir('ddd')"
    )
    found = compare(before, probe.take())
    (_, heading), new, (symbol, unknown) = lines(found)
    assert (heading, symbol) == ("path", "?")
    assert new == ("+", "/run/ddd (directory), and 1,021 more below it")
    assert unknown.endswith("File name too long")


def test_files_that_vanish_during_the_walk_are_no_error(bare, probe):
    fill = "mkdir -p /run/churn/{1..30}/a; seq 9 | tee /run/churn/{1..30}/f"
    churn = f"while :; do {fill}; rm -r /run/churn; done"
    bare.run(f"timeout 20 bash -c '{churn}' > /dev/null 2>&1 &")
    assert probe.call("snapshot.capture", "[take()['unknown'] for _ in range(4)]") == [{}] * 4


def test_container_data_is_folded_once_it_is_large(bare, probe):
    layers = "/var/lib/docker/overlay2"
    bare.run(f"mkdir -p {layers}/{{a,b}}/diff/usr; echo one > {layers}/a/diff/usr/file")
    assert names(probe.after(f"chmod 600 {layers}/a/diff/usr/file")) == {
        f"path {layers}/a/diff/usr/file"
    }
    bare.run(f"cd {layers}/b/diff/usr; seq 6000 | xargs touch")
    default, deep = probe.take(), probe.take(deep=True)
    assert sum(path.startswith(layers) for path in deep["sections"]["path"]) == 7
    assert compare(default, deep) == []
    bare.run(DISGUISED_EDIT.format(f"{layers}/a/diff/usr/file"))
    bare.run(f"mkdir {layers}/c; rm {layers}/b/diff/usr/77")
    after = probe.take(deep=True)
    shallow = {f"path {layers}/c", f"path {layers}/b/diff/usr"}
    assert names(compare(default, after)) == shallow
    assert names(compare(deep, after)) == {*shallow, f"path {layers}/a/diff/usr"}


def test_extending_a_baseline_keeps_what_it_first_saw(bare, probe):
    bare.run("mkdir /srv/app; echo one > /srv/app/old")
    baseline = probe.take(extra_paths=["/srv/app/first"])
    bare.run("touch /srv/app/first /etc/later")
    grew, again, baseline = probe.call(
        "snapshot.capture",
        "[extend(s, ['/srv/app/', '/srv/new', '/etc/later']), extend(s, ['/srv/app/x']), s]",
        s=baseline,
    )
    assert (grew, again) == (True, False)
    bare.run("touch /srv/new /srv/elsewhere /srv/app/x; rm /srv/app/old")
    after = probe.call("snapshot.capture", "retake(s)", s=baseline)
    changed = ["/etc/later", "/srv/app/first", "/srv/app/old", "/srv/app/x", "/srv/new"]
    assert [found["id"] for found in compare(baseline, after)] == changed
    assert compare(probe.take(), after) == []


def test_a_root_that_is_a_link_is_followed(bare, probe):
    bare.run("rmdir /opt; mkdir -p /var/opt; ln -s var/opt /opt")
    assert names(probe.after("touch /opt/new")) == {"path /var/opt/new"}


def test_the_hosts_own_allowlist(bare, probe):
    file = "/etc/hostundo/allowlist"
    bare.write(file, "\ufeff# ours\r\n/var/lib/my app/  # a queue\r\nsysctl\tnet.core.som*\r\n")
    before = probe.take()
    bare.run("mkdir -p '/var/lib/my app/q' /var/lib/my; sysctl -w net.core.somaxconn=9")
    assert names(compare(before, probe.take())) == {"path /var/lib/my"}
    bare.write(file, "\nfile /var/lib/x\n")
    with pytest.raises(HostundoError, match=f"{file}:2: the allowlist entry 'file /var/lib/x'"):
        probe.take()
    found = compare(before, probe.call("snapshot.capture", "retake(s)", s=before))
    assert [f["id"] for f in found if f"{file}:2" in f.get("unknown", "")] == [file]
