"""A host that is an overlay of an image, booted by systemd-nspawn on the machine's kernel."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from hostundo.inventories.sandbox import lived_in as lived_in_host
from hostundo.inventories.sandbox.cgroup import Cgroup, unified_hierarchy
from hostundo.inventories.sandbox.enclosure import CONTROLLER_ADDRESS, script_command
from hostundo.inventories.sandbox.host import Host, lay_files, lay_links
from hostundo.inventories.sandbox.machine import install_missing, wait_until
from hostundo.undo.model import HostundoError
from hostundo.undo.system import programs

INOTIFY_INSTANCES_EACH = 8


def require_room_for(count: int) -> None:
    """Containers share root's inotify allowance, and systemd does not start without some."""
    allowed = int(Path("/proc/sys/fs/inotify/max_user_instances").read_text())
    if (needed := count * INOTIFY_INSTANCES_EACH) > allowed:
        raise HostundoError(
            f"{count} containers need {needed} inotify instances, and the machine allows {allowed}",
            code="too-large",
            fix=f"Run: sysctl fs.inotify.max_user_instances={allowed + needed}",
        )


class Container(Host):
    def install(
        self, image: Path, authorized_key: str, *, lived_in: bool, extra_programs: Sequence[Path]
    ) -> None:
        install_missing({"systemd-container": "systemd-nspawn"})
        self._image = image
        self._binds = [f"--bind-ro={file}:/usr/local/bin/{file.name}" for file in extra_programs]
        for name in ("upper", "work", "root"):
            (self._files / name).mkdir()
        upper = self._files / "upper"
        lay_files(upper, self._identity(authorized_key))
        if lived_in:
            lay_files(upper, lived_in_host.files(swap_options="sw,noauto"))
            lay_links(upper, lived_in_host.LINKS)

    def start(self) -> None:
        warden = self._enclosure.pid
        # A new network namespace copies IPv4 settings from the machine, so the main ones are set.
        script = f"""
            set -e
            cd {self._folder}
            (
                cd /proc/sys/net/ipv4
                echo 0 | tee ip_forward conf/all/rp_filter conf/default/rp_filter > /dev/null
            )
            ip link add eth0 address {self._mac} type veth peer name {self._port} netns {warden}
            echo 0 > /proc/sys/net/ipv6/conf/eth0/accept_dad
            nsenter --target={warden} --net ip link set {self._port} master bridge0 up
            ip link set eth0 up
            ip address add {self.address}/16 dev eth0
            ip route add default via {CONTROLLER_ADDRESS}
            mount -t overlay -o lowerdir={self._image},upperdir=upper,workdir=work overlay root
            mount -t tmpfs tmpfs /run
            mount --bind {unified_hierarchy()} /sys/fs/cgroup
            export SYSTEMD_NSPAWN_API_VFS_WRITABLE=network SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1
            exec systemd-nspawn --boot --directory=root --machine={self.name} --settings=no \\
                --register=no --keep-unit --console=pipe --link-journal=no \\
                --resolv-conf=off --timezone=off --capability=CAP_NET_ADMIN \\
                --network-namespace-path=/proc/self/ns/net {shlex.join(self._binds)}
        """
        self._launch(["unshare", "--mount", "--net", "sh", "-c", script])

    def wait_for_boot(self) -> None:
        def listening() -> bool:
            if not self.running:
                raise HostundoError(f"{self.name} stopped while booting:\n{self.console()}")
            if not (processes := self._init_scope().processes()):
                return False
            self._init = processes[0]
            return os.path.exists(f"/proc/{self._init}/root/run/systemd/private")

        wait_until(listening, f"systemd to start on {self.name}", timeout=300)
        self.run("systemctl is-system-running --wait", check=False, timeout=300)

    def freeze(self) -> None:
        """Suspend every process, as on a host that hangs. `run` hangs too, until `thaw`."""
        self._cgroup.set_frozen(True)

    def thaw(self) -> None:
        self._cgroup.set_frozen(False)

    def _init_scope(self) -> Cgroup:
        return self._cgroup / "payload/init.scope"

    def _execute(self, script: str, stdin: str, timeout: float) -> programs.Finished:
        enter = [*script_command("enter.py"), str(self._init), str(self._init_scope().path)]
        command = [*enter, "bash", "--norc", "-c", script]
        return programs.run(command, stdin=stdin, timeout=timeout, check=False)
