"""Virtual machines that were booted once and saved, so that each new one only has to resume."""

import shutil
import socket
import subprocess
from contextlib import closing
from pathlib import Path

from hostundo.inventories.sandbox import lived_in as lived_in_host
from hostundo.inventories.sandbox import qemu, worker_files
from hostundo.inventories.sandbox.conda import conda_program
from hostundo.inventories.sandbox.host import lay_files, lay_links, make_parents
from hostundo.inventories.sandbox.images import root_image
from hostundo.inventories.sandbox.machine import build_step, cached, progress
from hostundo.undo.model import HostundoError

PLAIN = ("udev", "e2fsprogs", "tiny-initramfs", "linux-image-cloud-amd64", "fdisk")
NODE = (
    *("containerd", "runc", "containernetworking-plugins", "podman"),
    *("busybox-static", "knot-dnsutils", "bpftool", "ipvsadm", "conntrack"),
)
FLAVOURS = {"plain": PLAIN, "node": PLAIN + NODE, "worker": PLAIN + NODE}
NODE_PROGRAMS = ("coredns", "kubeadm", "kubelet", "kube-proxy")
NETWORK_SETTINGS = "/etc/sandbox-network"
SPARE_DISK_SIZE = "1G"
UNITS = lived_in_host.UNITS

SHELL_UNIT = """\
[Unit]
Description=Root shell on a serial port, for the sandbox
DefaultDependencies=no
IgnoreOnIsolate=yes

[Service]
ExecStart=/usr/bin/python3 -I -S /usr/lib/sandbox/guest_shell.py
KillMode=process
OOMPolicy=continue
"""

NETWORK_UNIT = f"""\
[Unit]
Description=Address on the sandbox's network
Wants=network.target
After=network-pre.target
Before=network.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/ip -batch {NETWORK_SETTINGS}
"""

# A machine shared between tests lives long enough for timers to fire. The rest slows each boot.
MASKED = (
    *("apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "e2scrub_all.timer"),
    *("fstrim.timer", "systemd-tmpfiles-clean.timer", "e2scrub_reap.service"),
    *("serial-getty@ttyS0.service", "systemd-pstore.service", "systemd-binfmt.service"),
    *("proc-sys-fs-binfmt_misc.automount", "sys-kernel-debug.mount", "sys-kernel-tracing.mount"),
    *("dev-hugepages.mount", "sys-kernel-config.mount", "modprobe@drm.service"),
    *("modprobe@efi_pstore.service", "modprobe@dm_mod.service"),
)

MAKE_DISK = r"""
set -e
cd "$1"
mkdir upper work merged
mount -t overlay -o "lowerdir=$2,upperdir=upper,workdir=work" overlay merged
for unit in containerd podman cni-; do rm -f merged/etc/systemd/system/*.wants/$unit*; done
rm -f merged/etc/rc?.d/S*ipvsadm
cp -aT additions merged
chmod 0755 merged
chroot merged mktirfs -o /initrd -m no -M no "$(ls merged/lib/modules)" \
    --include-modules=virtio_pci,virtio_blk,virtio_net,virtio_console,virtio_rng
mv merged/initrd initrd.img
cp merged/boot/vmlinuz-* vmlinuz
# Only so that sshd starts. Each machine gets a key of its own, which sshd reads at each login.
ssh-keygen -q -t ed25519 -N '' -f merged/etc/ssh/ssh_host_ed25519_key
rm merged/etc/ssh/ssh_host_ed25519_key.pub
if grep -q swapfile merged/etc/fstab; then
    # Not zeros: mke2fs would turn those into holes, which swap cannot have.
    yes | head -c 32M > merged/swapfile
    chmod 0600 merged/swapfile
    mkswap merged/swapfile
fi
mke2fs -q -t ext4 -d merged disk.raw 4G
umount merged
rm -rf upper additions work merged
"""
# Reading what most tests need leaves it in the saved page cache.
FIRST_BOOT = "systemctl is-system-running --wait; python3 -c 'import json, subprocess'; sync"


def saved_machine(flavour: str, *, lived_in: bool) -> Path:
    """A folder with a kernel, root.qcow2 and the memory of a machine that has just booted."""
    if flavour not in FLAVOURS:
        message = f"there is no {flavour!r} flavour of virtual machine"
        raise HostundoError(message, fix=f"Use one of {', '.join(FLAVOURS)}.")
    qemu.install_qemu()
    node_programs = [conda_program(name) for name in NODE_PROGRAMS if flavour != "plain"]
    image = root_image("bookworm", FLAVOURS[flavour])
    archive = worker_files.image_archive(image / "bin/busybox") if flavour == "worker" else b""
    files, links = _additions(flavour, lived_in=lived_in)

    def build(folder: Path) -> None:
        lay_files(folder / "additions", files)
        lay_links(folder / "additions", links)
        for program in node_programs:
            shutil.copy(program, make_parents(folder / "additions", f"/usr/bin/{program.name}"))
        if archive:
            make_parents(folder / "additions", worker_files.IMAGE_ARCHIVE).write_bytes(archive)
        make_disk = ["unshare", "--mount", "sh", "-c", MAKE_DISK, "sh", str(folder), str(image)]
        build_step(f"Making a {flavour} virtual machine's disk", make_disk)
        qemu.create_disk(folder / "root.qcow2", "-b", "disk.raw", "-F", "raw")
        qemu.create_disk(folder / "spare.qcow2", SPARE_DISK_SIZE)
        with progress("Booting it and saving its memory"):
            _boot_and_save(folder)

    processor = qemu.processor_identity(image)
    recipe = (image, files, links, node_programs, archive, MAKE_DISK, FIRST_BOOT, processor)
    return cached(f"vm-{flavour}", recipe, build)


def _additions(
    flavour: str, *, lived_in: bool
) -> tuple[dict[str, tuple[str, int]], dict[str, str]]:
    shell = Path(__file__).with_name("guest_shell.py").read_text()
    files = {
        "/usr/lib/sandbox/guest_shell.py": (shell, 0o644),
        f"{UNITS}/sandbox-shell.service": (SHELL_UNIT, 0o644),
        f"{UNITS}/sandbox-network.service": (NETWORK_UNIT, 0o644),
        NETWORK_SETTINGS: ("", 0o644),
        "/etc/machine-id": (f"{'1' * 32}\n", 0o444),
    }
    links = {f"/etc/systemd/system/{unit}": "/dev/null" for unit in MASKED}
    for unit in ("sandbox-shell.service", "sandbox-network.service"):
        links[f"{UNITS}/multi-user.target.wants/{unit}"] = f"../{unit}"
    if flavour == "worker":
        files |= worker_files.FILES
        links |= worker_files.LINKS
    if lived_in:
        files |= lived_in_host.files(swap_options="sw")
        links |= lived_in_host.LINKS
        if flavour != "plain":
            del files[f"{UNITS}/containerd.service"]  # the real one needs no stand-in
    return files, links


def _boot_and_save(folder: Path) -> None:
    monitor, far_end = socket.socketpair()
    with closing(qemu.GuestShell()) as shell, monitor, open(folder / "console", "wb") as console:
        command = qemu.qemu_command(folder, folder, "port0", shell)
        command += ["-chardev", f"socket,id=monitor,fd={far_end.fileno()}"]
        command += ["-mon", "monitor,mode=control"]
        with far_end, shell.far_end:
            process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", "unshare", "--net", *command],
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                pass_fds=[far_end.fileno(), shell.far_end.fileno()],
            )
        try:
            shell.execute(FIRST_BOOT, "", qemu.BOOT_TIMEOUT)
            qemu.save_memory(monitor, folder / "memory")
            process.wait(60)
        except HostundoError as error:
            said = (folder / "console").read_text(errors="replace")[-3000:]
            raise HostundoError(f"{error}. Its console said:\n{said}") from None
        finally:
            process.kill()
            process.wait()
