"""The virtual hardware, and the serial port on which its guest takes scripts."""

from __future__ import annotations

import json
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

from hostundo.inventories.sandbox.machine import cached, install_missing, wait_until
from hostundo.undo.model import HostundoError
from hostundo.undo.system import programs

QEMU = "qemu-system-x86_64"
BOOT_TIMEOUT = 400
KERNEL_OPTIONS = (
    "root=/dev/vda rootfstype=ext4 rw console=ttyS0 quiet net.ifnames=0 "
    "mitigations=off cryptomgr.notests no_timer_check audit=0 systemd.show_status=error"
)
HARDWARE = (
    *("-machine", "pc", "-m", "2048", "-nodefaults", "-no-user-config", "-display", "none"),
    *("-serial", "file:/dev/stdout", "-append", KERNEL_OPTIONS),
    *("-device", "virtio-blk-pci,drive=root", "-device", "virtio-blk-pci,drive=spare"),
    *("-device", "virtio-net-pci,netdev=network,romfile=", "-device", "virtio-rng-pci"),
    *("-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=shell"),
)
KVM = ("-accel", "kvm", "-cpu", "host")
EMULATION = ("-accel", "tcg", "-cpu", "qemu64")


def install_qemu() -> None:
    if os.uname().machine != "x86_64":
        raise HostundoError("sandbox virtual machines need an x86-64 machine")
    install_missing({"qemu-system-x86": QEMU, "qemu-utils": "qemu-img", "e2fsprogs": "mke2fs"})


def processor(image: Path) -> list[str]:
    """KVM if a kernel really boots under it, which in a nested machine it may not."""
    features = _processor_features()
    if not (os.path.exists("/dev/kvm") and {"vmx", "svm"} & set(features)):
        return list(EMULATION)

    def probe(folder: Path) -> None:
        # With no disk the kernel panics at the end of its start-up, and QEMU exits.
        command = [QEMU, *KVM, "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"]
        command += ["-kernel", str(image / "vmlinuz"), "-append", "console=ttyS0 quiet panic=-1"]
        with suppress(HostundoError):
            if "mount root" in programs.run(command, timeout=6).output:
                (folder / "works").touch()

    works = cached("kvm", (features, os.uname().release), probe) / "works"
    return list(KVM if works.exists() else EMULATION)


def processor_identity(image: Path) -> object:
    """All that a saved guest depends on besides its disk."""
    chosen = processor(image)
    features = _processor_features() if "kvm" in chosen else []
    return chosen, features, HARDWARE, programs.run([QEMU, "--version"]).output


def _processor_features() -> list[str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next(line for line in lines if line.startswith("flags")).split()


def save_memory(monitor: socket.socket, path: Path) -> None:
    """Have QEMU write its guest's state to a file, and then exit."""
    with monitor.makefile("rw") as channel:

        def ask(command: str, **arguments: object) -> dict[str, object]:
            print(
                json.dumps({"execute": command, "arguments": arguments}), file=channel, flush=True
            )
            for reply in map(json.loads, channel):
                if "return" in reply:
                    return dict(reply["return"])
                if "error" in reply:
                    break
            raise HostundoError(f"QEMU refused {command}")

        ask("qmp_capabilities")
        ask("migrate-set-parameters", **{"max-bandwidth": 1 << 40})
        ask("migrate", uri=f"exec:cat > {path}")
        wait_until(lambda: ask("query-migrate").get("status") == "completed", "QEMU to save")
        ask("quit")


def create_disk(path: Path, *options: str) -> None:
    programs.run(["qemu-img", "create", "-q", "-f", "qcow2", str(path), *options])


def qemu_command(image: Path, folder: Path, port: str, shell: GuestShell) -> list[str]:
    # Unsafe for the machine only: what the guest has synced survives the end of QEMU.
    drive = "if=none,format=qcow2,cache=unsafe"
    return [
        *(QEMU, *processor(image), *HARDWARE),
        *("-kernel", str(image / "vmlinuz"), "-initrd", str(image / "initrd.img")),
        *("-drive", f"id=root,{drive},file={folder}/root.qcow2"),
        *("-drive", f"id=spare,{drive},file={folder}/spare.qcow2"),
        *("-netdev", f"tap,id=network,ifname={port},script=no,downscript=no"),
        *("-chardev", f"socket,id=shell,fd={shell.far_end.fileno()}"),
    ]


class GuestShell:
    """The controller's side of guest_shell.py. Give QEMU `far_end`, then close that."""

    def __init__(self) -> None:
        self._socket, self.far_end = socket.socketpair()
        self._one_at_a_time = threading.Lock()

    def close(self) -> None:
        self._socket.close()

    def execute(self, script: str, stdin: str, timeout: float) -> programs.Finished:
        request_id = uuid.uuid4().hex
        request = {"id": request_id, "script": script, "stdin": stdin, "timeout": timeout}
        with self._one_at_a_time, self._socket.makefile("rb") as replies:
            deadline = time.monotonic() + timeout
            self._socket.settimeout(timeout)
            try:
                self._socket.sendall(f"{json.dumps(request)}\n".encode())
                for line in replies:
                    # Any other line answers a request that was given up on.
                    if line.startswith(f'["{request_id}"'.encode()) and line.endswith(b"\n"):
                        if time.monotonic() > deadline:
                            raise TimeoutError
                        return programs.Finished(*json.loads(line)[1:])
            except TimeoutError:
                message = f"the script did not finish in {timeout:g} s"
                raise HostundoError(message, code="timeout") from None
            except ConnectionError:
                pass
        raise HostundoError("the virtual machine stopped")
