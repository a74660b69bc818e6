"""Only the node's links, namespaces, routes, rules, chains and sets go."""

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, differences, observe
from tests.support.node import LEGACY_TABLES, START, UNITS, hostundo, leftovers

SPEC = """
name: node
extends: [kubernetes-claim]
node:
  links: [{name: "cni*", kind: bridge}, {name: "flannel.*", kind: vxlan}]
  comment_prefixes: ["cali:"]
  route_tables: [200, 51820-51899]
  route_protocols: [80]
network:
  links: {cni-ours: {kind: bridge}}
"""

ADMIN = """
ip link add cni-admin type bridge
ip netns add cni-admin
ipset create KUBE-ADMIN hash:ip
for tool in iptables-nft iptables-legacy; do
    $tool -N KUBE-ADMIN; $tool -A INPUT -s 192.0.2.1 -j KUBE-ADMIN
done
for family in -4 -6; do
    ip $family rule add priority 90 fwmark 1 iif lo table 200
    ip $family route add blackhole default table 200
done
mkdir -p /etc/iproute2; echo '51820 admin' >> /etc/iproute2/rt_tables
"""

NODE = """
ip link add flannel.1 type vxlan id 1 dstport 8472
for family in -4 -6; do
    ip $family rule add priority 90 fwmark 1 table 200
    ip $family rule add priority 91 not fwmark 0x200/0xf00 table 51821
    ip $family route add local default dev lo table 51821
    ip $family route add unreachable default table 200 metric 7
done
ip route add blackhole 10.244.1.0/26 proto 80
ip route add 10.244.2.0/26 dev eth0 proto 80
printf '51821\\tunbounded\\n' >> /etc/iproute2/rt_tables
ipset create KUBE-CLUSTER-IP hash:ip; ipset create KUBE-ALL list:set
ipset add KUBE-ALL KUBE-CLUSTER-IP
for tool in iptables-nft iptables-legacy; do
    $tool -A KUBE-FIREWALL -m set --match-set KUBE-CLUSTER-IP dst -j RETURN
    $tool -A KUBE-ADMIN -j KUBE-FIREWALL
    $tool -A FORWARD -m comment --comment "cali:S93hcgKJrXEqnTfs" -j ACCEPT
done
nft add table ip kube-proxy; nft add chain ip kube-proxy services
"""

# What wg-quick and Podman make later, under names that the node has claimed.
PODMAN = "5e" * 32
OTHERS = rf"""
ip route add throw default table 51822
ip rule add priority 80 not fwmark 51822 table 51822
systemd-run --quiet --unit=libpod-{PODMAN} sleep 999
mkdir -p /var/lib/cni/networks/podman /var/lib/cni/networks/pods; cd /var/lib/cni/networks
printf '{PODMAN}\r\neth0' > podman/10.88.0.2; printf '{"7a" * 32}\r\neth0' > pods/10.244.0.2
for tool in iptables-nft iptables-legacy; do
    for chain in CNI-podman CNI-pod CNI-HOSTPORT-DNAT; do $tool -t nat -N $chain; done
    $tool -t nat -A OUTPUT -j CNI-HOSTPORT-DNAT
    lead="$tool -t nat -A CNI-HOSTPORT-DNAT -m comment --comment"
    $lead 'dnat name: "podman" id: "{PODMAN}"' -j CNI-podman
    $lead 'dnat name: "pods" id: "{"7a" * 32}"' -j CNI-pod
done
"""


def test_only_the_nodes_go_in_both_families_and_unknown_ones_are_reported(lived_in):
    host = lived_in
    host.run(
        "systemctl disable --now docker.socket docker containerd" + UNITS + LEGACY_TABLES + ADMIN
    )
    original = observe(host)
    Direct(host).apply(SPEC)
    host.run(START + NODE + OTHERS)
    notes = " ".join(note["message"] for note in hostundo(host, "cleanup wipe --yes")["notes"])
    assert "table 51822 stays" in notes and "containers outside the node" in notes
    host.run("hostundo check && ip link show cni-ours")
    assert host.run("find /var/lib/cni -type f -printf %P").stdout == "networks/podman/10.88.0.2"
    for tool in ("iptables-nft", "iptables-legacy"):
        nat = host.run(f"{tool} -t nat -S").stdout
        assert "-j CNI-podman\n" in nat and "-A OUTPUT -j CNI-HOSTPORT-DNAT" in nat
        assert "CNI-pod\n" not in nat and "KUBE-" not in nat
    host.run(f"""
        ip route delete throw default table 51822; ip rule delete priority 80
        systemctl stop libpod-{PODMAN}
    """)

    host.run(START + NODE)
    host.run("ip link add flannel.9 type bridge; ip -6 rule add priority 95 table 201")
    report = hostundo(host, "reset --yes")
    foreign = {(found["kind"], found["id"]) for found in report["differences"]}
    assert {("link", "flannel.9"), ("rule", "ipv6 95: from all lookup 201")} <= foreign
    host.run("ip link delete flannel.9; ip -6 rule delete priority 95")
    assert_same(original, observe(host))
    assert host.run("ipset list -name").stdout == "KUBE-ADMIN\n"


def test_what_others_still_use_is_a_leftover_until_they_let_go(host):
    original = observe(host)
    Direct(host).apply(SPEC)
    host.run(f"""{START}
        systemd-run --quiet --unit=tcpdump ip netns exec cni-a sleep 999
        ipset create KUBE-NODES hash:ip
        iptables -A OUTPUT -m set --match-set KUBE-NODES dst -j ACCEPT
        until pgrep -f '^sleep 999'; do sleep 0.05; done
    """)
    assert "(sleep, state S)" in leftovers(hostundo(host, "reset --yes", status=3))["netns cni-a"]
    host.run("systemctl stop tcpdump")
    assert "uses it" in leftovers(hostundo(host, "reset --yes", status=3))["ipset KUBE-NODES"]
    assert any("match-set KUBE-NODES" in line for line in differences(original, observe(host)))
    host.run("iptables -F OUTPUT")
    hostundo(host, "reset --yes")
    assert_same(original, observe(host))


def test_sysctls_return_per_interface_unless_the_admin_has_set_them_since(host):
    host.run("sysctl net.ipv4.conf.eth0.forwarding=1 net.ipv4.conf.all.accept_redirects=0")
    engine, original = Direct(host), observe(host)
    engine.apply("name: early\nsysctl: {net.ipv4.conf.lo.rp_filter: 1}")
    engine.apply(SPEC)
    host.run(START + "sysctl net.ipv6.conf.all.forwarding=1 net.ipv4.conf.lo.rp_filter=2")
    engine.apply(SPEC + "sysctl: {net.ipv4.conf.eth0.rp_filter: 1}")
    host.run(
        "echo net.ipv4.conf.eth0.proxy_arp=1 > /etc/sysctl.d/9.conf; sysctl -p /etc/sysctl.d/9.conf"
    )
    hostundo(host, "reset --yes")
    assert host.run("sysctl -n net.ipv4.conf.eth0.proxy_arp").stdout == "1\n"
    assert_same(original, observe(host), ignore="eth0.proxy_arp|sysctl.d/9.conf")
