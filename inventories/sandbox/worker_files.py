"""What a worker has besides its programs: the kubelet's packaging, and one container image."""

import hashlib
import io
import json
import tarfile
from pathlib import Path

from hostundo.inventories.sandbox.lived_in import UNITS

IMAGE = "localhost/busybox:1"
IMAGE_ARCHIVE = "/usr/share/sandbox/busybox.tar"
COMMANDS = ("cat", "date", "env", "httpd", "ls", "nc", "nslookup", "sh", "sleep", "wget")

KUBELET_UNIT = """\
[Unit]
Description=kubelet
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=/usr/bin/kubelet
Restart=always
StartLimitInterval=0
RestartSec=10

[Install]
WantedBy=multi-user.target
"""

KUBEADM_DROP_IN = """\
[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
--kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS \
$KUBELET_EXTRA_ARGS
"""

# As the kubelet, kubeadm and kubernetes-cni packages lay them out.
FILES = {
    f"{UNITS}/kubelet.service": (KUBELET_UNIT, 0o644),
    f"{UNITS}/kubelet.service.d/10-kubeadm.conf": (KUBEADM_DROP_IN, 0o644),
}
LINKS = {"/opt/cni/bin": "/usr/lib/cni"}


def image_archive(busybox: Path) -> bytes:
    """An image of busybox for `ctr images import`. Its default command suits a pod's sandbox."""
    links = {f"bin/{name}": "busybox" for name in COMMANDS}
    # With these, a pod that mounts the host's /usr can run the host's programs.
    links |= {name: f"usr/{name}" for name in ("lib", "lib64", "sbin")}
    layer = _tar({"bin/busybox": busybox.read_bytes()}, links)
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {
            "Cmd": ["sh", "-c", "trap exit TERM; sleep 999999 & wait"],
            "Env": ["PATH=/bin:/usr/sbin:/usr/bin"],
        },
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    files = {"manifest.json": json.dumps(manifest), "config.json": json.dumps(config)}
    return _tar({"layer.tar": layer, **{name: text.encode() for name, text in files.items()}}, {})


def _tar(files: dict[str, bytes], links: dict[str, str]) -> bytes:
    with tarfile.open(fileobj=(output := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.mode, member.size = 0o755, len(content)
            archive.addfile(member, io.BytesIO(content))
        for name, target in links.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
    return output.getvalue()
