"""Recorded commands are undone like any other change, as judged by stock tools."""

import json
import re
from pathlib import Path

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe

INSTALLER = (Path(__file__).parents[2] / "examples/installer-ci/install.sh").read_text()
INSTALLED = ["/etc", "/opt", "/usr/local", "/var/lib/beacon"]
RESCUED = "hostundo-rescued"
LOG = "/var/lib/hostundo/log.jsonl"
STATE = "cat /etc/issue; find /etc -type f -printf '%p %m %T@\\n' | sort"
DAEMON = "/etc/docker/daemon.json"
EDITS = f"version: 1\nname: node\nedits: {{{DAEMON}: {{json: {{iptables: false}}}}}}"
MEDDLING = """
    set -e
    rm -r /etc/skel; chmod 600 /etc/issue; ln -sf /dev/null /etc/motd
    rm /etc/os-release; mkdir /etc/os-release; touch /etc/os-release/inside
    echo {} > /etc/docker/daemon.json; systemctl restart docker
    systemctl mask --now containerd; useradd meddler
    sysctl -w net.ipv4.ip_forward=1
    nft delete table inet office; iptables-legacy -A INPUT -p tcp --dport 9 -j DROP; iptables -F
    ip link add br7 type bridge; ip link set br7 up; ip address add 10.7.0.1/24 dev br7
    ip route add 10.8.0.0/24 via 10.7.0.2; ip rule add from 10.7.0.0/24 table 7 priority 70
    ip link set eth0 mtu 1400
    echo new > /etc/app.conf; systemctl reload app; systemctl daemon-reload
"""
RELOADING = """
    echo old > /etc/app.conf
    systemd-run --quiet --unit=app -p 'ExecReload=sh -c "cat /etc/app.conf >> /tmp/loaded"' sleep 1d
"""
PACKAGE = """
    mkdir -p /tmp/p/DEBIAN /tmp/p/etc/pkg /tmp/p/lib/systemd/system; cd /tmp/p
    printf 'Package: pkg\\nVersion: 1\\nArchitecture: all\\nMaintainer: x\\nDescription: x\\n' \\
        > DEBIAN/control
    echo a > etc/pkg/pkg.conf; echo /etc/pkg/pkg.conf > DEBIAN/conffiles
    printf '[Service]\\nExecStart=sleep 999\\n[Install]\\nWantedBy=multi-user.target\\n' \\
        > lib/systemd/system/pkg.service
    printf '#!/bin/sh\\nuseradd --system pkguser\\nsystemctl enable --now pkg\\n%s\\n' \\
        'update-alternatives --install /usr/bin/thing thing /etc/pkg/pkg.conf 1' > DEBIAN/postinst
    chmod 755 DEBIAN/postinst; dpkg-deb --build . /tmp/pkg.deb
"""


def record(host, script, outcome="done", name="work", **options):
    return Direct(host).ask("record", outcome, name=name, command=["sh", "-c", script], **options)


def take_rescued(host):
    folder = f"/var/lib/{RESCUED}"
    return host.run(f"[ ! -e {folder} ] || grep -rh '' {folder}; rm -rf {folder}").stdout


def prepare(host):
    """Put the host's own copy of the command there."""
    Direct(host).apply("version: 1\nname: node\nfiles: {/etc/ours: {content: ours}}")


def test_a_shell_installer_is_undone(lived_in):
    lived_in.write("/etc/app/inner/app.conf", "a")
    before = observe(lived_in)
    folder_to_link = "mv /etc/app /opt/app; ln -s /opt/app /etc/app\n"
    report = record(lived_in, folder_to_link + INSTALLER, paths=INSTALLED)
    assert {"/opt/beacon, and 1 more below it", "beacon.service", "inet beacon"} <= {
        step["title"] for step in report["steps"]
    }
    assert (report["status"], report["differences"], report["not_undoable"]) == (0, [], [])
    lived_in.run("hostundo check && systemctl is-active beacon")
    lived_in.run("hostundo reset --yes --strict")
    assert_same(before, observe(lived_in))


def test_every_kind_of_change_comes_back(lived_in):
    lived_in.run(RELOADING)
    before = observe(lived_in)
    for undo in ("rollback", "reset --name work"):
        report = record(lived_in, MEDDLING)
        assert not report["not_undoable"]
        assert [found["id"] for found in report["differences"]] == ["/run/docker/loaded.json"]
        units = [step["id"] for step in report["steps"] if step["kind"] == "unit"]
        assert units == ["containerd.service", "docker.service"]
        assert "reload their old files: app.service\n" in lived_in.run(f"hostundo {undo} -y").stdout
        assert lived_in.read("/run/docker/loaded.json") == lived_in.read(DAEMON)
        assert lived_in.run("cat /tmp/loaded; rm /tmp/loaded").stdout == "new\nold\n"
        assert_same(before, observe(lived_in), ignore=f"{RESCUED}|/run/docker|.pwd.lock")


def test_runs_keep_first_originals_and_roll_back_one_at_a_time(bare):
    before = observe(bare)
    assert record(bare, "true", "unchanged")["status"] == 0
    assert_same(before, observe(bare))
    record(bare, "echo one > /etc/issue")
    first, log = bare.run(STATE).stdout, bare.read(LOG)
    record(bare, "cat /etc/issue", "unchanged")
    assert bare.read(LOG) == log
    failed = record(bare, "echo two > /etc/issue; touch /etc/two; echo oops; exit 7", "failed")
    assert (failed["status"], failed["output"]) == (7, "oops\n")
    bare.run("hostundo rollback --yes")
    assert bare.run(STATE).stdout == first
    record(bare, "echo three > /etc/issue; kill -9 $$", "failed")
    bare.run("hostundo reset --yes --strict")
    assert_same(before, observe(bare))


def test_the_command_on_a_host_has_the_terminal_and_logs_no_argument(bare):
    prepare(bare)
    script = "umask 027; echo typed | hostundo record --yes {} -- sh -c '{}' hunter2"
    done = bare.run(script.format("", "tee /etc/typed; exit 3"), check=False)
    assert done.returncode == 1
    assert done.stdout.startswith("typed\n")
    assert "+ path /etc/typed" in done.stdout
    assert "exited with status 3" in done.stdout
    assert re.search(r"Recorded as recorded-\d{8}-\d{6}:", done.stdout)
    assert bare.run("stat -c %a /etc/typed").stdout == "640\n"
    assert bare.run("grep -r hunter2 /var/lib/hostundo", check=False).returncode == 1
    report = json.loads(bare.run(script.format("--json", "echo noise")).stdout)
    assert [found["outcome"] for found in report["hosts"].values()] == ["unchanged"]
    nested = bare.run(script.format("", "hostundo reset --yes"), check=False)
    assert "is still running" in nested.stdout


def test_a_killed_recording_is_closed_and_later_edits_are_rescued(bare):
    before = observe(bare)
    script = "echo half > /etc/issue; sysctl -w net.core.somaxconn=9; kill -9 $PPID"
    for reboot in (False, True):
        record(bare, script, "unknown")
        if reboot:
            bare.reboot()
        else:
            assert "recording is open" in bare.run("hostundo status").stdout
            assert "recording is open" in bare.run("hostundo reset --dry-run").stdout
        bare.run("echo by the admin > /etc/admin; echo also by the admin >> /etc/issue")
        assert "it was cut short" in bare.run("hostundo reset --yes").stdout
        assert {"by the admin", "also by the admin"} <= set(take_rescued(bare).splitlines())
        assert_same(before, observe(bare), across_boots=reboot)


def test_an_apply_closes_a_killed_recording_and_never_undoes_one(bare):
    before = observe(bare)
    record(bare, "echo half > /etc/issue; kill -9 $PPID", "unknown")
    assert "name-taken" in Direct(bare).blockers("name: work\nfiles: {/etc/ours: {content: x}}")
    prepare(bare)
    assert bare.read("/etc/issue") == "half\n"
    assert record(bare, "touch /etc/ran", "failed", name="node")["error"]["code"] == "name-taken"
    record(bare, "kill -9 $PPID", "unknown")
    bare.run("hostundo record --close --yes && ! ls /var/lib/hostundo/recording.*")
    bare.run("hostundo reset --yes")
    assert_same(before, observe(bare), ignore=RESCUED)


def test_a_recording_that_cannot_remove_hostundo_says_so(bare):
    read_only = "mount --bind -o ro /usr/local/sbin /usr/local/sbin"
    for script, action in ((read_only, None), (f"{read_only}; kill -9 $PPID", "rollback")):
        report = record(bare, script, "unknown" if action else "leftovers", paths=["/srv"])
        report = Direct(bare).ask(action, "leftovers") if action else report
        assert "cannot remove itself" in report["leftovers"][0]["reason"]
        bare.run("umount /usr/local/sbin")


def test_a_file_both_edited_and_recorded_ends_at_its_original(lived_in):
    engine, show = Direct(lived_in), f"cat {DAEMON}; stat -c '%a %y' {DAEMON}"
    moves = {
        "edit": lambda: engine.apply(EDITS),
        "record": lambda: record(lived_in, f"sed -i s/10m/99m/ {DAEMON}", paths=["/etc/docker"]),
        "drop": lambda: engine.ask("reset", name="node"),
        "unrecord": lambda: engine.ask("reset", name="work"),
        "rollback": lambda: engine.ask("rollback"),
        "reset": lambda: engine.ask("reset", strict=True),
    }
    for history in (
        "edit record reset",
        "record edit reset",
        "edit record rollback reset",
        "record edit rollback reset",
        "edit record drop reset",
        "edit record unrecord drop",
        "record edit unrecord drop",
        "record edit drop unrecord",
    ):
        seen = [lived_in.run(show).stdout]
        for move in history.split():
            moves[move]()
            seen.append(lived_in.run(show).stdout)
            assert move != "rollback" or seen[-1] == seen[-3], history
        assert seen[-1] == seen[0], history
        assert not take_rescued(lived_in) or "drop" in history, history


def test_tables_come_back_on_either_side_of_a_flush(lived_in):
    before = observe(lived_in)
    script = "nft add table inet new; iptables -A INPUT -s 10.9.9.9 -j DROP"
    moves = [
        lambda: Direct(lived_in).apply("version: 1\nname: node\nfirewall: {flush: true}"),
        lambda: record(lived_in, script, paths=["/srv"]),
    ]
    for first, second in (moves, reversed(moves)):
        first()
        second()
        lived_in.run("hostundo reset --yes")
        assert_same(before, observe(lived_in))


def test_what_others_add_later_stays_and_a_spec_gets_its_own_back(lived_in):
    prepare(lived_in)
    script = "useradd ours; echo x > /etc/ours; iptables -A INPUT -s 10.9.9.9 -j DROP"
    record(lived_in, f"{script}; echo 10.9.9.9 ours >> /etc/hosts")
    lived_in.run("useradd alice; iptables -A INPUT -s 10.8.8.8 -j DROP")
    lived_in.run("echo 10.8.8.8 alice >> /etc/hosts; hostundo reset --name work --yes")
    now = lived_in.run("cat /etc/{passwd,shadow,group,hosts}; iptables -S").stdout
    assert (now.count("alice:"), now.count("10.8.8.8")) == (4, 2)
    assert "ours" not in now
    assert "10.9.9.9" not in now
    lived_in.run("hostundo check && grep -x ours /etc/ours")


def test_packages_stay_whole_with_their_users(bare):
    bare.run(PACKAGE)
    report = record(bare, "set -e; dpkg -i /tmp/pkg.deb; sleep 1.1; useradd own; touch /etc/own")
    assert (report["packages"], report["users"]) == (["pkg"], ["own", "pkguser"])
    assert [step["id"] for step in report["steps"]] == ["/etc/own"]
    assert Direct(bare).ask("reset")["packages"] == ["pkg"]
    bare.run(
        "id pkguser; systemctl is-enabled pkg; systemctl is-active pkg; cat /usr/bin/thing;"
        'altered=$(dpkg --verify pkg); [ -z "$altered" ]; [ ! -e /etc/own ]'
    )


def test_what_is_not_watched_is_reported_and_left(bare):
    script = "touch /etc/a /opt/b /usr/bin/c; mkfifo /etc/pipe; mount -t tmpfs none /etc/skel"
    report = record(bare, script)
    assert [step["id"] for step in report["steps"]] == ["/etc/a"]
    assert [lost["id"] for lost in report["not_undoable"]] == ["/etc/pipe", "/etc/skel"]
    assert {"/opt/b", "/usr/bin/c"} <= {found["id"] for found in report["differences"]}
    bare.run("hostundo reset --yes && ls /opt/b /usr/bin/c /etc/pipe && [ ! -e /etc/a ]")


def test_refusals_come_before_the_command_and_leave_no_trace(bare):
    bare.run("mkdir /srv/big; truncate -s 2G /srv/big/file")
    before = observe(bare)
    for code, options in {
        "too-large": {"paths": ["/srv"]},
        "bad-path": {"paths": ["/proc/sys"]},
        "usage": {"name": "two words"},
    }.items():
        assert record(bare, "touch /etc/ran", "failed", **options)["error"]["code"] == code
    missing = Direct(bare).ask("record", "failed", name="work", command=["no-such-program"])
    assert missing["error"]["code"] == "no-command"
    assert record(bare, "touch /etc/ran", "planned", dry=True)["watched"] == ["/etc"]
    assert_same(before, observe(bare))
