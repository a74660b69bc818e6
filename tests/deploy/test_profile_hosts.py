"""The two main profiles on real hosts. Docker's and NVIDIA's repositories are stand-ins."""

import hashlib
import re

import pytest
from pyinfra.api import Inventory

from hostundo.deploy.spec.built_in import PROFILES
from hostundo.deploy.testing.direct import Direct
from hostundo.inventories.sandbox.machine import install_missing
from hostundo.operations.sources import cache
from hostundo.undo.model.errors import HostundoError
from tests.support import nvidia

REPOSITORIES = r"""
. /etc/os-release; arch=$(dpkg --print-architecture); umask 022; cd /srv
mkdir -p build/docker-ce/usr/lib/systemd/system
printf '[Service]\nExecStart=/bin/sleep inf\n[Install]\nWantedBy=multi-user.target\n' \
    > build/docker-ce/usr/lib/systemd/system/docker.service
facts() { echo "$(sha256sum < $1 | cut -c-64) $(stat -c %s $1)"; }
add() {  # repository, index, package
    mkdir -p build/$3/DEBIAN $(dirname $1/$2)
    printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: x\n' $3 |
        tee build/$3/DEBIAN/control >> $1/$2
    dpkg-deb -Znone --build build/$3 $1/$3.deb
    printf "Filename: ./$3.deb\nSHA256: %s\nSize: %s\n\n" $(facts $1/$3.deb) >> $1/$2
}
release() { printf "Date: $(date -Ru -d yesterday)\nSHA256:\n %s $2\n" "$(facts $1/$2)"; }
docker=docker/linux/$ID; suite=dists/$VERSION_CODENAME; index=stable/binary-$arch/Packages
for name in docker-ce docker-ce-cli containerd.io; do add $docker $suite/$index $name; done
release $docker/$suite $index > $docker/$suite/Release
toolkit=nvidia/libnvidia-container/stable/deb/$arch
add $toolkit Packages nvidia-container-toolkit
release $toolkit Packages > $toolkit/Release
"""


class WithData(Direct):
    def __init__(self, host, data):
        super().__init__(host)
        self.data = data

    @property
    def variables(self):
        return {"host": Inventory(([self.host.name], self.data)).get_host(self.host.name)}


@pytest.fixture
def gpg(sandbox, tmp_path):
    install_missing({"gpg": "gpg", "gpg-agent": "gpg-agent"})
    tmp_path.chmod(0o700)

    def gpg(*words, **options):
        command = ["gpg", "--homedir", tmp_path, "--batch", "--passphrase=", *words]
        return sandbox.run(command, check=True, **options).stdout

    gpg("--quick-generate-key", "test repository", "ed25519", "sign", "never")
    yield gpg
    sandbox.run(["gpgconf", "--homedir", tmp_path, "--kill", "gpg-agent"])


def test_gpu_container_host_trusts_only_its_fingerprints(bare, gpg, tmp_path, monkeypatch):
    bare.write("/srv/build/nvidia-container-toolkit/usr/bin/nvidia-ctk", nvidia.PROGRAM, 0o755)
    bare.run(REPOSITORIES + nvidia.DRIVER)
    for release in bare.run("find /srv -name Release").stdout.split():
        signed = gpg("--clearsign", input=bare.read(release))
        bare.write(release.replace("Release", "InRelease"), signed)
    key = gpg("--armor", "--export").encode()
    checksum = hashlib.sha256(key).hexdigest()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (cache.folder() / checksum).write_bytes(key)  # so nothing is downloaded

    profile = (PROFILES / "gpu-container-host.yaml").read_text()
    profile = re.sub(r"(\]\s+)https://\w+\.(docker)\.com", r"\1file:/srv/\2", profile)
    profile = re.sub(r"(\]\s+)https://(nvidia)\.github\.io", r"\1file:/srv/\2", profile)
    profile = re.sub(r"https://[\w.]+", "https://example.invalid", profile)
    with pytest.raises(HostundoError, match="data has no docker_key_sha256"):
        WithData(bare, {}).plan(profile)

    engine = WithData(bare, {"docker_key_sha256": checksum, "nvidia_key_sha256": checksum})
    assert "not signed" in engine.apply(profile, "rolled-back")["error"]["message"]
    bare.run("test ! -e /usr/bin/nvidia-ctk")

    ours = re.search(r"fpr:+(\w+)", gpg("--with-colons", "--list-keys"))[1]
    profile = re.sub(r"\b[0-9A-F]{40}\b", ours, profile)
    engine.apply(profile)
    bare.run("systemctl is-active docker && grep nvidia-container-runtime /etc/docker/daemon.json")
    bare.run("grep nvidia.com/gpu /run/cdi/nvidia.yaml")
    engine.apply(profile, "unchanged")

    assert "docker-ce" in engine.ask("reset")["packages"]
    bare.run("""
        ! systemctl is-active docker && ! systemctl is-enabled docker &&
        ! find /etc/docker /run/cdi /etc/apt/{keyrings,sources.list.d} -type f | grep .
    """)


def test_kubernetes_node_with_localdns_on_a_real_kernel(node_vm):
    """One apply serves both, since a virtual machine is slow."""
    state = """
        sysctl -n net.ipv4.ip_forward kernel.panic kernel.keys.root_maxkeys
        systemctl show -P LoadState docker.service containerd.service
        apt-config dump | grep -c 'Package-Blacklist::' || true
        ip -details link show | grep -cw dummy || true
    """
    before, engine = node_vm.run(state).stdout.split(), Direct(node_vm)
    engine.apply("""
        extends: [kubernetes-node]
        localdns: {cluster_dns: 192.0.2.54, upstreams: [192.0.2.53]}
    """)
    try:
        prepared = node_vm.run(f"grep -q ^br_netfilter /proc/modules{state}").stdout
        assert prepared.split() == ["1", "10", "1000000", "masked", "loaded", "7", "1"]
        for listener in ("169.254.10.10", "169.254.10.11"):
            assert "NOERROR" in node_vm.run(f"kdig @{listener} health-check.localdns.local").stdout
    finally:
        engine.ask("reset")
    assert node_vm.run(state).stdout.split() == before
