"""The jobs under examples/, as their READMEs give them.

installer-ci is run with the tests of the pytest plugin.
"""

from pathlib import Path

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.support.node import hostundo, succeeds

EXAMPLES = Path(__file__).parents[1] / "examples"
AS_ADMIN = ("--user", "admin", "--sudo")

RELAY = "systemctl is-active relay; systemctl is-enabled relay; grep upstream.internal /etc/hosts"
TUNED = "[ $(sysctl -n net.core.somaxconn) = 8192 ]"

# The virtual machine has the kubelet's program, but not the unit that its package brings.
KUBELET_UNIT = "/usr/lib/systemd/system/kubelet.service"
PACKAGED_UNIT = """
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS
Restart=always
[Install]
WantedBy=multi-user.target
"""
# With no control plane to join, these phases check the host and start the kubelet as a join does.
KUBEADM = """
cat > /tmp/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: %s}
nodeRegistration:
  imagePullPolicy: Never
  ignorePreflightErrors: [NumCPU, Mem]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version --output short)
END
for phase in preflight kubelet-start; do kubeadm init phase $phase --config /tmp/kubeadm.yaml; done
rm /tmp/kubeadm.yaml
"""


def pyinfra(sandbox, host, deploy):
    command = ["pyinfra", host.name, deploy, "--yes", *AS_ADMIN]
    done = sandbox.run(command, cwd=EXAMPLES / "pyinfra-deploy", timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_stock_deploy_does_the_job(sandbox, bare):
    pyinfra(sandbox, bare, "before.py")
    assert succeeds(bare, f"{RELAY}; {TUNED}")


def test_the_ported_deploy_does_the_same_and_is_undone(sandbox, cli, bare):
    before = observe(bare)
    pyinfra(sandbox, bare, "deploy.py")
    assert succeeds(bare, f"{RELAY}; {TUNED}")

    cli(bare, "reset", "--name", "relay", "--yes", *AS_ADMIN)
    assert succeeds(bare, TUNED)
    assert not succeeds(bare, "systemctl is-active relay || grep upstream.internal /etc/hosts")

    pyinfra(sandbox, bare, "hostundo.deploy.reset")
    assert_same(before, observe(bare))


@pytest.mark.sweep  # tests/node/test_cluster.py takes the same example through a real join
def test_a_kubeadm_worker_is_prepared_and_given_back(node_vm):
    node_vm.write(KUBELET_UNIT, PACKAGED_UNIT)
    node_vm.run("systemctl daemon-reload")
    try:
        before = observe(node_vm)
        Direct(node_vm).apply((EXAMPLES / "kubeadm-worker/worker.yaml").read_text())
        node_vm.run(KUBEADM % node_vm.address, timeout=600)
        assert succeeds(node_vm, "pgrep -x kubelet; test -s /var/lib/kubelet/config.yaml")

        assert hostundo(node_vm, "reset --yes")["differences"] == []
        assert not succeeds(node_vm, "pgrep '^(kubelet|containerd)'")
        assert_same(before, observe(node_vm))
    finally:
        node_vm.run(f"rm {KUBELET_UNIT}; systemctl daemon-reload")
