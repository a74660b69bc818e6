"""What is applied holds after a reboot, and a reset in a later boot leaves nothing."""

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.support.rulesets import FLUSH, ruleset, tables

NODE = """
firewall:
  flush: true
  tables: {inet guard: "chain input { type filter hook input priority 0; tcp dport 9 drop; }"}
sysctl: {net.ipv4.ip_forward: 1}
units:
  kubelet.service:
    enabled: true
    running: true
    content: |
      [Service]
      ExecStartPre=/usr/sbin/nft list table inet guard
      ExecStartPre=/usr/sbin/nft add table inet cni
      ExecStart=/bin/sleep infinity
      ExecStopPost=-/bin/sh -c 'test -e /tmp/crashing || nft delete table inet cni'
      [Install]
      WantedBy=multi-user.target
"""


def test_all_holds_after_a_reboot_and_nothing_after_a_reset(lived_in):
    engine, before = Direct(lived_in), observe(lived_in, across_boots=True)
    engine.apply(NODE)
    for _ in range(2):
        lived_in.reboot()
        assert tables(lived_in) == {"inet guard", "inet cni"}
    lived_in.run("hostundo check")
    lived_in.run("systemctl is-enabled hostundo-boot; ! systemctl is-failed hostundo-boot")
    engine.apply(NODE, "unchanged")

    log = lived_in.read("/var/lib/hostundo/log.jsonl")
    lived_in.run("""
        touch /tmp/crashing; nft add table inet pods; systemctl restart kubelet; rm /tmp/crashing
        timeout 60 flock /var/lib/hostundo systemctl start hostundo-boot
        nft delete table inet pods
    """)
    assert lived_in.read("/var/lib/hostundo/log.jsonl") == log

    lived_in.run("hostundo reset --yes")
    assert_same(before, observe(lived_in), across_boots=True)
    lived_in.reboot()
    assert_same(before, observe(lived_in), across_boots=True)


def test_reset_brings_back_the_tables_of_its_own_boot(lived_in):
    engine = Direct(lived_in)
    lived_in.run("nft add table inet first_boot_only")
    engine.apply(FLUSH)
    lived_in.run("sed -i s/9100/9200/ /etc/nftables.conf")
    lived_in.reboot()
    engine.ask("reset")
    assert "dport 9200" in ruleset(lived_in) and "inet first_boot_only" not in tables(lived_in)


def test_a_host_that_had_rules_does_not_end_open_unnoticed(bare):
    engine, rule = Direct(bare), "iptables -A INPUT -s 192.0.2.1 -j DROP"
    bare.run(rule)
    engine.apply(FLUSH)
    bare.reboot()
    (leftover,) = engine.ask("reset", "leftovers")["leftovers"]
    assert "it is open" in leftover["reason"]
    bare.run(rule)
    engine.ask("reset")


def test_a_masked_firewall_service_comes_back_in_a_later_boot(lived_in):
    engine, before = Direct(lived_in), observe(lived_in, across_boots=True)
    engine.apply("units: {nftables.service: {masked: true}}")
    lived_in.reboot()
    assert "inet office" not in tables(lived_in)
    engine.ask("reset")
    assert_same(before, observe(lived_in), across_boots=True)


def test_an_apply_that_comes_before_the_boot_unit_lets_it_go_first(lived_in):
    engine = Direct(lived_in)
    engine.apply(FLUSH)
    lived_in.run("systemctl disable hostundo-boot")
    lived_in.reboot()
    assert "inet office" in tables(lived_in)
    engine.apply(NODE)
    assert tables(lived_in) == {"inet guard", "inet cni"}
    records = engine.ask("log", "unchanged")["records"]
    assert [found["action"] for found in records if found.get("type") == "begin"] == [
        "apply",
        "boot",
        "apply",
    ]
