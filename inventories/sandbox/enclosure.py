"""The folder, cgroup and namespaces that hold one sandbox, and end with its owner."""

import fcntl
import os
import re
import secrets
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from hostundo.inventories.sandbox.cgroup import Cgroup, unified_hierarchy
from hostundo.inventories.sandbox.machine import CACHE, install_missing, locked, require_root
from hostundo.undo.model import HostundoError
from hostundo.undo.system import programs

RUNNING = CACHE / "running"
# The range set aside for benchmarks, so that it collides with no address in a spec.
NETWORK = "198.18"
CONTROLLER_ADDRESS = f"{NETWORK}.0.1"

# The warden holds the namespaces. Its input closes when the owner ends, however that comes about.
WARDEN = f"""
set -e
[ "$3" = disk ] || mount -t tmpfs -o mode=0700,size=90% sandbox "$1/disks"
ip -batch - <<END
link set lo up
link add bridge0 address 02:00:00:00:00:01 type bridge mcast_snooping 0
link set bridge0 addrgenmode none
address add {CONTROLLER_ADDRESS}/16 dev bridge0
link set bridge0 up
END
echo 0 > /proc/sys/net/ipv4/ip_forward
echo ready
exec > /dev/null 2>&1
set +e
read -r _
# Again and again, because a process that is just starting may join after a kill.
for _ in $(seq 1000); do
    [ -d "$2" ] || break
    echo 1 > "$2/cgroup.kill"
    find "$2" -depth -type d -delete || sleep 0.05
done
[ -d "$2" ] && exit
umount --lazy "$1/disks"
rm -rf "$1"
"""


def script_command(name: str) -> list[str]:
    """The command for one of this package's standalone scripts."""
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name(name))]


class Enclosure:
    def __init__(self, *, on_disk: bool) -> None:
        require_root()
        if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 14):
            raise HostundoError("sandbox hosts need Linux 5.14 or later, for cgroup.kill")
        install_missing({"iproute2": "ip", "openssh-client": "ssh-keygen"})
        self.folder = RUNNING / secrets.token_hex(4)
        self.cgroup = _cgroup_of(self.folder)
        self.disks = self.folder / "disks"
        with locked("running"):
            _remove_abandoned()
            self.disks.mkdir(parents=True)
            in_use = os.open(self.folder, os.O_RDONLY)
            fcntl.flock(in_use, fcntl.LOCK_EX)
        storage = "disk" if on_disk else "memory"
        arguments = [str(self.folder), str(self.cgroup.path), storage]
        self._warden = subprocess.Popen(
            ["unshare", "--mount", "--net", "sh", "-c", WARDEN, "warden", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[in_use],
            env={"PATH": programs.PATH},
            cwd="/",
            text=True,
            start_new_session=True,
        )
        os.close(in_use)
        self.pid = self._warden.pid
        assert self._warden.stdout
        if (said := self._warden.stdout.readline()) != "ready\n":
            self.close()
            raise HostundoError(f"cannot make the sandbox's namespaces: {said.strip()}")

    def on_network(self, cgroup: str = "controller") -> list[str]:
        """Words to put before a command, so that it runs on the sandbox's network."""
        if self._warden.poll() is not None:
            raise HostundoError("the sandbox has been closed")
        return [*(self.cgroup / cgroup).launcher(), "nsenter", f"--target={self.pid}", "--net"]

    def seen_from_outside(self, path: Path) -> Path:
        """A name for something under `disks`, which is mounted only in the warden's namespace."""
        return Path(f"/proc/{self.pid}/root{path}")

    def close(self) -> None:
        assert self._warden.stdin and self._warden.stdout
        # A line as well as the end of input: a forked child may hold a copy of the pipe.
        with suppress(BrokenPipeError), self._warden.stdin as pipe:
            pipe.write("\n")
        self._warden.stdout.close()
        self._warden.wait()
        with locked("running"):
            _remove_abandoned()


def _cgroup_of(folder: Path) -> Cgroup:
    return Cgroup(unified_hierarchy() / f"hostundo-sandbox-{folder.name}")


def _remove_abandoned() -> None:
    """Clear away the sandboxes whose warden was killed too."""
    for folder in RUNNING.glob("*"):
        with suppress(BlockingIOError, FileNotFoundError):
            in_use = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _cgroup_of(folder).remove()
                shutil.rmtree(folder)
            finally:
                os.close(in_use)
