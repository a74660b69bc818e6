"""The flush and its undo, on real hosts, judged by nft and every iptables-save."""

import subprocess
from pathlib import Path

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.support.rulesets import FLUSH, rules, ruleset, tables

RICH = Path(__file__).with_name("rich.sh").read_text()
NODE_ADDS = "iptables-nft -N KUBE-X; iptables-nft -A FORWARD -j KUBE-X; nft add table inet cni"
SHUT = """
    nft -f - <<< 'table inet shut { chain input {
        type filter hook input priority 0; policy drop; tcp dport 22 accept; }; }'
    for tool in iptables-nft iptables-legacy; do
        $tool -t mangle -A PREROUTING -p tcp --dport 22 -j CONNMARK --set-mark 7
        $tool -A INPUT -m connmark --mark 7 -j ACCEPT
        $tool -P INPUT DROP
    done
"""
# Prints how many connections it made, and how many packets it had to send again.
KNOCK = """
import select, socket, struct, sys
made = dropped = 0
while not select.select([sys.stdin], [], [], 0.002)[0]:
    with socket.create_connection((sys.argv[1], 22), 30) as link:
        info = link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104)
    made, dropped = made + 1, dropped + struct.unpack_from("I", info, 100)[0]
print(made, dropped)
"""
# Stands in front of iptables-legacy, and runs a script before each restore that is not a trial.
BEFORE_RESTORE = """#!/bin/sh
    if [ "$1" = iptables-restore ] && [ /proc/self/ns/net -ef /proc/1/ns/net ]; then
        {}
    fi
    exec /usr/sbin/xtables-legacy-multi "$@"
"""
WRAPPER = "/usr/local/sbin/xtables-legacy-multi"
LISTEN = "import socket\ns = socket.create_server(('', 22), backlog=4096)\nwhile 1: s.accept()"


def test_every_kind_of_rule_comes_back_exactly(lived_in):
    lived_in.run(RICH)
    engine, before = Direct(lived_in), ruleset(lived_in, counters=True)

    engine.apply(FLUSH)
    assert tables(lived_in) == set()
    # Rules know links and ipsets by number. The set's old number now belongs to another.
    lived_in.run("""
        ipset destroy friends; ipset create strangers hash:ip; ipset create friends hash:ip
        ipset add friends 192.0.2.9
    """)
    engine.ask("reset")

    assert ruleset(lived_in, counters=True) == before
    assert "[4:400] -A RICH -p tcp -m multiport --dports 8080,8443" in before


def test_a_table_that_cannot_come_back_holds_up_no_other(bare):
    bare.run(RICH)
    engine, before = Direct(bare), tables(bare)
    engine.apply(FLUSH)
    bare.run("ipset destroy friends; ip link delete spare")

    reasons = [found["reason"] for found in engine.ask("reset", "leftovers")["leftovers"]]
    assert len(reasons) == 2 and all("friends" in reason for reason in reasons)
    assert before - tables(bare) == {"ip filter", "legacy ip filter"}

    bare.run("ipset create friends hash:ip")
    engine.ask("reset")
    assert tables(bare) == before


def test_the_plan_says_what_goes_and_is_steady_while_counters_move(lived_in):
    engine, before = Direct(lived_in), observe(lived_in)
    plan = engine.plan(FLUSH)
    assert plan["steps"][0]["destructive"] == (
        "removes 17 rules in 7 tables, and the drop policy of inet office input"
    )
    assert_same(before, observe(lived_in))

    lived_in.run("nft reset counters; iptables-legacy -Z; curl -s 127.0.0.1:9 || true")
    assert engine.plan(FLUSH)["digest"] == plan["digest"]
    lived_in.run("iptables-legacy -A INPUT -s 192.0.2.99 -j DROP")
    assert engine.plan(FLUSH)["digest"] != plan["digest"]


def test_new_connections_are_answered_throughout(sandbox, bare):
    """sshd would refuse so many connections, so a plain listener has its port."""
    bare.run("systemctl stop ssh.service; systemctl stop ssh.socket || true")
    bare.run("cat > /run/listen.py; systemd-run python3 /run/listen.py", stdin=LISTEN)
    bare.run(f"{SHUT}\nuntil ss -ltn | grep -q ':22 '; do sleep 0.1; done")
    engine, before = Direct(bare), ruleset(bare)

    knocking = sandbox.popen(["python", "-c", KNOCK, bare.address], stdin=subprocess.PIPE)
    for _ in range(2):
        engine.apply(FLUSH)
        assert tables(bare) == set()
        engine.ask("reset")
    said, errors = knocking.communicate("")

    made, dropped = map(int, said.split() or pytest.fail(errors))
    assert made > 20 and dropped == 0
    assert rules(bare, "iptables-legacy", "INPUT")[0] == "-P INPUT DROP"
    assert ruleset(bare) == before


def test_there_is_no_second_flush_and_keep_converges(lived_in):
    engine = Direct(lived_in)
    office = lived_in.run("nft -s list table inet office").stdout
    keeping = "firewall: {flush: true, keep: [inet office, ip6 filter]}"
    kept = {"inet office", "ip6 filter", "legacy ip6 filter"}
    engine.apply(keeping)
    assert tables(lived_in) == kept

    lived_in.run(NODE_ADDS)
    nodes = {"ip filter", "inet cni"}
    engine.apply(keeping, "unchanged")
    lived_in.run("systemctl restart docker hostundo-boot; hostundo check")
    assert tables(lived_in) == kept | nodes

    engine.apply("firewall: {flush: true, keep: [ip nat]}")
    assert tables(lived_in) == {"ip nat"} | nodes
    engine.ask("rollback")
    assert tables(lived_in) == kept | nodes

    engine.ask("reset")
    assert lived_in.run("nft -s list table inet office").stdout == office
    assert {"ip nat", "legacy ip filter", "inet cni"} <= tables(lived_in)
    assert "-A FORWARD -j KUBE-X" in rules(lived_in, "iptables-nft", "FORWARD")


def test_rules_added_since_stay_and_reloaded_ones_are_not_doubled(lived_in):
    engine = Direct(lived_in)
    tools = ("iptables-nft", "iptables-legacy")
    before = {tool: rules(lived_in, tool, "INPUT") for tool in tools}
    office = lived_in.run("nft -s list chain inet office input").stdout
    lived_in.run("nft add element inet office trusted '{ 198.51.100.1, 198.51.100.200 }'")
    # One rule comes between the save and the flush, or as soon after as the lock lets it.
    ban = "env -u XTABLES_LOCKFILE iptables-legacy -A INPUT -s 192.0.2.66 -j DROP"
    race = (
        f"flock -n /run/xtables.lock true && {ban} || systemd-run --quiet --unit=ban {ban} --wait"
    )
    lived_in.write(WRAPPER, BEFORE_RESTORE.format(race), 0o755)
    engine.apply(FLUSH)
    lived_in.run(f"rm {WRAPPER}; while systemctl is-active ban; do sleep 0.05; done")
    lived_in.run("""
        systemctl reload nftables
        nft add element inet office trusted '{ 198.51.100.0/25 }'
        nft add rule inet office input tcp dport '{ 1, 2 }' accept
        iptables-nft -A INPUT -s 192.0.2.66 -j DROP
        iptables-nft -A INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
    """)
    engine.ask("reset")

    for tool, (policy, *old) in before.items():
        assert rules(lived_in, tool, "INPUT") == [policy, "-A INPUT -s 192.0.2.66/32 -j DROP", *old]
    assert lived_in.run("nft -s list chain inet office input").stdout == office.replace(
        "\t}\n", "\t\ttcp dport { 1, 2 } accept\n\t}\n"
    )
    trusted = " ".join(lived_in.run("nft list set inet office trusted").stdout.split())
    assert "{ 192.0.2.0/24, 198.51.100.0/25, 198.51.100.200, 203.0.113.7 }" in trusted


@pytest.mark.parametrize("killed_at", [1, 2])
def test_a_killed_flush_is_finished(lived_in, killed_at):
    """The first restore call comes before nftables is flushed, and the second after."""
    lived_in.run("iptables-legacy -t raw -A OUTPUT -p udp --dport 9 -j DROP")
    engine, before = Direct(lived_in), observe(lived_in)
    count = "$(echo >> /tmp/calls; wc -l < /tmp/calls)"
    kill = f"if [ {count} = {killed_at} ]; then kill -9 $PPID; exit 1; fi"
    lived_in.write(WRAPPER, BEFORE_RESTORE.format(kill), 0o755)
    engine.apply(FLUSH, None)
    assert "legacy ip raw" in tables(lived_in)
    assert ("inet office" in tables(lived_in)) == (killed_at == 1)
    lived_in.run(f"rm {WRAPPER}; nft add table inet cni")

    engine.apply(FLUSH)
    assert tables(lived_in) == {"inet cni"}
    lived_in.run("nft delete table inet cni; hostundo reset --yes")
    assert_same(before, observe(lived_in))


def test_what_cannot_be_restored_or_would_not_last_is_a_blocker(lived_in):
    engine = Direct(lived_in)
    # It prints a rule that its own restore reads differently, as some extensions have.
    lossy = '#!/bin/sh\n/usr/sbin/xtables-legacy-multi "$@" | sed "s/no /no x/"\n'
    lived_in.write(WRAPPER, lossy, 0o755)
    before = ruleset(lived_in)
    assert "legacy ip filter" in engine.blockers(FLUSH)["not-restorable"]["message"]
    engine.plan("firewall: {flush: true, keep: [ip filter, ip6 filter]}")
    broken = "INPUT -m comment --comment $'a\\nCOMMIT\\n#'"
    lived_in.run(f"rm {WRAPPER}; iptables-legacy -A {broken}")
    assert "line break" in engine.blockers(FLUSH)["not-restorable"]["message"]
    lived_in.run(f"iptables-legacy -D {broken}")

    unit = "[Service]\nExecStart=/bin/sleep inf\n[Install]\nWantedBy=multi-user.target\n"
    lived_in.write("/usr/lib/systemd/system/firewalld.service", unit)
    lived_in.run("systemctl enable --now firewalld")
    assert "is running" in engine.blockers(FLUSH)["firewall-manager"]["message"]
    stopped = engine.blockers(FLUSH + "units: {firewalld.service: {running: false}}")
    assert "starts at boot" in stopped["firewall-manager"]["message"]
    reloading = FLUSH + "units: {firewalld.service: {masked: true}, nftables.service: {content: x}}"
    assert "nftables.service" in engine.blockers(reloading)["firewall-manager"]["message"]
    assert ruleset(lived_in) == before

    engine.apply(FLUSH + "units: {firewalld.service: {masked: true}}")
    assert tables(lived_in) == set()
    engine.ask("reset")
    assert ruleset(lived_in) == before


def test_a_table_locked_by_a_running_program_stays_with_a_warning(bare):
    bare.run("""
        systemd-run sh -c '(echo "add table ip held { flags owner; }"; sleep inf) | nft -i'
        timeout 30 sh -c 'until nft list table ip held; do sleep 0.1; done'
        nft add table ip free
    """)
    assert [found["code"] for found in Direct(bare).apply(FLUSH)["warnings"]] == ["table-locked"]
    assert tables(bare) == {"ip held"}
    Direct(bare).ask("reset")
    assert tables(bare) == {"ip held", "ip free"}


def test_the_flush_needs_no_nftables_program(bare):
    engine = Direct(bare)
    # As on Debian 11, the binding has no dry run.
    bare.run("""
        mv /usr/sbin/nft /opt/nft
        sed -i 's/def set_dry_run/def other/' /usr/lib/python3/dist-packages/nftables/nftables.py
    """)
    blocker = engine.blockers("firewall: {tables: {ip ours: ''}}")["missing-program"]
    assert "nft" in blocker["message"] and "packages" in blocker["fix"]

    bare.run("""
        rm -r /usr/lib/python3/dist-packages/nftables
        iptables-nft -A INPUT -p tcp -m multiport --dports 1,2 -j DROP
    """)
    before = rules(bare, "iptables-nft", "INPUT")
    engine.apply(FLUSH)
    assert bare.run("/opt/nft list tables").stdout == ""
    engine.ask("reset")
    assert rules(bare, "iptables-nft", "INPUT") == before


def test_large_tables_come_back_and_stay_out_of_the_log(bare):
    bare.run("""
        (echo '*filter'; for n in $(seq 5000); do
            echo "-A FORWARD -p tcp --dport $n -m comment --comment rule$n -j DROP"
        done; echo COMMIT) > /tmp/rules
        iptables-nft-restore /tmp/rules; iptables-legacy-restore /tmp/rules
        echo "table ip big { set ports { type inet_service; flags interval; elements = {
            $(seq -s, 1 2 20000) }; }; }" > /tmp/set; nft -f /tmp/set
    """)
    engine, before = Direct(bare), ruleset(bare)
    engine.apply(FLUSH)
    assert len(bare.read("/var/lib/hostundo/log.jsonl")) < 20_000
    engine.ask("reset")
    assert ruleset(bare) == before
