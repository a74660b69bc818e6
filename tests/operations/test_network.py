import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.undo.model.errors import HostundoError

BRIDGE = "network: {links: {br0: {kind: bridge, addresses: [10.9.0.1/24]}}}"


def test_what_the_host_cannot_do_is_refused_before_any_change(bare):
    bare.run("ip link add taken type bridge; sysctl -w net.ipv6.conf.taken.disable_ipv6=1")
    engine, before = Direct(bare), observe(bare)
    blocked = engine.apply(
        """
        network:
          links:
            taken: {kind: bridge, addresses: ["fd00::1/64"]}
            eth0: {up: false}
            eth9: {mtu: 1400}
          routes:
            - {to: 10.1.0.0/16, via: 203.0.113.1}
            - {to: 10.2.0.0/16, via: 198.18.0.1, source: 203.0.113.2}
            - {to: 198.18.0.0/16, type: blackhole}
        """,
        "blocked",
    )
    assert {(found["id"].split(" table")[0], found["code"]) for found in blocked["blockers"]} == {
        ("taken", "link-taken"),
        ("taken fd00::1/64", "no-ipv6"),
        ("eth0", "irreversible"),
        ("eth9", "unknown-link"),
        ("ipv4 10.1.0.0/16", "unreachable-gateway"),
        ("ipv4 10.2.0.0/16", "unknown-address"),
        ("ipv4 198.18.0.0/16", "irreversible"),
    }
    assert_same(before, observe(bare))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("links: {a: {kind: vxlan}}", "needs id"),
        ("links: {a: {kind: bridge, port: 1}}", "does not take port"),
        ("links: {a: {addresses: [10.0.0.1]}}", "as in 10.0.0.1/32"),
        ("links: {a/b: {}}", "not a link name"),
        ("links: {-a: {}}", "not a link name"),
        ('links: {"a\\n": {}}', "not a link name"),
        ("routes: [{to: default, via: 'fe80::1%a;b', dev: a}]", "address alone"),
        ("rules: [{priority: 1, table: 1, iif: 'a table 2'}]", "not a link name"),
        ("routes: [{to: 10.0.0.1/8, dev: a}]", "the network is 10.0.0.0/8"),
        ("routes: [{to: 10.0.0.0/8, via: 'fd00::1'}]", "mixes IPv4 and IPv6"),
        ("routes: [{to: 10.0.0.0/8}]", "needs via or dev"),
        ("routes: [{to: default, dev: a, table: vpn}]", "give its number"),
        ("rules: [{priority: 1, table: 1, iifname: a}]", "iifname"),
        ("rules: [{priority: 1}]", "table or action"),
    ],
)
def test_a_bad_spec_says_what_is_wrong(given, message):
    with pytest.raises(HostundoError, match=message):
        Direct(None).request_for(f"network: {{{given}}}")


def test_others_rules_routes_and_addresses_stay(bare):
    engine = Direct(bare)
    theirs = """
        ip rule add priority 100 from 10.0.0.0/8 table 7
        ip rule add priority 100 from 10.0.0.0/8 to 10.5.0.0/16 table 7
        ip route append 10.1.0.0/16 via 198.18.0.8
        ip route add 10.1.0.0/16 via 198.18.0.1 metric 5
        ip route append fd01::/64 via fe80::8 dev eth0
        ip address add 10.9.0.2/24 dev eth0
    """
    bare.run("sysctl -w net.ipv4.conf.eth0.promote_secondaries=1")
    wide = "{priority: 100, from: 10.0.0.0/8, table: 7}"
    narrow = "{priority: 100, from: 10.0.0.0/8, iif: eth0, table: 7}"
    rest = """
          links: {eth0: {addresses: [10.9.0.1/24]}}
          routes: [{to: 10.1.0.0/16, via: 198.18.0.1}, {to: "fd01::/64", via: "fe80::1", dev: eth0}]
    """
    engine.apply(f"network:\n          rules: [{narrow}, {wide}]{rest}")
    engine.apply(f"network:\n          rules: [{narrow}]{rest}")
    assert bare.run("ip rule show priority 100").stdout.count("iif eth0") == 1
    engine.apply(f"network:\n          rules: [{narrow}, {wide}]{rest}")
    bare.run(f"{theirs}\nhostundo reset --yes")

    def show(command):
        return [" ".join(line.split()) for line in bare.run(command).stdout.splitlines()]

    assert show("ip rule show priority 100") == [
        "100: from 10.0.0.0/8 lookup 7",
        "100: from 10.0.0.0/8 to 10.5.0.0/16 lookup 7",
    ]
    assert show("ip route show 10.1.0.0/16") == [
        "10.1.0.0/16 via 198.18.0.8 dev eth0",
        "10.1.0.0/16 via 198.18.0.1 dev eth0 metric 5",
    ]
    assert show("ip -6 route show fd01::/64 | cut -d ' ' -f 2,3") == ["via fe80::8"]
    assert show("ip address show eth0 | grep -o '10.9.0../24'") == ["10.9.0.2/24"]


def test_a_link_is_deleted_only_while_it_is_ours_alone(bare):
    engine = Direct(bare)
    engine.apply(BRIDGE.replace("kind:", "mtu: 1400, kind:"))
    engine.apply(BRIDGE)
    bare.run("ip link show br0 | grep 'mtu 1500'")
    bare.run("ip link add port master br0 type veth peer name other")
    assert "port" in engine.ask("reset", "leftovers")["leftovers"][0]["reason"]
    bare.run("ip link del port; hostundo reset --yes && ! ip link show br0")

    engine.apply(BRIDGE)
    bare.run("ip link del br0; ip link add br0 type bridge")
    assert "link-taken" in engine.blockers(BRIDGE)
    assert "taken its name" in engine.ask("reset")["notes"][0]["message"]
    bare.run("ip link show br0")


def test_a_link_that_is_made_again_keeps_what_is_on_it(bare):
    def tunnel(number):
        return f"""
        network:
          links: {{vx0: {{kind: vxlan, id: {number}, addresses: [10.9.0.1/24]}}}}
          routes: [{{to: 10.1.0.0/16, via: 10.9.0.2}}]
        """

    engine, before = Direct(bare), observe(bare)
    engine.apply(tunnel(1))
    engine.apply(tunnel(2))
    bare.run("ip -d link show vx0 | grep 'id 2 ' && ip route get 10.1.0.1 | grep 'dev vx0'")
    engine.ask("rollback")
    bare.run("ip -d link show vx0 | grep 'id 1 ' && ip route get 10.1.0.1 | grep 'dev vx0'")
    bare.run("hostundo check && hostundo reset --yes")
    assert_same(before, observe(bare))


def test_networkd_spares_our_routes_and_rules_only_because_it_is_told_to(bare):
    network = "[Match]\nName=br0\n[Network]\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n"
    bare.write("/etc/systemd/network/10-br0.network", network + "ConfigureWithoutCarrier=yes\n")
    restart = """
        for command in "systemctl restart systemd-networkd" "networkctl reconfigure br0"; do
            $command
            timeout 60 sh -c 'until networkctl status br0 | grep -q configured; do sleep 0.05; done'
        done
        ip route show 10.1.0.0/16; ip rule show priority 100
    """
    bare.run(f"ip link add br0 up type bridge\n{restart}")
    Direct(bare).apply("""
        network:
          routes: [{to: 10.1.0.0/16, dev: br0}]
          rules: [{priority: 100, from: 10.0.0.0/8, table: 7}]
    """)
    assert len(bare.run(restart).stdout.splitlines()) == 2
    bare.run(f"""
        rm -r /etc/systemd/networkd.conf.d\n{restart}
        timeout 60 sh -c 'while ip rule | grep ^100: || ip route | grep br0; do sleep 0.05; done'
    """)


def test_a_boot_waits_for_a_gateway_and_a_large_table_is_no_obstacle(bare):
    engine = Direct(bare)
    bare.run("""
        ip address add 10.8.0.2/24 dev eth0
        for a in $(seq 100); do seq -f "route add blackhole 11.$a.%g.0/24" 0 199; done | ip -batch -
    """)
    engine.apply("network: {routes: [{to: 11.0.0.0/24, via: 10.8.0.1}]}")
    bare.run("""
        printf '[Service]\nExecStart=sh -c "sleep 2; ip address add 10.8.0.2/24 dev eth0"\n' \
            > /etc/systemd/system/lease.service
        systemctl add-wants multi-user.target lease.service
    """)
    bare.reboot()
    bare.run("systemctl start hostundo-boot; ip route show 11.0.0.0/24 | grep 'via 10.8.0.1'")
    bare.run("hostundo check && hostundo reset --yes")
    assert bare.run("ip route show 11.0.0.0/24").stdout == ""


def test_what_a_recorded_command_removed_and_added_is_put_back(bare):
    bare.run("""
        ip link add old type vxlan id 5 dstport 4789; ip link set old mtu 1300 up
        ip address add 10.9.0.1/24 broadcast + label old:a dev old
        ip route add 10.1.0.0/16 via 10.9.0.2 advmss 1200
        ip rule add priority 90 ipproto tcp dport 80-90 uidrange 5-6 table 7
        ip rule add priority 100 iif eth0 table 7
    """)

    def listing():
        return bare.run("""
            ip -details link show old | grep -o 'mtu [0-9]*\\|vxlan id.*'
            ip -4 -oneline address | cut -d ' ' -f 2-; ip route; ip rule; ls /sys/class/net
        """).stdout

    before = listing()
    Direct(bare).apply("files: {/etc/marker: {content: a}}")
    bare.run("""
        hostundo record --yes -- sh -ec '
            ip link del old; ip rule del priority 90
            ip link add new type veth peer name newer; ip address add 10.7.0.1/24 dev new
            ip rule add priority 100 table 7'
    """)
    bare.run("hostundo reset --yes")
    assert listing() == before
