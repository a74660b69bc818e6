"""A stand-in node for containers: real units, cgroups, mounts, namespaces, links and chains."""

import json

SPEC = """
name: node
extends: [kubernetes-claim]
node: {grace: 3}
"""

# The units come with the host, as from a package.
UNITS = r"""
mkdir -p /usr/lib/systemd/system
cat > /usr/lib/systemd/system/kubelet.service <<'END'
[Service]
ExecStart=/bin/sleep infinity
Restart=always
[Install]
WantedBy=multi-user.target
END
cat > /usr/lib/systemd/system/containerd.service <<'END'
[Service]
ExecStart=/bin/sh -c 'setsid -f sleep 1001; exec sleep infinity'
KillMode=process
Delegate=yes
[Install]
WantedBy=multi-user.target
END
systemctl daemon-reload
systemd-run --quiet --wait true  # systemd makes its folder for transient units on first use
mkdir -p /srv/data/deep; echo precious > /srv/data/deep/file
"""

POD = "/var/lib/kubelet/pods/a"
LAYERS = "/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots"

START = rf"""
systemctl enable --now --quiet containerd kubelet
mkdir -p {POD}/{{memory,bound}} {LAYERS}/1 /run/containerd/a/rootfs /etc/cni/net.d
echo layer > {LAYERS}/1/file
mount -t tmpfs tmpfs {POD}/memory
mount -t tmpfs tmpfs /run/containerd/a/rootfs
mount --bind /srv/data {POD}/bound
ip netns add cni-a
ip link add cni0 type bridge
ip link add vetha master cni0 type veth peer name eth0 netns cni-a
ip address add 10.88.0.1/24 dev cni0; ip link set cni0 up
systemd-run --quiet --slice=kubepods-poda.slice --unit=pod-a --working-directory={POD}/memory \
    ip netns exec cni-a sleep 1002
for tool in iptables-nft ip6tables-nft iptables-legacy ip6tables-legacy; do
    $tool-restore --noflush <<'END'
*nat
:KUBE-SERVICES - [0:0]
:CNI-abc - [0:0]
-A OUTPUT -m comment --comment "kubernetes service portals" -j KUBE-SERVICES
-A KUBE-SERVICES -g CNI-abc
COMMIT
*filter
:KUBE-FIREWALL - [0:0]
-I INPUT -j KUBE-FIREWALL
COMMIT
END
done
sysctl -q net.ipv4.ip_forward=1 net.ipv4.conf.eth0.rp_filter=2 net.ipv4.conf.all.route_localnet=1
"""

# The kernel cannot remove a legacy table, so the host has them from the start.
LEGACY_TABLES = """
for tool in iptables-legacy ip6tables-legacy; do $tool -S; $tool -t nat -S; done > /dev/null
"""


def hostundo(host, words, status=0):
    """Run the host's own command, check its exit status, and give its report."""
    done = host.run(f"hostundo {words} --json", check=False, timeout=900)
    assert done.returncode == status, done.stdout[-6000:] + done.stderr
    return next(iter(json.loads(done.stdout)["hosts"].values()))


def leftovers(report):
    return {f"{left['kind']} {left['id']}": left["reason"] for left in report["leftovers"]}


def succeeds(host, script):
    return host.run(script, check=False).returncode == 0
