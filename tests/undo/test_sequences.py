"""Specs that change shape, and hosts that change under them."""

import json

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe


def modes(host, *paths):
    return host.run(f"stat -c %a {' '.join(paths)}").stdout.split()


def cut_the_last_run_short(host):
    """Make the log as it would be had the run died once its changes were recorded."""
    host.run("""
        cd /var/lib/hostundo
        last=$(grep -n '"type":"change"' log.jsonl | tail -1 | cut -d: -f1)
        sed -i "$((last + 1)),\\$d" log.jsonl
    """)


def test_a_mode_stays_with_its_type_and_outlasts_a_deletion(bare):
    bare.run("cd /etc; echo x > shape; umask 077; echo x > private; echo x > shared; echo x > back")
    engine = Direct(bare)
    spec = """
        files: {/etc/shape: %s, /etc/back: %s, /etc/private: {content: HIDDEN}}
        edits: {/etc/shared: {lines: [HIDDEN]}}
    """
    engine.apply(spec % ("{content: x, mode: 640}", "{link: hostname}"))
    bare.run("rm /etc/private /etc/shared")
    report = engine.apply(spec % ("{directory: true}", "{content: HIDDEN}"))
    found = modes(bare, "/etc/shape", "/etc/back", "/etc/private", "/etc/shared")
    assert found == ["755", "600", "600", "600"]
    assert "HIDDEN" not in json.dumps(report)


def test_a_new_owner_does_not_inherit_set_user_id(bare):
    bare.run("cd /etc; echo x | tee given > kept; chown guest given kept; chmod 4755 given kept")
    engine = Direct(bare)
    engine.apply("files: {/etc/given: {content: new, owner: root}, /etc/kept: {content: new}}")
    assert modes(bare, "/etc/given", "/etc/kept") == ["755", "4755"]
    engine.ask("reset", strict=True)


def test_the_plan_tells_of_a_shared_file_that_stays_deleted(bare):
    bare.run("echo first > /etc/shared")
    engine = Direct(bare)
    engine.apply("edits: {/etc/shared: {lines: [ours]}}")
    bare.run("rm /etc/shared")
    plan = engine.ask("reset", "planned", dry=True)
    assert (plan["steps"], [note["id"] for note in plan["notes"]]) == ([], ["/etc/shared"])


def test_a_killed_apply_is_finished_as_it_was_meant(bare):
    engine, unit = Direct(bare), "{content: '[Service]\n\n  ExecStart=/bin/sleep infinity'%s}"
    second = "{files: {/etc/d: {directory: true}}, units: {a.service: %s}}"
    engine.apply("units: {a.service: %s}" % (unit % ", running: true, enabled: false"))
    engine.apply(second % (unit % ", enabled: false"))
    cut_the_last_run_short(bare)
    bare.run("chmod 700 /etc/d; systemctl start a")  # a folder is private until it is finished
    engine.apply(second % (unit % ", enabled: false"))
    running = bare.run("systemctl is-active a", check=False).stdout
    assert (modes(bare, "/etc/d"), running) == (["755"], "inactive\n")


def test_a_closed_folder_hides_its_files_before_it_is_made(bare):
    bare.run("mkdir -m 700 /etc/old; echo HIDDEN > /etc/old/key")
    engine = Direct(bare)
    said = engine.apply("""
        files:
          /etc/old: {absent: true}
          /etc/new: {directory: true, mode: 700}
          /etc/new/key: {content: HIDDEN}
        edits: {/etc/new/env: {lines: [HIDDEN]}}
    """)
    assert json.dumps([said, engine.ask("reset")]).count("HIDDEN") == 0


def test_a_removed_folder_comes_back_for_a_file_inside_it(bare):
    bare.run("mkdir -m 700 /etc/old; echo x > /etc/old/key")
    engine, inside = Direct(bare), "files: {/etc/old/ours: {content: x}}"
    engine.apply("files: {/etc/old: {absent: true}}")
    assert "conflict" in engine.blockers(f"{{name: b, {inside}}}")
    assert "conflict" in engine.blockers("{name: b, edits: {/etc/old/e: {lines: [x]}}}")
    engine.apply(inside)
    assert modes(bare, "/etc/old", "/etc/old/key") == ["700", "644"]
    engine.ask("reset", strict=True)


def test_what_is_dropped_is_no_longer_wanted_though_still_needed(bare):
    engine = Direct(bare)
    spec = "{sysctl: {net.ipv4.ip_forward: 1%s}, files: {/etc/d/x: {content: x}%s}}"
    engine.apply(spec % (", net.ipv4.conf.lo.forwarding: 0", ", /etc/d: {directory: true}"))
    report = engine.apply(spec % ("", ""))
    assert engine.ask("check", "unchanged")["resources"] == 3  # with the file for boot
    assert {note["id"] for note in report["notes"]} == {"net.ipv4.conf.lo.forwarding", "/etc/d"}
    engine.apply(spec % ("", ""), "unchanged")
    engine.ask("rollback")
    assert engine.ask("check", "unchanged")["resources"] == 5
    engine.ask("reset", strict=True)


def test_an_edit_of_ours_never_becomes_an_original(bare):
    bare.run("mkdir /etc/d; echo '{}' > /etc/d/j")
    engine, original = Direct(bare), observe(bare)
    engine.apply("{name: a, edits: {/etc/d/j: {json: {value: 1, object: {key: 1}}}}}")
    outcomes = [
        [blocker["code"] for blocker in engine.plan(f"{{name: {name}, {spec}}}", None)["blockers"]]
        for name in "ab"
        for spec in (
            "files: {/etc/d/j: {content: x}}",
            "files: {/etc/d: {absent: true}}",
            "edits: {/etc/d/j: {json: {object: 1}}}",
            "edits: {/etc/d/j: {json: {value: {key: 1}}}}",
            "edits: {/etc/d/j: {json: {value: {}}}}",
        )
    ]
    assert outcomes == [["conflict"]] * 10
    engine.ask("reset")
    assert_same(original, observe(bare))


def test_what_others_put_in_the_place_of_our_parts_stays(bare):
    bare.run("cd /etc; echo '{}' | tee filled > replaced; echo first > lines; ln lines linked")
    engine = Direct(bare)
    spec = """
        edits:
          /etc/filled: {json: {object: {%s: 1}}}
          /etc/replaced: {json: {object: {key: 1}, other: 1}}
          /etc/lines: {lines: [both]}
    """
    warnings = engine.apply(spec % "one")["warnings"]
    engine.apply(spec % "two")
    bare.run("""
        cd /etc; echo both >> lines
        echo '{"object": {"two": 1, "theirs": 1}}' > filled
        echo '{"object": "theirs", "other": 1}' > replaced
    """)
    assert "not an object" in engine.blockers(spec % "two")["bad-json"]["message"]
    report = engine.ask("reset", None)
    assert bare.run("cd /etc; cat filled replaced lines").stdout.splitlines() == [
        '{"object": {"theirs": 1}}',
        '{"object": "theirs"}',
        "first",
        "both",
    ]
    assert report["leftovers"] == []
    assert warnings == []
    bare.run("[ /etc/lines -ef /etc/linked ]")


def reboot_making(host, *paths):
    """The host's own boot makes these files, before hostundo's boot unit runs."""
    host.write("/etc/tmpfiles.d/theirs.conf", "".join(f"f {p} - - - - theirs\\n\n" for p in paths))
    host.reboot()


def test_a_later_boot_keeps_what_the_host_itself_has_set_up(bare):
    make = "echo theirs | tee /run/whole /run/shared"
    bare.run(f"{make} /run/once; sysctl -w net.ipv4.ip_forward=0")
    engine = Direct(bare)
    engine.apply("""
        sysctl: {net.ipv4.ip_forward: 1}
        files: {/run/whole: {content: ours}}
        edits: {/run/shared: {lines: [ours]}, /run/once: {lines: [ours]}}
    """)
    bare.run("echo net.ipv4.ip_forward=1 > /etc/sysctl.d/50-router.conf")
    reboot_making(bare, "/run/whole", "/run/shared")
    engine.ask("reset")
    seen = "grep . /run/whole /run/shared; sysctl -n net.ipv4.conf.eth0.forwarding"
    bare.run("[ ! -s /run/once ]")
    assert bare.run(seen).stdout.split() == ["/run/whole:theirs", "/run/shared:theirs", "1"]


def test_a_rollback_in_a_later_boot_saves_what_that_boot_made(bare):
    engine = Direct(bare)
    for content in ("one", "two"):
        engine.apply(f"files: {{/run/whole: {{content: {content}}}}}")
    reboot_making(bare, "/run/whole")
    engine.ask("rollback")
    assert bare.read("/run/whole") == "one"
    engine.ask("reset")
    assert bare.read("/run/whole") == "theirs\n"


def test_a_folder_is_rescued_from_another_filesystem_with_no_baseline(bare):
    bare.run("mkdir /srv/disk; mount -t tmpfs none /srv/disk; echo first > /srv/disk/f")
    engine = Direct(bare)
    engine.apply("files: {/srv/disk/f: {content: ours}}")
    bare.run("""
        cd /srv/disk; rm f /var/lib/hostundo/baseline.json
        mkdir f; echo theirs > f/inside; chown guest f/inside
    """)
    report = engine.ask("reset")
    [kept], [unknown] = report["rescued"], report["differences"]
    seen = bare.run(f"cd {kept['place']}; stat -c %U inside; cat inside /srv/disk/f")
    assert seen.stdout.split() == ["guest", "theirs", "first"]
    assert "is missing" in unknown["unknown"]


def test_an_interface_with_a_dot_in_its_name_may_come_and_go(bare):
    bare.run("ip link add lan.7 type bridge")
    engine, spec = Direct(bare), "sysctl: {net.ipv4.ip_forward: 1, %s: 2}"
    engine.apply(spec % "net.ipv4.conf.lan.7.arp_ignore")
    assert bare.read("/proc/sys/net/ipv4/conf/lan.7/arp_ignore") == "2\n"
    engine.apply(spec % "net/ipv4/conf/lan.7/arp_ignore", "unchanged")
    bare.run("ip link del lan.7")
    assert engine.ask("reset")["rescued"] == []
