"""Undo decides by what it finds: each row of the table, and what other people did meanwhile."""

import json

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.facts.transport.payload import Payload
from tests.support.faults import Traced


def reset(host, *options, status=0):
    done = host.run(f"hostundo reset --yes --json {' '.join(options)}", check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return next(iter(json.loads(done.stdout)["hosts"].values()))


def rescued(host, report):
    return {kept["id"]: host.read(kept["place"]) for kept in report["rescued"]}


def test_others_work_stays_or_is_rescued(lived_in):
    host = lived_in
    host.run("echo first > /etc/a; echo first > /etc/b; cp -p /etc/b /root/b")
    Direct(host).apply("""
        sysctl: {net.ipv4.tcp_keepalive_time: 100}
        files:
          /etc/a: {content: ours}
          /etc/b: {content: ours}
          /etc/made/ours: {content: ours}
          /etc/swapped: {content: ours}
        edits:
          /etc/docker/daemon.json: {json: {iptables: false, ours: {inner: 1}}}
          /etc/created.json: {json: {ours: 1}}
          /etc/fstab: {lines: ["# ours"]}
    """)
    host.run("""
        echo theirs > /etc/a; cp -p /root/b /etc/b; echo theirs > /etc/made/theirs
        ln -sf /etc/hostname /etc/swapped
        sed -i 's/"10m"/"20m"/' /etc/docker/daemon.json
        sed -i 's/"ours": 1/"ours": 1, "theirs": 2/' /etc/created.json
        echo '# theirs' >> /etc/fstab
        sysctl -w net.ipv4.tcp_keepalive_time=200
    """)
    hostname, settings = host.read("/etc/hostname"), host.read("/etc/docker/daemon.json")

    report = reset(host)

    kept = rescued(host, report)
    assert kept.keys() == {"/etc/a", "/etc/swapped", "net.ipv4.tcp_keepalive_time"}
    assert kept["/etc/a"] == "theirs\n"
    assert json.loads(kept["net.ipv4.tcp_keepalive_time"])["state"] == {"value": "200"}
    assert host.run("stat -c %a /var/lib/hostundo-rescued").stdout == "700\n"
    assert host.read("/etc/a") == host.read("/etc/b") == "first\n"
    assert host.read("/etc/hostname") == hostname
    assert host.run("ls /etc/made; sysctl -n net.ipv4.tcp_keepalive_time").stdout == "theirs\n600\n"
    assert settings.startswith(host.read("/etc/docker/daemon.json").partition("true")[0])
    assert host.read("/etc/docker/daemon.json").endswith(
        '"20m",   "max-file": "3"},\n      "iptables":true\n}'
    )
    assert json.loads(host.read("/etc/created.json")) == {"theirs": 2}
    assert host.read("/etc/fstab").endswith("0\n# theirs\n")
    assert "/etc/made" in {note["id"] for note in report["notes"]}
    assert "/etc/made/theirs" in {found["id"] for found in report["differences"]}


def install_package(host, name, version, *files):
    host.run(f"""
        cd $(mktemp -d); mkdir DEBIAN etc; chmod 755 . DEBIAN
        for file in {" ".join(files)}; do echo {version} > etc/$file; done
        printf '%s\\n' 'Package: {name}' 'Version: {version}' 'Architecture: all' 'Maintainer: x' \
            'Description: x' > DEBIAN/control
        md5sum etc/* > DEBIAN/md5sums
        dpkg-deb -Znone -b . /root/p.deb; dpkg -i /root/p.deb
    """)


def test_only_what_a_package_has_since_taken_or_upgraded_stays(bare):
    install_package(bare, "growing", 1, "upgraded", "edited")
    install_package(bare, "still", 1, "deleted")
    bare.run("rm /etc/deleted; echo custom > /etc/upgraded")
    names = ("taken", "upgraded", "edited", "deleted")
    Direct(bare).apply(json.dumps({"files": {f"/etc/{n}": {"content": "ours"} for n in names}}))
    install_package(bare, "growing", 2, "upgraded", "edited", "taken")
    bare.run("echo theirs > /etc/edited")
    report = reset(bare)
    assert bare.run("cd /etc; cat taken upgraded edited; ! ls deleted").stdout == "2\n2\n1\n"
    assert rescued(bare, report) == {"/etc/edited": "theirs\n", "/etc/upgraded": "custom\n"}
    assert ["growing" in note["message"] for note in report["notes"]] == [True, True]


def test_half_of_a_file_that_a_killed_undo_left_is_never_taken_for_an_original(bare):
    bare.run("mkdir /etc/tree; echo theirs > /etc/tree/leaf")
    applying = Traced(bare, *Direct(bare).request_for("files: {/etc/tree: {absent: true}}"))
    resetting = Traced(bare, {"action": "reset"}, Payload())
    applying.run()
    [call] = [call for call in resetting.calls(["write"]) if "/etc/tree/" in call.shown]
    applying.run()
    resetting.inject(call, "signal=KILL")
    assert applying.run()["outcome"] == "done"
    reset(bare)
    assert bare.run("ls -A /etc/tree; cat /etc/tree/leaf").stdout == "leaf\ntheirs\n"


def test_what_a_service_writes_as_it_stops_is_rescued(bare):
    Direct(bare).apply("""
        files: {/etc/state: {content: ours}}
        units:
          writer.service:
            content: |
              [Service]
              ExecStart=/bin/sleep infinity
              ExecStopPost=/bin/sh -c 'echo last words > /etc/state'
            running: true
    """)
    assert rescued(bare, reset(bare)) == {"/etc/state": "last words\n"}


def test_a_leftover_keeps_the_log_for_a_retry(lived_in):
    host, original = lived_in, observe(lived_in)
    Direct(host).apply("""
        files: {/etc/ours: {content: ours}}
        edits: {/etc/docker/daemon.json: {json: {iptables: false}}}
    """)
    host.run("echo '}' >> /etc/docker/daemon.json")

    [leftover] = reset(host, status=3)["leftovers"]
    assert (leftover["kind"], leftover["id"]) == ("edit", "/etc/docker/daemon.json")
    assert "line 4" in leftover["reason"]
    host.run("[ ! -e /etc/ours ] && truncate -s -2 /etc/docker/daemon.json")

    reset(host)
    assert_same(original, observe(host))
    assert "Reset complete" in host.run("journalctl --sync; journalctl -t hostundo").stdout


def test_forget_gives_up_but_keeps_the_originals(bare):
    bare.run("mkdir /etc/held; echo precious > /etc/held/file")
    Direct(bare).apply("files: {/etc/held/file: {content: ours}}")
    bare.run("mount --bind -o ro /etc/held /etc/held")
    assert "Read-only" in reset(bare, status=3)["leftovers"][0]["reason"]
    assert reset(bare, "--forget")["forgotten"]
    bare.run("[ ! -e /var/lib/hostundo ] && [ ! -e /usr/local/sbin/hostundo ]")
    bare.run("grep -rq precious /var/lib/hostundo-rescued")


def test_foreign_differences_are_listed_and_fail_only_when_strict(bare):
    for options, status in (((), 0), (("--strict",), 3)):
        Direct(bare).apply("files: {/srv/outside/roots: {content: ours}}")
        bare.run("echo more >> /etc/foreign")
        report = reset(bare, *options, status=status)
        assert [found["id"] for found in report["differences"]] == ["/etc/foreign"]
        bare.run("[ ! -e /srv/outside ] && [ ! -e /var/lib/hostundo ]")


def test_what_we_found_already_right_is_never_touched(lived_in):
    report = Direct(lived_in).apply("sysctl: {net.core.somaxconn: 2048}")
    assert [step["for_boot"] for step in report["steps"]] == [True]
    lived_in.run("sysctl -w net.core.somaxconn=1000")
    reset(lived_in)
    assert lived_in.run("sysctl -n net.core.somaxconn").stdout == "1000\n"
