"""What a node leaves in the kernel's datapath: BPF programs, virtual services, tracked flows.

Cilium, Calico, flannel and k3s cannot run here. These are real kernel objects under their names.
"""

from pathlib import Path

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.support.node import SPEC, hostundo

LOADER = Path(__file__).parents[1] / "support/load_bpf.py"
LOAD = 'load() { python3 /tmp/load_bpf.py "$@"; }; cd /sys/fs/bpf; B=$PWD\n'

OWN_FILTER = """
load tc own $B/own; tc qdisc add dev lo clsact; tc filter add dev lo ingress bpf da pinned $B/own
"""
# No name gives these away: only the maps do.
BY_MAPS = """
load tc uplink $B/p1 $B/tc/globals/$PREFIX\\_calls_1; load xdp early $B/p2 $B/$FOLDER/calls_2
tc qdisc add dev eth0 clsact
for way in 'eth0 ingress' 'eth0 egress' 'lo ingress'; do
    tc filter add dev $way bpf da pinned $B/p1
done
ip link set eth0 xdpgeneric pinned $B/p2
rm p1 p2
"""
BY_NAMES = """
load tc $NAME\\_host $B/p3; load connect $NAME\\_sock4 $B/p4; load xdp $NAME\\_xdp $B/p5
tc filter add dev eth0 egress bpf da pinned $B/p3; ip link set lo xdpgeneric pinned $B/p5
load attach $B/p4 10 /sys/fs/cgroup
rm p3 p4 p5
"""
CGROUP_PROGRAMS = "bpftool cgroup list /sys/fs/cgroup"


@pytest.mark.parametrize(
    ("profile", "names"),
    [
        ("cilium", "PREFIX=cilium FOLDER=cilium NAME=cil"),
        ("calico", "PREFIX=cali FOLDER=calico NAME=calico"),
    ],
)
def test_programs_are_detached_before_their_maps_are_unpinned(node_vm, cli, profile, names):
    host = node_vm
    host.write("/tmp/load_bpf.py", LOADER.read_text())
    host.run(LOAD + OWN_FILTER + "modprobe -a sch_ingress cls_bpf")
    original, on_cgroup = observe(host), host.run(CGROUP_PROGRAMS).stdout
    Direct(host).apply(f"extends: [{profile}]")
    host.run(f"{names}\n{LOAD}{BY_MAPS}{BY_NAMES}")
    assert "_sock4" in host.run(CGROUP_PROGRAMS).stdout

    assert "tc eth0 ingress" in str(hostundo(host, "reset --dry-run")["steps"])
    cli(host, "reset", "--yes", "--strict")
    cli(host, "status")  # packets still pass
    assert host.run(CGROUP_PROGRAMS).stdout == on_cgroup
    assert_same(original, observe(host))
    host.run("tc qdisc delete dev lo clsact && rm /sys/fs/bpf/own")


def test_tcx_programs_go_whether_linked_or_attached(host, cli):
    """In a container, since the virtual machine's kernel is older than tcx."""
    host.write("/tmp/load_bpf.py", LOADER.read_text())
    host.run("mount -o remount,bind,rw /sys && mkdir /sys/fs/bpf && mount -t bpf bpf /sys/fs/bpf")
    Direct(host).apply("extends: [calico]")
    host.run(f"""{LOAD}
        load tc uplink $B/p1 $B/tc/globals/cali_progs; load tc own $B/own
        load link $B/p1 46 eth0 $B/tcx/eth0_ingress; load attach $B/p1 47 eth0; rm p1
        load link $B/own 47 lo $B/tcx/own_link
    """)
    cli(host, "status")
    differences = hostundo(host, "reset --yes")["differences"]
    cli(host, "status")
    assert [found["id"] for found in differences if found["kind"] == "tcx"] == ["lo egress"]
    assert host.run("ls /sys/fs/bpf/tcx").stdout == "own_link\n"


OWN_SERVICES = """
ipvsadm -A -t 192.0.2.1:80; ipvsadm -a -t 192.0.2.1:80 -r 198.18.0.1:6443 -m
"""
PROXY = """
ip link add kube-ipvs0 type dummy; ip link add cni0 up type bridge
ip address add 10.96.0.1/32 dev kube-ipvs0; ip address add fd00:96::1/128 dev kube-ipvs0
ip address add 10.244.0.1/24 dev cni0
ipset create KUBE-NODE-PORT-UDP bitmap:port range 0-65535; ipset add KUBE-NODE-PORT-UDP 30053
ipset create KUBE-EXTERNAL-IP hash:ip,port; ipset add KUBE-EXTERNAL-IP $ADDRESS,udp:53
ipvsadm -A -u $ADDRESS:53; ip address add $ADDRESS/32 dev kube-ipvs0
ipvsadm -A -t 10.96.0.1:443; ipvsadm -a -t 10.96.0.1:443 -r 198.18.0.1:6443 -m
ipvsadm -A -t [fd00:96::1]:443; ipvsadm -A -u $ADDRESS:30053
ipvsadm -A -t $ADDRESS:30080; ipvsadm -a -t $ADDRESS:30080 -r 10.244.0.2:80 -m
iptables -t nat -N KUBE-SERVICES; iptables -t nat -A OUTPUT -j KUBE-SERVICES
iptables -t nat -A KUBE-SERVICES -d 10.97.0.9 -j DNAT --to-destination 198.18.7.7
nft 'table ip kube-proxy { chain out { type nat hook output priority 0
    ip daddr 10.98.0.9 dnat to 198.18.7.8; }; }'
"""
FLOWS = """
flow() { conntrack -I -p udp -t 600 --sport 1 --dport 2 --reply-port-src 2 --reply-port-dst 1 \\
    -s $1 -d $2 -r $3 -q $1; }
flow 10.244.0.2 203.0.113.1 203.0.113.1; flow fd00:1::1 fd00:96::1 fd00:96::1
flow $ADDRESS 10.97.0.9 198.18.7.7; flow $ADDRESS 10.98.0.9 198.18.7.8
flow $ADDRESS 192.0.2.9 198.18.7.9
"""


@pytest.mark.node
@pytest.mark.vm
def test_only_the_nodes_virtual_services_and_flows_go(sandbox):
    host = sandbox.vm(flavour="node")
    host.run(OWN_SERVICES)
    Direct(host).apply(SPEC)
    host.run(f"ADDRESS={host.address}\n{PROXY}{FLOWS}ipvsadm -A -u 192.0.2.2:53")
    hostundo(host, "reset --yes")
    services = host.run("ipvsadm -Sn | awk '$1 == \"-A\" { print $3 }' | sort").stdout
    assert services.split() == ["192.0.2.1:80", "192.0.2.2:53"]
    (flow,) = host.run(
        "conntrack -L -p udp --sport 1; conntrack -L -f ipv6 -p udp"
    ).stdout.splitlines()
    assert "dst=192.0.2.9" in flow
    host.discard()


K3S = r"""
agent=/var/lib/rancher/k3s/agent; mkdir -p $agent/etc /run/flannel
touch $agent/etc/k3s{,-api-server}-agent-load-balancer.json
printf 'FLANNEL_SUBNET=10.42.1.1/24\nFLANNEL_IPV6_SUBNET=fd42:0:0:1::1/64\n' \
    > /run/flannel/subnet.env
ip route add blackhole 10.42.1.0/24; ip route add blackhole fd42:0:0:1::/64
for tool in iptables ip6tables; do
    $tool -A INPUT -m mark --mark 0x20000/0x20000 -j ACCEPT -m comment \
        --comment 'KUBE-ROUTER rule to explicitly ACCEPT traffic that comply to network policies'
done
"""


def test_k3s_leaves_no_accept_rule_file_or_blackhole_route(host):
    original = observe(host)
    Direct(host).apply("extends: [k3s]")
    host.run(f"{K3S}ip route add blackhole 10.42.0.0/16")
    hostundo(host, "reset --yes")
    host.run("ip route delete blackhole 10.42.0.0/16")
    assert_same(original, observe(host))


def test_ciliums_ip_in_ip_links_go(node_vm):
    Direct(node_vm).apply("extends: [cilium]")
    node_vm.run("ip link add cilium_ipip4 type ipip external")
    node_vm.run("ip link add cilium_ipip6 type ip6tnl external")
    hostundo(node_vm, "reset --yes")
    assert "cilium" not in node_vm.run("ip link").stdout
    node_vm.run("modprobe -r ipip ip6_tunnel")


def test_the_cgroup_mount_gets_back_the_options_that_a_privileged_pod_clears(vm):
    options = "findmnt --noheadings --output OPTIONS /sys/fs/cgroup"
    original = vm.run(options).stdout
    Direct(vm).apply("node: {slices: [kubepods.slice]}")
    vm.run("mount -t cgroup2 cgroup2 /mnt && umount /mnt")
    assert "nsdelegate" in original and "nsdelegate" not in vm.run(options).stdout
    hostundo(vm, "reset --yes")
    assert vm.run(options).stdout == original
