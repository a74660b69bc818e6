"""A real kubelet and containerd, judged by stock tools."""

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.support import real_node
from tests.support.node import hostundo, succeeds
from tests.support.real_node import DATA, KILL_CONTAINERD, SERVES

# Beyond what `observe` lists: processes, cgroups and logs.
REMAINS = """
pgrep --list-full '^(kubelet|containerd|httpd|sleep)' || [ $? = 1 ]
find /sys/fs/cgroup -ignore_readdir_race -name '*kubepods*' -o -name 'containerd*'
for path in /var/log/{pods,containers} /usr/libexec/kubernetes; do
    [ ! -e $path ] || echo $path
done
find /sys/fs/bpf -path '*cilium*' -o -name tc
"""
PINS = """
mkdir -p /sys/fs/bpf/{cilium/devices,tc/globals}
for pin in cilium/devices/eth0 tc/globals/cilium_lxc; do
    bpftool map create /sys/fs/bpf/$pin type hash key 4 value 4 entries 1 name pin
done
"""


def test_a_node_goes_without_its_runtime_starts_afresh_and_is_reset_while_it_lives(node_vm):
    host = node_vm
    host.run(real_node.BEFORE)
    original = observe(host, paths=[DATA])
    Direct(host).apply(real_node.SPEC.replace("[kubernetes-node]", "[kubernetes-node, cilium]"))
    real_node.start(host)
    host.run(KILL_CONTAINERD + SERVES)
    assert DATA in str(hostundo(host, "cleanup wipe --yes")["notes"])
    assert host.run(REMAINS).stdout == ""
    assert not succeeds(host, "ls /var/lib/kubelet || ls /var/lib/containerd || ip link show cni0")

    real_node.start(host)
    mounts = host.run(PINS + "findmnt --raw --output TARGET,SOURCE").stdout
    assert "empty-dir/memory tmpfs" in mounts
    assert f"[{DATA}/site]" in mounts
    report = hostundo(host, "reset --yes")
    assert DATA in str(report["notes"])
    assert report["differences"] == []
    rescued = {one["place"].rpartition("/")[2] for one in report["rescued"]}
    assert rescued == {"10-pods.conflist", "idle.yaml", "web.yaml"}
    assert host.run("rm -r /var/lib/hostundo-rescued" + REMAINS).stdout == ""
    assert_same(original, observe(host, paths=[DATA]))
