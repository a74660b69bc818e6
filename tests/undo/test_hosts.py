"""The engine as a guest: what it refuses, what it leaves, and whom it keeps out."""

import json
import re

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.facts.transport import bundle, wire

SPEC = """
    sysctl: {net.ipv4.ip_forward: 1}
    files: {/etc/node.d/a: {content: "a=1\\n"}}
    edits: {/etc/docker/daemon.json: {json: {iptables: false}}}
    units: {docker.service: {masked: true}}
    firewall: {flush: true}
"""


def test_looking_leaves_no_trace(lived_in, cli, tmp_path):
    def look(checked):
        lived_in.run("touch /run/marker")
        before = observe(lived_in, paths=["/tmp", "/root", "/var/tmp", "/var/cache"])
        engine = Direct(lived_in)
        engine.plan(SPEC, None)
        for action in ("status", "log", "snapshot"):
            engine.ask(action, "unchanged")
        engine.ask("check", checked)
        engine.ask("reset", None, dry=True)
        assert_same(before, observe(lived_in, paths=["/tmp", "/root", "/var/tmp", "/var/cache"]))
        touched = "find /etc /var/lib /usr/local /tmp /root -xdev -cnewer /run/marker"
        assert lived_in.run(touched).stdout == ""

    look("different")
    Direct(lived_in).apply(SPEC)
    look("unchanged")


def test_what_a_host_cannot_do_is_a_blocker_and_all_are_told_at_once(bare):
    bare.run("""
        mkdir /etc/frozen /etc/tree /etc/tree/disk; mount --bind -o ro /etc/frozen /etc/frozen
        mount -t tmpfs none /etc/tree/disk; mkfifo /etc/pipe; echo file > /etc/plain
        printf '{\\n  "a": 1,\\n}' > /etc/bad.json
        echo 'net.ipv4.ip_forward = 0' > /etc/sysctl.d/zzz-last.conf
    """)
    before = observe(bare)
    report = Direct(bare).apply(
        """
        sysctl: {vm.swappiness: 3, net.ipv4.ip_forwad: 1, net.ipv4.ip_forward: 1}
        files:
          /etc/fine: {content: x}
          /etc/frozen/a: {content: x}
          /etc/pipe: {content: x}
          /etc/plain/a: {content: x}
          /etc/owned: {content: x, owner: nobody-here}
          /etc/tree: {absent: true}
          /var/lib/hostundo/log.jsonl: {content: x}
        edits: {/etc/bad.json: {json: {a: 2}}}
        units: {missing.service: {running: true}}
        """,
        "blocked",
    )
    assert {found["id"]: found["code"] for found in report["blockers"]} == {
        "vm.swappiness": "read-only-sysctl",
        "net.ipv4.ip_forwad": "unknown-sysctl",
        "net.ipv4.ip_forward": "overridden-at-boot",
        "/etc/frozen/a": "unwritable",
        "/etc/pipe": "special-file",
        "/etc/plain/a": "unwritable",
        "/etc/owned": "unknown-user",
        "/etc/tree": "mounted",
        "/var/lib/hostundo/log.jsonl": "reserved-path",
        "/etc/bad.json": "bad-json",
        "missing.service": "unknown-unit",
    }
    assert "line 3" in next(b for b in report["blockers"] if b["code"] == "bad-json")["message"]
    assert_same(before, observe(bare))


@pytest.mark.parametrize(
    ("setup", "options", "sentence"),
    [
        ("true", ["--user", "guest"], "needs root"),
        ("true", ["--user", "guest", "--sudo"], "sudo"),
        ("mv /run/systemd/system /run/systemd/moved", [], "not booted with systemd"),
        ("rm /usr/bin/python3*", [], "no Python 3.9 or later"),
    ],
)
def test_an_unfit_host_gets_a_sentence_and_a_fix(bare, cli, setup, options, sentence):
    bare.run(setup)
    done = cli(bare, "apply", "sysctl: {net.ipv4.ip_forward: 1}", "--yes", *options, status=1)
    assert sentence in done.stdout + done.stderr
    assert "Fix: " in done.stdout + done.stderr
    assert "Traceback" not in done.stdout + done.stderr


def test_a_python_that_is_too_old_is_passed_over(bare, cli):
    bare.run("""
        real=/usr/bin/hidden; cp /usr/bin/python3 $real; ln -s $real /usr/local/bin/python3.12
        printf '#!/bin/sh\\nexec %s -c "import sys; sys.version_info = (3, 6); $5"\\n' $real \
            > /usr/local/bin/python3; chmod +x /usr/local/bin/python3
    """)
    cli(bare, "apply", "files: {/etc/ours: {content: x}}", "--yes")
    bare.run("hostundo reset --yes; rm /usr/local/bin/python3.12; rm /usr/bin/python3.*")
    assert cli.json(bare, "status", status=1)["hosts"][bare.name]["error"]["code"] == "no-python"


def test_a_request_that_is_cut_short_does_nothing(bare):
    request, payload = Direct(bare).request_for("files: {/etc/ours: {content: x}}")
    *lines, _ = wire.request_lines(request, payload, ["pyroute2"])
    assert "cut short" in bare.run(wire.COMMAND, stdin="".join(lines), check=False).stderr
    bare.run("[ ! -e /etc/ours ] && [ ! -e /var/lib/hostundo ]")


def test_an_older_engine_never_replaces_a_newer_one(bare):
    Direct(bare).apply("files: {/etc/a: {content: x}}")
    for version, stays in (("999.0", True), ("0.0.1", False)):
        bare.run(f"sed -i '1s/.*/# hostundo {version}/' /var/lib/hostundo/engine.py")
        Direct(bare).apply(f"files: {{/etc/a: {{content: '{version}'}}}}")
        first_line = bare.read("/var/lib/hostundo/engine.py").partition("\n")[0]
        assert first_line == (f"# hostundo {version}" if stays else bundle.heading())
    assert bare.read("/var/lib/hostundo/engine.py") == bundle.engine()


def test_the_launcher_never_hides_a_full_install(bare):
    Direct(bare).apply("files: {/etc/a: {content: x}}")
    assert "installed in full" in bare.run("hostundo plan s.yaml --local", check=False).stderr
    bare.write("/usr/local/bin/hostundo", '#!/bin/sh\necho "full: $*"\n', mode=0o755)
    assert bare.run("hostundo plan s.yaml --local").stdout == "full: plan s.yaml --local\n"
    assert bare.run("hostundo reset -i other").stdout == "full: reset -i other\n"
    as_guest = "runuser -u guest -- env PATH=/usr/local/sbin:/usr/local/bin:/bin hostundo schema"
    assert bare.run(as_guest).stdout == "full: schema\n"
    assert "add --yes" in bare.run("hostundo reset", check=False).stderr


def test_other_users_can_neither_read_nor_hold_nor_redirect(bare):
    engine = Direct(bare)
    bare.run("""
        echo precious > /etc/victim; mkdir /etc/vault; echo precious > /etc/vault/file
        install -d -o guest /srv/guest /srv/guest/folder; echo old > /srv/guest/folder/file
    """)
    spec = "files: {/srv/guest/folder/file: {content: %s}, /srv/guest/own: {content: %s}}"
    engine.apply(spec % ("one", "one"))
    bare.run("echo theirs > /srv/guest/own")
    engine.apply(spec % ("two", "two"))

    for attempt in (
        "cat /var/lib/hostundo/log.jsonl",
        "ls /var/lib/hostundo-rescued",
        "flock -n /var/lib/hostundo true",
        "touch /var/lib/hostundo/hostundo.bytecode",
        "hostundo status",
    ):
        assert bare.run(f"runuser -u guest -- {attempt}", check=False).returncode, attempt
    assert bare.run("find /var/lib/hostundo* -perm /077").stdout == ""
    bare.write("/srv/guest/json.py", "open('/etc/victim', 'w')")
    bare.run("cd /srv/guest; PYTHONPATH=/srv/guest hostundo status")

    bare.run("""runuser -u guest -- sh -c '
        cd /srv/guest; mv folder moved; ln -s /etc/vault folder; ln -sf /etc/victim own'""")
    assert "unsafe-link" in engine.blockers(spec % ("three", "three"))
    assert "not-a-file" in engine.blockers("{name: e, edits: {/srv/guest/own: {lines: [x]}}}")
    [leftover] = engine.ask("reset", "leftovers")["leftovers"]
    assert leftover["id"] == "/srv/guest/folder/file"
    assert bare.read("/etc/victim") == bare.read("/etc/vault/file") == "precious\n"


def test_links_of_root_are_followed_to_one_resource(bare):
    engine = Direct(bare)
    bare.run("mkdir /etc/real; ln -s real /etc/alias; echo a > /etc/real/f; ln -s real/f /etc/f")
    report = engine.apply("{files: {/etc/alias/x: {content: x}}, edits: {/etc/f: {lines: [b]}}}")
    assert [step["title"] for step in report["steps"]] == ["/etc/real/x", "/etc/real/f"]
    assert "conflict" in engine.blockers("{name: other, files: {/etc/real/x: {content: y}}}")
    assert bare.run("readlink /etc/f; cat /etc/f").stdout == "real/f\na\nb\n"


def test_secrets_stay_put(bare):
    bare.run("""
        umask 077; mkdir /etc/closed; echo OLD-1 > /etc/private; echo '{"k": "OLD-2"}' > /etc/p.json
        echo OLD-3 > /etc/p.env; umask 022; echo OLD-4 > /etc/closed/open; echo OLD-5 > /etc/open
    """)
    spec = """
        files:
          /etc/private: {content: NEW-1}
          /etc/closed/open: {content: NEW-4}
          /etc/open: {content: NEW-5, secret: true, mode: 644}
          /etc/token: {content: NEW-6, secret: true}
          /etc/shown: {content: PUBLIC-7}
        edits:
          /etc/p.json: {json: {k: NEW-2}}
          /etc/p.env: {lines: [NEW-3]}
    """
    engine = Direct(bare)
    said = [json.dumps(engine.plan(spec)), json.dumps(engine.apply(spec))]
    assert bare.run("stat -c %a /etc/token").stdout == "600\n"
    said.append(json.dumps(engine.ask("rollback", "planned", dry=True)))
    bare.run("echo NEW-8 >> /etc/open; echo NEW-9 >> /etc/token")
    said.append(bare.run("hostundo check || [ $? = 2 ]; cat /var/lib/hostundo/log.jsonl").stdout)
    said.append(bare.run("hostundo log; hostundo log --json; hostundo snapshot --deep").stdout)
    said.append(bare.run("hostundo reset --yes; journalctl --sync; journalctl").stdout)
    assert "PUBLIC-7" in said[0]
    assert re.findall(r"(?:OLD|NEW)-\d", "".join(said)) == []
