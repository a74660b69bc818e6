"""What must survive a cleanup: the host's data, mounts and files."""

import re

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.support.node import LAYERS, POD, SPEC, START, hostundo, leftovers, succeeds

# A file server of empty folders. It takes a request to list one, and never answers it.
FILE_SERVER = r"""
import ctypes, os, struct, sys, time
device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
assert not ctypes.CDLL(None).mount(b"remote", sys.argv[1].encode(), b"fuse", 0, options)
while True:
    _, operation, unique, node = struct.unpack_from("IIQQ", os.read(device, 1 << 20))
    folder = lambda inode: struct.pack("6Q10I", inode, *[0] * 8, 0o40755, 2, *[0] * 5)
    reply = {
        26: struct.pack("4I", 7, 31, 0, 0) + bytes(48),
        1: struct.pack("4Q2I", 2, 0, 0, 0, 0, 0) + folder(2),
        3: bytes(16) + folder(node),
    }.get(operation, b"")
    if operation != 27:
        os.write(device, struct.pack("IiQ", 16 + len(reply), 0 if reply else -38, unique) + reply)
"""

# Keeps swapping a folder of the node's for a link to the host's data, and moving another out.
SWAPPER = """
import os, contextlib
pods = "/var/lib/kubelet/pods"
while True:
    for n in range(50):
        with contextlib.suppress(OSError):
            os.rename(f"{pods}/d{n}", f"{pods}/e{n}")
            os.symlink("/srv/data", f"{pods}/d{n}")
        with contextlib.suppress(OSError):
            os.rename(f"{pods}/e{n}/sub", f"/srv/moved/{n}")
"""


def serve(host, folder):
    host.write("/tmp/server.py", FILE_SERVER)
    host.run(f"""
        mkdir {folder}; [ -e /dev/fuse ] || mknod /dev/fuse c 10 229
        systemd-run --quiet --unit=server python3 /tmp/server.py {folder}
        until grep -q ^remote /proc/mounts; do sleep 0.05; done
    """)


def test_a_process_that_will_not_die_is_named_and_nothing_deeper_runs(host):
    Direct(host).apply(SPEC.replace("grace: 3", "grace: 0"))
    host.run(START)
    serve(host, "/mnt/remote")
    host.run("""
        systemd-run --quiet --slice=kubepods.slice --unit=stuck ls /mnt/remote
        pid=$(systemctl show -P MainPID stuck)
        until grep -q request_wait /proc/$pid/wchan; do sleep 0.1; done
    """)
    left = leftovers(hostundo(host, "cleanup wipe --yes", status=3))
    assert "(ls, state D) did not end" in left["unit kubepods.slice"]
    host.run(f"mountpoint {POD}/memory && systemctl stop server")
    hostundo(host, "cleanup wipe --yes")


def test_volumes_of_every_shape_are_unmounted_with_their_data_intact(host):
    host.run("""
        mkdir -p /srv/shared/disk /srv/volume; echo volume > /srv/volume/file
        mount --bind /srv/shared /srv/shared; mount --make-shared /srv/shared
        mount -t tmpfs disk /srv/shared/disk; echo disk > /srv/shared/disk/file
    """)
    original = observe(host, paths=["/srv"])
    Direct(host).apply(SPEC)
    host.run(rf"""
        mkdir /var/lib/kubelet; mount --bind /var/lib/kubelet /var/lib/kubelet
        {START}
        cd /var/lib/kubelet
        bind() {{ mkdir -p "$2"; mount --rbind "$1" "$2"; }}
        bind /srv/volume plugins/kubernetes.io/csi/pv/globalmount
        bind /srv/data $'pods/a/with space,\ttab\nand\\040 \xff'
        bind /srv/shared pods/a/recursive
        bind /srv/data pods/a/stacked; bind /srv/volume pods/a/stacked
        bind /srv/data pods/b/covered; bind /srv/volume pods/a/hidden/below
        mount -t tmpfs cover pods/a/hidden
        touch pods/a/hosts; mount --bind /srv/volume/file pods/a/hosts
        ln -s /srv/data pods/a/link; ln /srv/volume/file {LAYERS}/hard
        ln -s /srv/data /var/lib/cni
        cd pods; python3 -c 'import os
for _ in range(3000): os.mkdir("deep"); os.chdir("deep")'
    """)
    hostundo(host, "reset --yes --strict")
    assert_same(original, observe(host, paths=["/srv"]))


def test_no_unmount_spreads_to_a_mount_of_the_hosts(host):
    host.run(
        "mkdir /var/lib/kubelet; mount -t tmpfs own /var/lib/kubelet; touch /var/lib/kubelet/x"
    )
    original = observe(host, paths=["/srv"])
    Direct(host).apply(SPEC)
    host.run(f"""
        for _ in 1 2 3; do mount --bind /var/lib/kubelet /var/lib/kubelet; done
        mkdir -p {POD}; mount --bind /srv/data {POD}
        mount -t tmpfs late /srv/data; touch /srv/data/late
    """)
    assert "/srv/data" in leftovers(hostundo(host, "reset --yes", status=3))[f"mount {POD}"]
    host.run("rm /srv/data/late && umount /srv/data")
    hostundo(host, "reset --yes")
    assert_same(original, observe(host, paths=["/srv"]))


def test_an_unmount_that_hangs_ends_by_its_deadline(host):
    original = observe(host, paths=["/srv"])
    Direct(host).apply(SPEC)
    host.run(START)
    serve(host, f"{POD}/remote")
    host.run(f"""
        mount -t tmpfs inner {POD}/remote/inner
        systemctl kill --signal=STOP server
    """)
    left = leftovers(hostundo(host, "cleanup wipe --yes", status=3))
    assert "did not finish in 10 s" in left[f"mount {POD}/remote/inner"]
    host.run(f"test -e {LAYERS}/1/file")

    host.run("systemctl kill --signal=CONT server")
    hostundo(host, "reset --yes")
    host.run("systemctl stop server; systemctl reset-failed")
    assert_same(original, observe(host, paths=["/srv"]))


def test_the_remover_stays_inside_a_tree_that_changes_under_it(host):
    Direct(host).apply(SPEC)
    host.write("/tmp/swapper.py", SWAPPER)
    host.run("""
        mkdir -p /srv/moved /var/lib/kubelet/pods/d{0..49}/sub/deep; touch /srv/moved/mine
        touch /var/lib/kubelet/pods/d{0..49}/sub/deep/{0..30}
        systemd-run --quiet --unit=swapper python3 /tmp/swapper.py
    """)
    assert host.run("hostundo cleanup wipe --yes", check=False).returncode in (0, 3)
    host.run("systemctl stop swapper")
    hostundo(host, "cleanup wipe --yes")
    host.run("grep precious /srv/data/deep/file && ls /srv/moved/mine && ! ls /var/lib/kubelet")


def test_files_that_were_there_first_come_back_and_peoples_work_is_rescued(host):
    host.run("""
        mkdir -p /etc/cni/net.d /var/lib/kubelet/admin; cd /etc/cni/net.d
        echo podman > 87-podman.conflist; setfacl -m u:nobody:r 87-podman.conflist
        echo edited > 88-edited.conf; ln -s 87-podman.conflist current; mkfifo pipe
        echo notes > /var/lib/kubelet/admin/notes
        echo flags > /var/lib/kubelet/flags.env; echo old > /var/lib/kubelet/config.yaml
    """)
    original = observe(host)
    Direct(host).apply(SPEC)
    host.run(f"""{START}
        cd /etc/cni/net.d
        mv 87-podman.conflist 87-podman.conflist.cilium_bak; echo more >> 88-edited.conf
        echo mine >> /var/lib/kubelet/flags.env; echo new > /var/lib/kubelet/config.yaml
        rm current; mkdir current; touch current/x
        rm -r /var/lib/kubelet/admin; ln -s /srv/data /var/lib/kubelet/admin
        mkdir -p /tmp/deb/{{DEBIAN,etc/kubernetes/manifests}}; cd /tmp/deb
        touch etc/kubernetes/manifests/.keep
        printf 'Package: kube\\nVersion: 1\\nArchitecture: all\\n' > DEBIAN/control
        dpkg-deb --build . ../kube.deb; dpkg --install ../kube.deb
        echo later > /etc/cni/net.d/89-later.conflist; cd /etc/kubernetes
        echo 'client-key-data: x' > kubelet.conf; truncate -s 2M backup.db
        echo private > manifests/pod.yaml; chmod 600 manifests/pod.yaml
    """)
    report = hostundo(host, "reset --yes")
    rescued = {}
    for place in (one["place"] for one in report["rescued"]):
        path = re.fullmatch("/var/lib/hostundo-rescued/[^/]+(.*)", place)[1]
        show = f"readlink {place} || find {place} -size +1M -printf %s -o -type f -exec cat {{}} +"
        rescued[path] = host.run(show).stdout
    assert rescued == {
        "/etc/cni/net.d/87-podman.conflist.cilium_bak": "podman\n",
        "/etc/cni/net.d/88-edited.conf": "edited\nmore\n",
        "/etc/cni/net.d/89-later.conflist": "later\n",
        "/etc/cni/net.d/current": "",
        "/etc/kubernetes/backup.db": str(2 << 20),
        "/etc/kubernetes/manifests/pod.yaml": "private\n",
        "/var/lib/kubelet/admin": "/srv/data\n",
        "/var/lib/kubelet/flags.env": "flags\nmine\n",
    }
    assert "rescued" not in str(report["differences"])
    assert host.run("find /etc/kubernetes -type f").stdout == "/etc/kubernetes/manifests/.keep\n"
    assert_same(original, observe(host), ignore="rescued|dpkg|/etc/kubernetes|packages: . kube")
    host.run("grep precious /srv/data/deep/file")


def test_a_disk_or_link_that_was_there_first_stays_and_loses_only_the_nodes_files(host):
    host.run("""
        mkdir -p /var/lib/containerd /srv/kubelet/disk; ln -s /srv/kubelet /var/lib/kubelet
        mount -t tmpfs own /var/lib/containerd; mkdir /var/lib/containerd/lost+found
        mount -t tmpfs inner /srv/kubelet/disk; touch /srv/kubelet/disk/{0..2000}
    """)
    original = observe(host, paths=["/srv"])
    Direct(host).apply(SPEC + "files: {/var/lib/cni: {link: /srv/cni}}")
    host.run(START + "echo later > /srv/kubelet/disk/later; mkdir /srv/cni /var/lib/cni/results")
    hostundo(host, "reset --yes")
    host.run("rm /srv/kubelet/disk/later")
    assert_same(original, observe(host, paths=["/srv"]))


def test_what_lies_behind_a_changed_mount_is_not_deleted(host):
    host.run("""
        mkdir /var/lib/{kubelet,containerd}; echo hidden > /var/lib/kubelet/hidden
        mount -t tmpfs own /var/lib/kubelet
    """)
    Direct(host).apply(SPEC)
    host.run("""
        umount /var/lib/kubelet
        echo '/srv/data /var/lib/containerd none bind' >> /etc/fstab; mount /var/lib/containerd
        mkdir -p /var/lib/cni/a-b; mount -t tmpfs declared /var/lib/cni/a-b
        echo '[Mount]' > '/usr/lib/systemd/system/var-lib-cni-a\\x2db.mount'
    """)
    left = leftovers(hostundo(host, "cleanup wipe --yes", status=3))
    assert left.keys() == {"claim state /var/lib/kubelet", "claim state /var/lib/containerd"}
    host.run("ls /var/lib/kubelet/hidden /var/lib/containerd/deep/file")
    host.run("mountpoint /var/lib/cni/a-b")


def test_a_link_to_the_hosts_folders_a_dependent_unit_and_too_much_content_are_blockers(host):
    engine = Direct(host)
    host.run("""
        mkdir /var/lib/{containerd,cni}; truncate -s 50G /var/lib/containerd/layers.img
        touch /var/lib/cni/small; ln -s /etc /var/lib/kubelet
        systemctl start kubelet
        systemd-run --quiet --unit=needy -p Requisite=kubelet.service sleep 1d
    """)
    blockers = engine.blockers(SPEC)
    assert "leads to /etc" in blockers["reserved-path"]["message"]
    assert "needy.service uses it" in blockers["shared-runtime"]["message"]
    host.run("rm /var/lib/kubelet; systemctl stop kubelet")
    blocker = blockers["existing-content"]
    assert (blocker["id"], "50 GiB" in blocker["message"]) == ("state /var/lib/containerd", True)

    engine.apply(SPEC.replace("grace: 3", "existing: leave"))
    host.run(START)
    hostundo(host, "cleanup wipe --yes")
    host.run(f"ls /var/lib/containerd/layers.img {LAYERS}/1/file && ! ls /var/lib/kubelet")

    engine.apply(SPEC.replace("grace: 3", "existing: wipe"))
    hostundo(host, "reset --yes")
    assert host.run("ls -A /var/lib/containerd").stdout == "layers.img\n"
    host.run("ls /var/lib/cni/small")


def test_a_runtime_that_docker_uses_is_not_claimed_or_stopped(lived_in):
    engine, original = Direct(lived_in), observe(lived_in)
    assert "docker.service uses it" in engine.blockers(SPEC)["shared-runtime"]["message"]

    masked = "units: {docker.socket: {masked: true}, docker.service: {masked: true}}"
    engine.apply(SPEC + masked)
    hostundo(lived_in, "reset --yes")
    assert_same(original, observe(lived_in))

    lived_in.run("systemctl disable --now docker.socket docker containerd")
    engine.apply(SPEC)
    lived_in.run("systemctl enable docker; mkdir -p /var/lib/containerd/moby")
    assert hostundo(lived_in, "cleanup wipe --yes", status=1)["outcome"] == "blocked"
    lived_in.run("systemctl disable docker; systemctl start docker")
    assert "claim unit containerd.service" in leftovers(hostundo(lived_in, "reset --yes", status=3))
    assert succeeds(lived_in, "systemctl is-active containerd; ls /var/lib/containerd/moby")

    tasks = "/var/lib/containerd/io.containerd.runtime.v2.task"
    lived_in.run(f"systemctl stop docker.socket docker; mkdir -p {tasks}/{{moby,k8s.io}}")
    (blocker,) = hostundo(lived_in, "cleanup wipe --yes", status=1)["blockers"]
    assert "containers of namespace moby" in blocker["message"]
