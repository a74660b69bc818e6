"""Programs of a node and a control plane that Debian does not package, from conda-forge."""

import shutil
from pathlib import Path

from hostundo.inventories.sandbox.machine import build_step, cached
from hostundo.undo.model import HostundoError

KUBERNETES = "1.34"
PROGRAMS = {
    "coredns": "coredns",
    "etcd": "etcd",
    "kubectl": f"kubernetes-client={KUBERNETES}",
    **dict.fromkeys(("kubeadm", "kubelet", "kube-proxy"), f"kubernetes-node={KUBERNETES}"),
    **dict.fromkeys(
        ("kube-apiserver", "kube-controller-manager", "kube-scheduler"),
        f"kubernetes-server={KUBERNETES}",
    ),
}


def conda_program(name: str) -> Path:
    """A self-contained program, such as coredns or kubelet, ready to be copied to a host."""
    if name not in PROGRAMS:
        raise HostundoError(f"{name!r} is not one of {', '.join(PROGRAMS)}")
    package = PROGRAMS[name]

    def build(folder: Path) -> None:
        if not (micromamba := shutil.which("micromamba")):
            raise HostundoError(
                f"{name} comes from conda-forge, but micromamba is not installed",
                code="missing-program",
                fix="Install micromamba and put it on root's PATH.",
            )
        create = [micromamba, "create", "--yes", "--no-deps", "--prefix", str(folder / "prefix")]
        channel = ["--override-channels", "--channel", "conda-forge"]
        build_step(f"Fetching {package}", [*create, *channel, package])

    return cached(package.partition("=")[0], package, build) / "prefix/bin" / name
