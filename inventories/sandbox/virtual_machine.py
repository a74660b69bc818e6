"""A host with a kernel of its own, for modules, swap, every sysctl and power cuts."""

import shlex
import time
from contextlib import suppress
from pathlib import Path

from hostundo.inventories.sandbox import qemu
from hostundo.inventories.sandbox.enclosure import CONTROLLER_ADDRESS
from hostundo.inventories.sandbox.host import Host
from hostundo.inventories.sandbox.machine import wait_until
from hostundo.inventories.sandbox.vm_images import NETWORK_SETTINGS, SPARE_DISK_SIZE
from hostundo.undo.model import HostundoError
from hostundo.undo.system import programs


class VirtualMachine(Host):
    spare_disk = "/dev/vdb"
    _shell: qemu.GuestShell | None = None

    def resume(self, saved: Path, authorized_key: str) -> None:
        """Wake a copy of a saved machine, and give it this host's identity."""
        self._saved = saved
        backing = ["-b", str(saved / "root.qcow2"), "-F", "qcow2"]
        qemu.create_disk(self._files / "root.qcow2", *backing)
        qemu.create_disk(self._files / "spare.qcow2", SPARE_DISK_SIZE)
        self._start_qemu("-incoming", f"exec:cat {saved}/memory")
        network = (
            f"link set eth0 address {self._mac} up\n"
            f"address replace {self.address}/16 dev eth0\n"
            f"route replace default via {CONTROLLER_ADDRESS}\n"
        )
        files = {**self._identity(authorized_key), NETWORK_SETTINGS: (network, 0o644)}
        # Starting a program is slow under emulation, so the shell's own commands write the files.
        writes = [
            f"umask {0o777 & ~mode:o}; printf %s {shlex.quote(content)} > {path}"
            for path, (content, mode) in files.items()
        ]
        self._run_while_booting("true")  # so that the time below is fresh
        steps = [
            *writes,
            f"echo {self.name} > /proc/sys/kernel/hostname",
            f"date --set=@{time.time()}",
            f"ip -batch {NETWORK_SETTINGS}",
            "sync",
        ]
        self._run_while_booting("\n".join(steps))

    def start(self) -> None:
        self._start_qemu()

    def wait_for_boot(self) -> None:
        self._run_while_booting("systemctl is-system-running --wait || true")

    def reboot(self) -> None:
        """Shut down in good order, and boot again."""
        # The reply may be lost to the shutdown.
        with suppress(HostundoError):
            self.run("systemctl poweroff")
        wait_until(lambda: not self.running, f"{self.name} to shut down", qemu.BOOT_TIMEOUT)
        self.boot()

    def power_cut(self) -> None:
        """Lose whatever the guest has not synced. `boot` turns the power on again."""
        self.stop()

    def reap(self) -> None:
        super().reap()
        if self._shell:
            self._shell.close()

    def _start_qemu(self, *options: str) -> None:
        self._shell = qemu.GuestShell()
        plug_in = f"""
            ip tuntap add {self._port} mode tap &&
            ip link set {self._port} master bridge0 up &&
            exec "$@"
        """
        command = qemu.qemu_command(self._saved, self._folder, self._port, self._shell)
        with self._shell.far_end as far_end:
            self._launch(["sh", "-c", plug_in, "sh", *command, *options], [far_end.fileno()])

    def _run_while_booting(self, script: str) -> None:
        try:
            self.run(script, timeout=qemu.BOOT_TIMEOUT)
        except HostundoError as error:
            raise HostundoError(f"{error}\n--- console\n{self.console()[-3000:]}") from None

    def _execute(self, script: str, stdin: str, timeout: float) -> programs.Finished:
        assert self._shell
        return self._shell.execute(script, stdin, timeout)
