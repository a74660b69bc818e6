"""The snapshot sees IPVS, tc, XDP, tcx and the cgroup mount's options, as stock tools do."""

import os
import re
from pathlib import Path

import pytest

from hostundo.deploy.testing.stock import differences, observe
from hostundo.undo.snapshot.compare import compare
from hostundo.undo.snapshot.format import loads
from hostundo.undo.snapshot.show import lines
from tests.support import bpf
from tests.support.probe import Probe, names

OLD = Path(__file__).parents[1] / "fixtures/format-1/snapshot-before.json"
NEW_SECTIONS = ("ipvs", "tc", "xdp", "tcx")
HAS_TCX = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 6)

LINKS = """
ip link add v1 type veth peer name v2
mkdir /mnt/bpf; mount -t bpf bpf /mnt/bpf
"""
PROGRAMS = "".join(
    bpf.pinned(kind, f"/mnt/bpf/{kind}_{name}") for kind in bpf.KINDS for name in ("one", "two")
)
FILTERS = """
tc qdisc add dev eth0 clsact
tc filter add dev eth0 egress pref 1 handle 1 bpf direct-action pinned /mnt/bpf/tc_one
tc qdisc add dev v1 ingress
tc filter add dev v1 ingress u32 match ip dst 192.0.2.1/32
tc qdisc add dev v2 root handle 1: htb
tc filter add dev v2 parent 1: u32 match ip dst 192.0.2.2/32 flowid 1:1
ip link set v2 xdpgeneric pinned /mnt/bpf/xdp_one
"""


@pytest.mark.parametrize("release", ["bullseye", "bookworm", "trixie"])
def test_filters_and_xdp_show_when_they_come_change_and_go(sandbox, release):
    host = sandbox.container(release=release)
    host.run(LINKS + PROGRAMS)
    probe = Probe(host)
    before = probe.take()
    found = probe.after(FILTERS)
    assert names(found) == {
        *("tc eth0 clsact", "tc eth0 egress filters", "tc v1 ingress", "tc v1 ingress filters"),
        *("tc v2 root", "tc v2 root filters", "xdp v2 generic"),
    }
    shown = "\n".join(text for _, text in lines(found))
    tag = re.search(r" tag (\w+)", host.run("ip -details link show v2").stdout)[1]
    for expected in ("tc_one", "match c0000201/", "match c0000202/", f"xdp_one tag {tag}"):
        assert expected in shown

    assert names(
        probe.after("ip link set v1 up; curl -s $(hostname -I | cut -d' ' -f1):22 || :")
    ) == {"link v1"}
    swapped = probe.after("""
        ip link set v1 down
        tc filter replace dev eth0 egress pref 1 handle 1 bpf direct-action pinned /mnt/bpf/tc_two
        ip -force link set v2 xdpgeneric pinned /mnt/bpf/xdp_two
    """)
    assert names(swapped) == {"link v1", "tc eth0 egress filters", "xdp v2 generic"}
    host.run("""
        tc qdisc del dev eth0 clsact; tc qdisc del dev v1 ingress; tc qdisc del dev v2 root
        ip link set v2 xdpgeneric off
    """)
    assert compare(before, probe.take()) == []
    host.discard()


def test_filters_are_unknown_without_tc_and_no_filters_need_none(bare):
    probe = Probe(bare)
    bare.run("tc qdisc add dev eth0 clsact && mv $(realpath $(type -P tc)) /root/tc")
    assert probe.take()["unknown"] == {}
    (found,) = probe.after("/root/tc filter add dev eth0 ingress u32 match ip dst 192.0.2.1/32")
    assert (found["id"], found["unknown"]) == ("eth0 ingress filters", "tc is not installed")


@pytest.mark.skipif(not HAS_TCX, reason="containers share this kernel, and tcx needs Linux 6.6")
def test_tcx_programs_show_in_their_order(bare):
    script = bpf.on_tcx("first", "eth0", "ingress") + bpf.on_tcx("second", "eth0", "ingress")
    found = Probe(bare).after(script + bpf.on_tcx("out", "lo", "egress"))
    seen = {one["id"]: [line.split()[0] for line in one["after"]["lines"]] for one in found}
    assert seen == {"eth0 ingress": ["first", "second"], "lo egress": ["out"]}


def test_a_container_that_may_not_call_bpf_says_nothing_of_tcx(cli, bare):
    cli(bare, "snapshot", "--out", "before.json")  # logins are under nspawn's system call filter
    snapshot = loads((cli.folder / "before.json").read_text(), "before.json")
    assert snapshot["unknown"] == {}
    assert set(NEW_SECTIONS) - set(snapshot["sections"]) == {"tcx"}
    cli(bare, "diff", "before.json")


def test_a_snapshot_from_before_these_sections_compares_without_them():
    old = loads(OLD.read_text(), "old")
    added = {name: {"eth0 ingress": {"lines": ["program"]}} for name in NEW_SECTIONS}
    new = {**old, "sections": {**old["sections"], **added}}
    assert compare(old, new) == compare(new, old) == []
    failed = {**old, "unknown": dict.fromkeys(NEW_SECTIONS, "refused")}
    for pair in ((new, failed), (failed, new), (failed, failed)):
        assert names(compare(*pair)) == {f"{name} *" for name in NEW_SECTIONS}


@pytest.mark.node
@pytest.mark.vm
def test_ipvs_and_cgroup_options_and_that_looking_loads_no_module(sandbox):
    machine = sandbox.vm(flavour="node")
    probe = Probe(machine)
    stock = observe(machine)
    assert probe.take()["unknown"] == {}
    assert observe(machine)["modules"] == stock["modules"]
    assert not [name for name in stock["modules"] if re.match("ip_vs|nf_conn|sch_ing|cls_", name)]
    found = probe.after(f"""
        ipvsadm --restore <<END
            -A -t 10.96.0.80:80 -s rr
            -a -t 10.96.0.80:80 -r 10.244.0.2:8080 -m -w 3
            -A -u [fd00::a]:53 -s wlc
            -a -u [fd00::a]:53 -r [fd00:1::2]:53 -g
            -A -f 17 -s rr
END
        mount -o remount,nsdelegate --options-mode ignore /sys/fs/cgroup
        iptables -t nat -A OUTPUT -d 10.96.0.1 -j DNAT --to-destination {machine.address}
        : < /dev/tcp/10.96.0.1/22
        iptables -t nat -F
        tc qdisc add dev eth0 clsact
        {bpf.pinned("xdp", "/sys/fs/bpf/passes")}
        ip link set lo xdpgeneric pinned /sys/fs/bpf/passes
    """)
    assert {one["id"]: one["after"] for one in found if one["kind"] == "ipvs"} == {
        "tcp 10.96.0.80:80": {"scheduler": "rr", "lines": ["10.244.0.2:8080 masq weight 3"]},
        "udp [fd00::a]:53": {"scheduler": "wlc", "lines": ["[fd00:1::2]:53 route weight 1"]},
        "fwmark 17": {"scheduler": "rr", "lines": []},
    }
    assert {"mount /sys/fs/cgroup", "tc eth0 clsact", "xdp lo generic"} <= names(found)
    seen = {line.partition(":")[0] for line in differences(stock, observe(machine))}
    assert {"ipvs", "conntrack", "tc", "bpf-attachments", "mounts"} <= seen
    machine.discard()
