"""What leaves a spec is undone, names live side by side, and an apply is all or nothing."""

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe

OURS = "/var/lib/hostundo|/usr/local/sbin/hostundo"  # the launcher notes how long the log is
FIRST = """
    sysctl: {net.ipv4.ip_forward: 1}
    files:
      /etc/node.d/a: {content: one}
      /etc/hostname: {content: renamed, mode: 600}
    edits: {/etc/docker/daemon.json: {json: {iptables: false, debug: true}}}
    units: {containerd.service: {running: false, enabled: false}}
"""
SECOND = """
    sysctl: {net.ipv4.tcp_syn_retries: 3}
    files:
      /etc/node.d/b: {content: two}
      /etc/hostname: {content: renamed again}
    edits: {/etc/docker/daemon.json: {json: {debug: false}}}
    units: {containerd.service: {enabled: false}}
"""


def test_what_leaves_the_spec_is_undone_and_rollback_brings_it_back(lived_in):
    host, engine, original = lived_in, Direct(lived_in), observe(lived_in)
    engine.apply(FIRST)
    first = observe(host)

    engine.apply(SECOND)
    host.run("""
        [ "$(ls /etc/node.d)" = b ]; [ "$(stat -c %a /etc/hostname)" = 644 ]
        [ "$(sysctl -n net.ipv4.ip_forward net.ipv4.conf.eth0.forwarding | xargs)" = "0 1" ]
        grep -q '"iptables":true' /etc/docker/daemon.json; systemctl is-active containerd
        ! grep -r ip_forward /etc/sysctl.d/zz-hostundo.conf
    """)

    host.run("hostundo rollback --yes && hostundo check")
    assert_same(first, observe(host), ignore=OURS)
    engine.ask("rollback", "unchanged")
    engine.apply(FIRST, "unchanged")
    host.run("hostundo reset --yes --strict")
    assert_same(original, observe(host))


def test_a_failed_apply_rolls_itself_back(lived_in):
    host, engine, original = lived_in, Direct(lived_in), observe(lived_in)
    refused = SECOND.replace("retries: 3", "retries: 3, net.ipv4.ip_local_port_range: 2000 1")

    report = engine.apply(refused, "rolled-back")
    assert "the kernel refused '2000 1'" in report["error"]["message"]
    assert_same(original, observe(host))

    engine.apply(FIRST)
    first = observe(host)
    engine.apply(refused, "rolled-back")
    assert_same(first, observe(host), ignore=OURS)
    engine.apply(FIRST, "unchanged")
    engine.ask("reset")
    assert_same(original, observe(host))


def test_names_share_a_state_until_both_are_gone(lived_in):
    host, engine, original = lived_in, Direct(lived_in), observe(lived_in)
    spec = """
        name: %s
        sysctl: {net.ipv4.ip_forward: 1}
        files: {/etc/both/shared: {content: same}, /etc/both/%s: {content: own}}
        edits: {/etc/both/new.json: {json: {above: {%s: 1}}}}
    """
    engine.apply(spec % (("a",) * 3))
    engine.apply(spec % (("b",) * 3))
    blocker = engine.blockers("{name: c, sysctl: {net.ipv4.conf.all.forwarding: 0}}")["conflict"]
    assert "'a' and 'c'" in blocker["message"]
    assert "b: 1 sysctl, 2 paths, 1 edit" in host.run("hostundo status").stdout

    host.run("hostundo reset --name a --yes && hostundo check")
    seen = host.run("ls /etc/both; sysctl -n net.ipv4.ip_forward; tr -d ' \n' < /etc/both/new.json")
    assert seen.stdout.split() == ["b", "new.json", "shared", "1", '{"above":{"b":1}}']
    engine.ask("reset", "unchanged", name="a")

    engine.ask("reset", name="b")
    assert_same(original, observe(host))


def test_letting_go_does_not_touch_what_another_name_wants(bare):
    engine = Direct(bare)
    for name in "ab":
        engine.apply(f"{{name: {name}, files: {{/etc/shared: {{content: same}}}}}}")
    bare.run("echo drifted > /etc/shared")
    engine.apply("name: a")
    assert bare.read("/etc/shared") == "drifted\n"
    engine.ask("check", "different")


def test_apply_rescues_the_drift_that_it_mends(bare):
    engine, spec = Direct(bare), "files: {/etc/ours: {content: ours}}"
    engine.apply(spec)
    bare.run("echo theirs > /etc/ours")
    [kept] = engine.apply(spec)["rescued"]
    assert bare.read(kept["place"]) == "theirs\n"


def test_a_folder_becomes_a_link_and_a_link_a_folder(bare):
    bare.run("mkdir -p /etc/app/sub /etc/elsewhere; echo theirs > /etc/app/sub/file")
    engine, original = Direct(bare), observe(bare)
    engine.apply("files: {/etc/app: {link: elsewhere}}")
    assert "conflict" in engine.blockers("{name: other, files: {/etc/app/x: {content: x}}}")
    engine.apply("files: {/etc/app: {directory: true}, /etc/app/x: {content: x}}")
    assert bare.run("find /etc/app /etc/elsewhere -type f").stdout == "/etc/app/x\n"
    engine.ask("rollback")
    assert bare.run("readlink /etc/app").stdout == "elsewhere\n"
    engine.ask("reset", strict=True)
    assert_same(original, observe(bare))


def test_what_is_under_run_comes_back_at_boot(bare):
    engine, original = Direct(bare), observe(bare)
    engine.apply("{files: {/run/ours/a: {content: x}}, edits: {/run/list: {lines: [y]}}}")
    bare.reboot()
    bare.run("systemctl is-system-running --wait; hostundo check")
    assert bare.run("cat /run/ours/a /run/list").stdout == "xy\n"
    bare.run("hostundo reset --yes --strict && [ ! -e /run/ours ] && [ ! -e /run/list ]")
    assert_same(original, observe(bare), across_boots=True)


def test_what_drift_in_a_cause_took_with_it_is_restored_too(lived_in):
    original = observe(lived_in)
    Direct(lived_in).apply(FIRST)
    lived_in.run("sysctl net.ipv4.ip_forward=0; sed -i s/false/7/ /etc/docker/daemon.json")
    assert "iptables: 7 -> false" in lived_in.run("hostundo check", check=False).stdout
    lived_in.run("hostundo reset --yes")
    assert_same(original, observe(lived_in), ignore="-rescued")
