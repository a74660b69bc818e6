"""The `node` section refuses claims that would take the host down with the node."""

import pytest

from hostundo.deploy.spec.loading import load_spec
from hostundo.operations.base.section import expand
from hostundo.undo.model.errors import HostundoError

ABSURD = [
    *(
        f"state_paths: ['{path}']"
        for path in (
            *("/", "/etc", "/var", "/var/lib", "/var/lib/", "//var/./lib", "/home", "/home/ann"),
            *("/usr/local", "/run", "/etc/ssh/keys", "/var/lib/hostundo", "/var/lib/hostundo/x"),
            *("/var/lib/hostundo-rescued", "/var/lib/kube*", "/var/lib/a/../..", "kubelet"),
        )
    ),
    "volatile_paths: [/run/systemd]",
    "units: [ssh.service]",
    "units: [sshd.socket]",
    "units: [multi-user.target]",
    "units: [system.slice]",
    "slices: [system.slice]",
    "slices: [user-1000.slice]",
    "slices: [/]",
    "slices: [/system.slice]",
    "slices: [system-.slice]",
    "links: [{name: '*', kind: bridge}]",
    "links: [{name: 'e*', kind: veth}]",
    "links: [{name: cni0}]",
    "netns: ['*']",
    "chain_prefixes: ['']",
    "chain_prefixes: [FOR]",
    "chain_prefixes: ['KUBE-*']",
    "nftables: [inet filter]",
    "route_tables: [254]",
    "route_tables: [1-300]",
    "route_protocols: [4]",
    "bpf_pins: [/sys/fs/bpf]",
    "bpf_pins: ['/sys/fs/bpf/*']",
    "without: [kubelet.service]",
]


def claims(tmp_path, text):
    (tmp_path / "spec.yaml").write_text(text)
    changes, _ = expand(load_spec(str(tmp_path / "spec.yaml")).sections, None)
    return {change.id for change in changes if change.kind == "claim"}


@pytest.mark.parametrize("line", ABSURD)
def test_an_absurd_claim_is_refused_with_its_place(tmp_path, line):
    with pytest.raises(HostundoError, match=r"spec\.yaml:\d"):
        claims(tmp_path, f"node:\n  {line}\n")


@pytest.mark.parametrize("profile", ["flannel", "calico", "cilium", "k3s", "unbounded-net"])
def test_a_profile_adds_to_the_claim_and_never_takes_a_datastore(tmp_path, profile):
    base = claims(tmp_path, "extends: [kubernetes-claim]")
    both = claims(tmp_path, f"extends: [kubernetes-claim, {profile}]")
    assert both > base
    paths = [claim.split()[1] + "/" for claim in both if claim.startswith(("state", "volatile"))]
    k3s = ("server", "storage", "agent/images", "agent/etc/containerd/config.toml.tmpl")
    for data in ("/var/lib/etcd/", *(f"/var/lib/rancher/k3s/{name}/" for name in k3s)):
        assert not data.startswith(tuple(paths))


def test_without_takes_entries_out_of_a_profile(tmp_path):
    base = claims(tmp_path, "extends: [kubernetes-claim]")
    less = "extends: [kubernetes-claim]\nnode: {without: [containerd.service, cni0]}"
    assert base - claims(tmp_path, less) == {"unit containerd.service", "link cni0 bridge"}
