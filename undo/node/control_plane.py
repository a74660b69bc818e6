"""Recognises a control plane, whose keys and data no other node of the cluster may have."""

from glob import escape, glob

from hostundo.undo.model import first_few
from hostundo.undo.node.tree import Tree
from hostundo.undo.system.folders import follow_links_above, within

# Those of kubeadm, k3s and RKE2. With an external CA, only the manifests show a control plane.
_CONTROL_PLANE_FILES = (
    "/etc/kubernetes/pki/ca.key", "/etc/kubernetes/pki/front-proxy-ca.key",
    "/etc/kubernetes/pki/sa.key", "/etc/kubernetes/pki/etcd/ca.key",
    "/etc/kubernetes/manifests/etcd.yaml", "/etc/kubernetes/manifests/kube-apiserver.yaml",
    "/var/lib/rancher/*/server/tls/*-ca.key", "/var/lib/rancher/*/server/db",
)  # fmt: skip
_ETCD = ("member/snap", "member/wal", "etcd/member/snap", "etcd/member/wal")  # under any claim


def review(tree: Tree) -> None:
    patterns = (*_CONTROL_PLANE_FILES, *(f"{escape(tree.root)}/{below}" for below in _ETCD))
    paths = {follow_links_above(path) for pattern in patterns for path in glob(pattern)}
    inside = (path for path in paths if within(path, tree.root))
    if found := sorted(filter(tree.would_remove, inside)):
        tree.claim.step.veto(
            f"this is a control plane, and the cluster may not outlive {first_few(found, 4)}",
            "control-plane",
            "back up etcd and the keys; then give --control-plane to reset or cleanup",
        )
