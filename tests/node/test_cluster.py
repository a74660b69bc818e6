"""A worker of a real cluster is given back while its pods run, and can join again."""

import re
import secrets
from pathlib import Path

import pytest

from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.undo.model.errors import HostundoError
from tests.support import workload
from tests.support.node import succeeds
from tests.support.workload import CLUSTER_IP, VOLUME

EXAMPLE = Path(__file__).parents[2] / "examples/kubeadm-worker/worker.yaml"
IN_USE = {
    "iptables": f"iptables -t nat -S KUBE-SERVICES | grep -F {CLUSTER_IP}",
    "ipvs": f"ipvsadm --save --numeric | grep -F :{workload.NODE_PORT}",
    "nftables": f"nft list table ip kube-proxy | grep -F {CLUSTER_IP}",
}
DATABASE = "/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db"
EXPECTED = "|".join(
    [
        r"^\w+: \+ /var/lib/hostundo-rescued",
        # The host's own containerd runs again, and writes to this at each start.
        rf"^\w+: . {DATABASE}\t",
        # A lock that stays after any program has used iptables-legacy, or might.
        r"^files: \+ /run/xtables\.lock\tfile .* size=0 ",
        # The kubelet's unit asks for this. It marks a stage of the boot, and runs nothing.
        r"^units: \+ network-online\.target",
    ]
)
# Beyond what `observe` lists: processes, cgroups and logs.
REMAINS = """
pgrep --list-full '^(kube|containerd-shim|httpd)' || [ $? = 1 ]
find /sys/fs/cgroup -ignore_readdir_race -name '*kubepods*'
for path in /var/log/{pods,containers} /usr/libexec/kubernetes; do
    [ ! -e $path ] || echo $path
done
"""
# A line of each of the node's two private keys, and the end of a pod's token.
KEYS = """
cd /var/lib/kubelet
for file in pki/kubelet-client-current.pem pki/kubelet.key; do
    grep -A 1 'BEGIN .*PRIVATE KEY' $file | tail -n 1
done
cat pods/*/volumes/*projected/*/token <(echo) | tail -c 41
"""
# What to look for comes on standard input, so that the search itself puts it in no file.
SEARCH = """
words=$(cat)
find / /run /dev/shm -xdev -type f -size +0 %s -print0 |
    LC_ALL=C xargs -0 grep --files-with-matches --no-messages --fixed-strings -e "$words" ||
    [ $? = 123 ]  # some grep found nothing
if journalctl --merge --all | grep --fixed-strings -e "$words" > /dev/null; then echo journal; fi
"""


class Worker:
    def __init__(self, cluster, name, lived_in):
        self.cluster = cluster
        self.host = cluster.worker(name, lived_in)
        if lived_in:  # The example serves for both layouts. This one has only Debian's plugins.
            self.host.run("rm -r /opt/cni")
        self.host.write(f"{VOLUME}/older", "older\n")
        self.pages = ["older"]
        self.secrets = []
        self.original = observe(self.host)

    def serve_and_give_back(self, cli, mode):
        cluster, host, secret = self.cluster, self.host, secrets.token_hex(16)
        cluster.set_proxy_mode(mode)
        cli(host, "apply", EXAMPLE, "--yes")
        try:
            cluster.join(host)
            workload.deploy(cluster, host, secret, page=mode)
            self.pages.append(mode)
            keys = host.run(KEYS).stdout.split()
            assert [len(key) >= 40 for key in keys] == [True] * 3
            self.secrets += [secret, *keys]
            host.run(IN_USE[mode])
            # From another host, which reaches the pod as a pod of another worker would.
            pod = cluster.kubectl("get", "pod/web", "--output=jsonpath={.status.podIP}").stdout
            fetched = cluster.control_plane.run(f"curl --max-time 60 http://{pod}/older")
            assert fetched.stdout == "older\n"
            assert CLUSTER_IP in host.run("conntrack --dump").stdout
            assert {DATABASE, "/var/lib/kubelet/pki/kubelet.key"} <= set(self.files_with_secrets())

            cli(host, "reset", "--strict", "--yes", timeout=600)
        finally:
            cluster.forget(host)
            workload.remove(cluster)

        assert_same(self.original, observe(host), ignore=EXPECTED)
        assert host.run(REMAINS).stdout == ""
        assert host.run(f"cat {VOLUME}/*").stdout.split() == sorted(self.pages)
        assert self.files_with_secrets() == []

    def files_with_secrets(self, which="-cnewer /etc/hostname"):
        """By default, among the files that have changed since the host got its name."""
        search = self.host.run(SEARCH % which, stdin="\n".join(self.secrets), timeout=900)
        return search.stdout.splitlines()


@pytest.fixture(scope="module")
def lived_in_worker(cluster):
    worker = Worker(cluster, "lived-in-worker", lived_in=True)
    assert succeeds(worker.host, f"systemctl is-active containerd; test -s {DATABASE}")
    return worker


def test_a_worker_that_had_no_firewall_or_runtime_is_given_back(cluster, cli):
    """Here the node loads nf_conntrack and the like itself, and IPVS holds on to them."""
    worker = Worker(cluster, "new-worker", lived_in=False)
    try:
        worker.serve_and_give_back(cli, "ipvs")
        assert not succeeds(worker.host, "pgrep containerd || ls /var/lib/containerd")
    finally:
        worker.host.discard()


# The test above has IPVS too.
@pytest.mark.parametrize(
    "mode", ["iptables", pytest.param("ipvs", marks=pytest.mark.sweep), "nftables"]
)
def test_a_lived_in_worker_is_given_back_with_no_drain(lived_in_worker, cli, mode):
    """One host serves for every mode, so each join but the first follows a reset."""
    lived_in_worker.serve_and_give_back(cli, mode)
    assert "k8s.io" not in lived_in_worker.host.run("ctr namespaces list").stdout


def test_no_file_on_the_disk_has_a_secret(lived_in_worker, cli):
    if not lived_in_worker.secrets:  # this test was run alone
        lived_in_worker.serve_and_give_back(cli, "iptables")
    assert lived_in_worker.files_with_secrets(which="") == []


def test_credentials_let_a_node_in_without_kubeadm(cluster):
    server, ca, digest, token = cluster.credentials()
    cluster.control_plane.write("/tmp/ca.crt", ca)
    login = ["--kubeconfig=/dev/null", f"--server={server}", "--certificate-authority=/tmp/ca.crt"]
    cluster.kubectl(*login, f"--token={token}", "auth", "can-i", "create", "csr")
    assert re.fullmatch(r"sha256:[0-9a-f]{64}", digest)


def test_a_mode_that_kube_proxy_lacks_is_refused(cluster):
    with pytest.raises(HostundoError, match="kube-proxy has no 'userspace' mode"):
        cluster.set_proxy_mode("userspace")
