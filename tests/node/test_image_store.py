"""Others' images in a real containerd's store."""

import pytest

from hostundo.deploy.testing.direct import Direct
from tests.support.node import SPEC, hostundo

IMAGE = r"""
mkdir -p /var/tmp/image; cd /var/tmp/image; echo "$NAMESPACE" > file; tar -cf layer.tar file
echo "{\"os\": \"linux\", \"architecture\": \"$(dpkg --print-architecture)\", \"rootfs\":
    {\"type\": \"layers\", \"diff_ids\": [\"sha256:$(sha256sum < layer.tar | cut -c -64)\"]}}" > c
tags=$(seq -f '"localhost/app:%g"' -s , "$COUNT")
echo "[{\"Config\": \"c\", \"RepoTags\": [$tags], \"Layers\": [\"layer.tar\"]}]" > manifest.json
tar -c manifest.json c layer.tar | ctr --namespace "$NAMESPACE" images import --no-unpack -
"""


@pytest.fixture
def host(sandbox):
    host = sandbox.container(extra_packages=["containerd"])
    host.run("systemctl start containerd")
    yield host
    host.discard()


def pull(host, namespace, count=1):
    host.run(f"NAMESPACE={namespace} COUNT={count}\n{IMAGE}")


def images(host, namespace):
    return host.run(f"ctr --namespace {namespace} images list --quiet").stdout.split()


def test_images_that_never_ran_block_a_wipe_and_those_from_before_come_back(host):
    pull(host, "default")
    Direct(host).apply(SPEC)
    pull(host, "k8s.io")
    pull(host, "moby", 120)  # enough for the database's tree to branch
    host.run("systemctl stop containerd")
    (blocker,) = hostundo(host, "reset --yes", status=1)["blockers"]
    assert "images of namespace moby" in blocker["message"]
    assert "and 117 more), which are Docker's" in blocker["message"]

    host.run("systemctl start containerd")
    host.run(f"ctr --namespace moby images remove {' '.join(images(host, 'moby'))}")
    assert hostundo(host, "reset --yes")["rescued"] == []
    assert (images(host, "default"), images(host, "k8s.io")) == (["localhost/app:1"], [])


def test_a_large_store_with_dockers_images_is_never_offered_for_wiping(host):
    pull(host, "moby")
    host.run("truncate -s 1G /var/lib/containerd/io.containerd.content.v1.content/large")
    engine = Direct(host)
    for choice in ("grace: 3", "existing: wipe"):
        (blocker,) = engine.apply(SPEC.replace("grace: 3", choice), "blocked")["blockers"]
        assert "Docker's" in blocker["message"] and "wipe" not in blocker["fix"]

    engine.apply(SPEC.replace("grace: 3", "existing: leave"))
    engine.apply(SPEC.replace("grace: 3", "existing: wipe"))
    assert "Docker's" in str(hostundo(host, "reset --yes", status=1)["blockers"])
    assert images(host, "moby") == ["localhost/app:1"]
