"""Tables of our own, and the host's firewall services, on real hosts."""

import json

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.support.rulesets import FLUSH, ruleset, tables

BODY = """\
set seen { type ipv4_addr; flags dynamic; }
set fixed { type inet_service; elements = { 7 }; }
chain input {  # nft respells all of this }
    type filter hook input priority 0
    tcp dport { 0x9, 10 } add @seen { ip saddr } counter reject comment "include }"
}
"""
KERNEL_REJECTS = "chain c { jump nowhere; }"
RUNTIME = (
    "nft add rule inet office input tcp dport 8000 accept; iptables -A INPUT -s 1.2.3.4 -j DROP"
)


def spec(body=BODY, name="inet guard", **more):
    return json.dumps({"firewall": {"tables": {name: body}, **more}})


def test_a_table_converges_through_the_program_or_the_binding(bare):
    binding = "/usr/lib/python3/dist-packages/nftables"
    bare.run(f"cp /usr/sbin/nft /opt/nft; mv {binding} /opt/binding")
    engine = Direct(bare)

    def listed():
        return bare.run("/opt/nft list ruleset").stdout

    def is_checked():
        message = engine.blockers(spec("chain c { tcp dprot 9 drop; }"))["bad-table"]["message"]
        assert "syntax error" in message and "tcp dprot 9" in message
        assert "@no" in engine.blockers(spec("chain c { ip saddr @no; }"))["bad-table"]["message"]
        engine.plan(spec(KERNEL_REJECTS))  # a plan asks the kernel nothing

    is_checked()
    assert listed() == ""

    engine.apply(spec())
    bare.run("curl -s 127.0.0.1:9 || true")
    assert "127.0.0.1" in listed() and "packets 1 " in listed()
    engine.apply(spec(), "unchanged")

    bare.run(f"rm /usr/sbin/nft; mv /opt/binding {binding}")
    is_checked()
    engine.apply(spec(BODY.replace("10 }", "11 }")))
    assert "{ 9, 11 }" in listed()
    engine.ask("rollback")
    assert "{ 9, 10 }" in listed()
    engine.ask("check", "unchanged")

    bare.run("/opt/nft add element inet guard fixed '{ 8 }'")
    engine.ask("check", "different")
    (rescued,) = engine.apply(spec())["rescued"]
    assert "{ 7, 8 }" in bare.read(rescued["place"]) and "{ 7 }" in listed()
    engine.ask("rollback")
    assert "{ 7, 8 }" in listed()
    engine.ask("reset")
    assert listed() == ""


def test_our_table_outlives_the_flush_and_the_firewall_service(lived_in):
    engine, before = Direct(lived_in), observe(lived_in)
    assert "table-taken" in engine.blockers(spec(name="inet office"))
    engine.apply(spec())
    engine.apply("name: other\n" + FLUSH)
    assert tables(lived_in) == {"inet guard"}

    for verb in ("restart", "reload", "stop", "start"):
        lived_in.run(f"flock /var/lib/hostundo systemctl {verb} nftables; hostundo check")
        assert "inet guard" in tables(lived_in)

    lived_in.run("hostundo reset --yes")
    assert_same(before, observe(lived_in))


@pytest.mark.parametrize(
    "change",
    [
        "units: {nftables.service: {masked: true}}",
        FLUSH + "units: {nftables.service: {running: false}}",
        """
        files: {/etc/nftables.conf: {content: "flush ruleset\\ntable ip theirs {\\n}\\n"}}
        units: {nftables.service: {restart_on: [/etc/nftables.conf]}}
        """,
    ],
    ids=["mask", "stop-and-flush", "restart"],
)
def test_stopping_a_firewall_service_counts_as_a_flush(lived_in, change):
    lived_in.run(RUNTIME)
    engine, before = Direct(lived_in), observe(lived_in)
    (step,) = (step for step in engine.apply(change)["steps"] if step["kind"] == "unit")
    assert "19 rules in 7 tables, and the drop policy of inet office input" in step["destructive"]
    assert "inet office" not in tables(lived_in)

    lived_in.run("nft add table inet later; hostundo reset --yes; nft delete table inet later")
    assert_same(before, observe(lived_in))


def test_starting_one_counts_too_and_so_does_one_that_the_admin_started_again(lived_in):
    engine, before = Direct(lived_in), ruleset(lived_in)
    engine.apply("units: {nftables.service: {running: false}}")
    lived_in.run("systemctl start nftables")
    engine.ask("reset")
    assert ruleset(lived_in) == before

    lived_in.run("systemctl stop nftables; iptables -A INPUT -s 192.0.2.1 -j DROP")
    before = ruleset(lived_in)
    engine.apply("units: {nftables.service: {running: true}}")
    assert "inet office" in tables(lived_in)
    engine.ask("reset")
    assert ruleset(lived_in) == before


def test_a_failed_apply_brings_the_firewall_back(lived_in):
    lived_in.run(RUNTIME)
    before = observe(lived_in)
    started = "systemctl show -P InvocationID docker"
    docker = lived_in.run(started).stdout
    stopping = {**json.loads(spec(KERNEL_REJECTS)), "units": {"docker.service": {"running": False}}}
    assert (
        "nowhere" in Direct(lived_in).apply(json.dumps(stopping), "rolled-back")["error"]["message"]
    )
    assert lived_in.run(started).stdout == docker

    failing = {"content": "[Service]\nType=oneshot\nExecStart=/bin/false\n", "running": True}
    units = {"nftables.service": {"running": False}, "bad.service": failing}
    Direct(lived_in).apply(
        json.dumps({**json.loads(spec(flush=True)), "units": units}), "rolled-back"
    )
    assert_same(before, observe(lived_in))


def test_the_pyinfra_operation_flushes_over_ssh(sandbox, lived_in, tmp_path):
    before = ruleset(lived_in)
    (tmp_path / "flush.py").write_text(
        "from hostundo.operations import firewall\n"
        'firewall(flush=True, keep=["inet office"], tables={"ip ours": "chain c { counter; }"})\n'
    )
    done = sandbox.run(["pyinfra", "-y", lived_in.name, "flush.py"], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert tables(lived_in) == {"inet office", "ip ours"}
    lived_in.run("hostundo reset --yes")
    assert ruleset(lived_in) == before
