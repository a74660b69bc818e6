"""A real Kubernetes control plane on a container host, and virtual machines that join it."""

import json
import re
import shlex
import subprocess
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from hostundo.inventories.sandbox.conda import conda_program
from hostundo.inventories.sandbox.host import Host
from hostundo.inventories.sandbox.sandbox import Sandbox
from hostundo.inventories.sandbox.virtual_machine import VirtualMachine
from hostundo.inventories.sandbox.worker_files import IMAGE, IMAGE_ARCHIVE
from hostundo.undo.model import HostundoError

ProxyMode = Literal["iptables", "ipvs", "nftables"]

PROGRAMS = (
    *("etcd", "kubeadm", "kubectl"),
    *("kube-apiserver", "kube-controller-manager", "kube-scheduler"),
)
START = Path(__file__).with_name("control_plane.sh")
PODS = "10.244"
TIMEOUT = 600  # Emulation on a busy machine is many times slower than on an idle one.

# There is no registry, so the one image also stands for the one that containerd gives sandboxes.
IMPORT_IMAGE = f"""
set -uo pipefail
sandbox_image=$(containerd config dump | sed -n 's/^ *sandbox_image = "\\(.*\\)"/\\1/p')
ctr --namespace k8s.io images import {IMAGE_ARCHIVE}
[ "$sandbox_image" = {IMAGE} ] ||
    ctr --namespace k8s.io images tag --force {IMAGE} "$sandbox_image"
"""


class Credentials(NamedTuple):
    """What a node needs to join: the server's URL, its CA in PEM, and a bootstrap token."""

    api_server: str
    ca: str
    ca_sha256: str  # as kubeadm prints it, with "sha256:"
    token: str


class Cluster:
    """Starts a control plane in a sandbox. It ends with the sandbox, or at `discard`."""

    image = IMAGE

    def __init__(self, sandbox: Sandbox, name: str | None = None) -> None:
        self._sandbox = sandbox
        self._workers: list[Host] = []
        self._subnets: dict[str, str] = {}
        programs = [conda_program(program) for program in PROGRAMS]
        self.control_plane = sandbox.container(name, extra_programs=programs)
        try:
            settings = f"ADDRESS={self.control_plane.address} POD_NETWORK={PODS}.0.0/16\n"
            self.control_plane.run(settings + START.read_text(), timeout=TIMEOUT)
            self._patch("daemonset/kube-proxy", _proxy_from_the_host())
        except BaseException:
            self.discard()
            raise

    def worker(self, name: str | None = None, lived_in: bool = False) -> VirtualMachine:
        """A virtual machine with containerd, kubelet and kubeadm installed, and not prepared."""
        machine = self._sandbox.vm(name, flavour="worker", lived_in=lived_in)
        self._workers.append(machine)
        return machine

    def kubectl(
        self, *arguments: str, stdin: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run kubectl on the control plane, as the cluster's administrator."""
        script = f"HOME=/root kubectl {shlex.join(arguments)}"
        return self.control_plane.run(script, stdin, check, timeout=TIMEOUT + 60)

    def credentials(self) -> Credentials:
        """Each call makes a new token."""
        create = "HOME=/root kubeadm token create --print-join-command"
        _, _, server, _, token, _, digest = self.control_plane.run(create).stdout.split()
        ca = self.control_plane.read("/etc/kubernetes/pki/ca.crt")
        return Credentials(f"https://{server}", ca, digest, token)

    def join(self, host: Host) -> None:
        """Join a prepared worker with kubeadm, and return when its Node is Ready."""
        self.import_image(host)
        self.add_pod_network(host)
        server, _, digest, token = self.credentials()
        command = f"kubeadm join {server.removeprefix('https://')} --token {token}"
        host.run(f"{command} --discovery-token-ca-cert-hash {digest}", timeout=TIMEOUT)
        self.wait_for(f"node/{host.name}")

    def import_image(self, host: Host) -> None:
        """Give a worker's running containerd what a registry would."""
        host.run(IMPORT_IMAGE, timeout=TIMEOUT)

    def add_pod_network(self, host: Host) -> None:
        """Give a worker what a network's DaemonSet would: a CNI configuration, and a subnet."""
        subnet = self._subnets.setdefault(host.name, f"{PODS}.{len(self._subnets)}.0/24")
        host.write("/etc/cni/net.d/10-pods.conflist", json.dumps(_pod_network(subnet)))
        # Every host's default route leads to the controller, so no worker needs a route of its own.
        route = f"""
            set -e
            cd /proc/sys/net/ipv4/conf
            echo 0 | tee all/send_redirects bridge0/send_redirects
            echo 1 > bridge0/forwarding
            ip route replace {subnet} via {host.address}
        """
        self._sandbox.run(["sh", "-c", route], check=True)

    def wait_for(self, resource: str, condition: str = "Ready", namespace: str = "default") -> None:
        """Wait until a resource such as `pod/web` exists, and has the condition."""
        wait = ["wait", resource, f"--namespace={namespace}", f"--timeout={TIMEOUT}s"]
        for state in ("create", f"condition={condition}"):
            if (done := self.kubectl(*wait, f"--for={state}", check=False)).returncode:
                seen = self.kubectl("describe", resource, f"--namespace={namespace}", check=False)
                message = f"{resource} did not become {condition}: {done.stderr}{seen.stdout}"
                raise HostundoError(message, code="timeout")

    def set_proxy_mode(self, mode: ProxyMode) -> None:
        """Choose kube-proxy's mode. Where it runs already, it restarts in its own time."""
        if mode not in (modes := get_args(ProxyMode)):
            message = f"kube-proxy has no {mode!r} mode"
            raise HostundoError(message, fix=f"Use one of {', '.join(modes)}.")
        get = ["get", "configmap/kube-proxy", "--namespace=kube-system", "--output=json"]
        config = json.loads(self.kubectl(*get).stdout)["data"]["config.conf"]
        config = re.sub(r"(?m)^mode:.*", f"mode: {mode}", config)
        self._patch("configmap/kube-proxy", {"data": {"config.conf": config}})
        self.kubectl("rollout", "restart", "daemonset/kube-proxy", "--namespace=kube-system")

    def forget(self, host: Host) -> None:
        """Delete a Node and its pods without asking the host, so that it can join again."""
        self.kubectl("delete", f"node/{host.name}", "--ignore-not-found")
        on_it = ["--all-namespaces", f"--field-selector=spec.nodeName={host.name}"]
        self.kubectl("delete", "pods", *on_it, "--force", "--grace-period=0")

    def discard(self) -> None:
        """End the control plane, and the hosts that `worker` made."""
        for host in (*self._workers, self.control_plane):
            host.discard()

    def _patch(self, resource: str, patch: dict[str, Any]) -> None:
        self.kubectl("patch", resource, "--namespace=kube-system", f"--patch={json.dumps(patch)}")


def _proxy_from_the_host() -> dict[str, Any]:
    """A patch that has kubeadm's DaemonSet run the worker's own kube-proxy, iptables and nft."""
    folders = {"usr": "/usr", "alternatives": "/etc/alternatives"}
    container = {
        "name": "kube-proxy",
        "image": IMAGE,
        "imagePullPolicy": "Never",
        "command": [
            "/usr/bin/kube-proxy",
            "--config=/var/lib/kube-proxy/config.conf",
            "--hostname-override=$(NODE_NAME)",
        ],
        "volumeMounts": [
            {"name": name, "mountPath": path, "readOnly": True} for name, path in folders.items()
        ],
    }
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path in folders.items()]
    return {"spec": {"template": {"spec": {"containers": [container], "volumes": volumes}}}}


def _pod_network(subnet: str) -> dict[str, Any]:
    addresses = {"type": "host-local", "subnet": subnet, "routes": [{"dst": "0.0.0.0/0"}]}
    switches = dict.fromkeys(("isGateway", "ipMasq", "hairpinMode"), True)
    bridge = {"type": "bridge", "bridge": "cni0", "ipam": addresses, **switches}
    ports = {"type": "portmap", "capabilities": {"portMappings": True}}
    return {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge, ports]}
