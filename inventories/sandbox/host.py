"""What every sandbox host can do, whether container or virtual machine."""

import shlex
import shutil
import subprocess
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from hostundo.inventories.sandbox.enclosure import NETWORK, Enclosure
from hostundo.inventories.sandbox.logins import new_key
from hostundo.undo.model import HostundoError
from hostundo.undo.system import programs


class Host(ABC):
    def __init__(self, enclosure: Enclosure, name: str, number: int) -> None:
        self.name = name
        self.discarded = False
        high, low = divmod(number - 1, 250)
        self.address = f"{NETWORK}.{high + 1}.{low + 1}"
        self._mac = f"02:00:00:00:{high + 1:02x}:{low + 1:02x}"
        self._port = f"port{number}"
        self._enclosure = enclosure
        self._cgroup = enclosure.cgroup / f"host-{name}"
        self._folder = enclosure.disks / name
        self._files = enclosure.seen_from_outside(self._folder)
        self._files.mkdir()
        self._process: subprocess.Popen[bytes] | None = None
        self.public_key = new_key(self._files / "host_key")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def run(
        self,
        script: str,
        stdin: str | bytes | None = None,
        check: bool = True,
        timeout: float = 120,
    ) -> subprocess.CompletedProcess[str]:
        """Run a bash script as root under `set -e`, whatever state the host's network is in."""
        if not self.running:
            raise HostundoError(f"{self.name} is not running")
        feed = programs.decode(stdin) if isinstance(stdin, bytes) else stdin or ""
        try:
            status, output, errors = self._execute(f"set -e; {script}", feed, timeout)
        except HostundoError as error:
            message = f"on {self.name}, {error}:\n{script}"
            raise HostundoError(message, code=error.code) from None
        if check and status:
            raise HostundoError(
                f"on {self.name}, this exited with status {status}:\n{script}\n"
                f"--- stdout\n{output}\n--- stderr\n{errors}"
            )
        return subprocess.CompletedProcess(script, status, output, errors)

    def write(self, path: str, content: str | bytes, mode: int = 0o644) -> None:
        file, folder = shlex.quote(str(path)), shlex.quote(str(PurePosixPath(path).parent))
        self.run(f"mkdir -p {folder} && cat > {file} && chmod {mode:o} {file}", stdin=content)

    def read(self, path: str) -> str:
        return self.run(f"cat {shlex.quote(str(path))}").stdout

    def console(self) -> str:
        """What the host has printed since it was last started."""
        return (self._files / "console").read_text(errors="replace")

    def processor_seconds(self) -> float:
        """What the host has used since it was last started."""
        return self._cgroup.processor_seconds()

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def boot(self) -> None:
        """Start a stopped host, and return when systemd has finished starting up."""
        if self.running:
            raise HostundoError(f"{self.name} is already running")
        self.stop()  # tidies up after a host that shut itself down
        self.start()
        self.wait_for_boot()

    def stop(self) -> None:
        """End the host at once. Its disk stays, for `boot`."""
        self._cgroup.remove()
        if self._process:
            self.reap()
            # The kernel would delete the port too, but only some time later.
            unplug = ["ip", "link", "delete", self._port]
            programs.run([*self._enclosure.on_network(), *unplug], check=False)

    def reboot(self) -> None:
        self.stop()
        self.boot()

    def discard(self) -> None:
        """Stop the host and free its disk."""
        if not self.discarded:
            self.stop()
            shutil.rmtree(self._files)
            self.discarded = True

    def reap(self) -> None:
        """Wait for a host that has been killed."""
        if self._process:
            self._process.wait()
            self._process = None

    @abstractmethod
    def start(self) -> None:
        """Begin to boot, without waiting."""

    @abstractmethod
    def wait_for_boot(self) -> None: ...

    @abstractmethod
    def _execute(self, script: str, stdin: str, timeout: float) -> programs.Finished: ...

    def _launch(self, command: list[str], pass_fds: Sequence[int] = ()) -> None:
        with open(self._files / "console", "wb") as console:
            self._process = subprocess.Popen(
                [*self._enclosure.on_network(self._cgroup.path.name), "--mount", *command],
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                env={"PATH": programs.PATH},
                start_new_session=True,
                umask=0o022,
                pass_fds=pass_fds,
            )

    def _identity(self, authorized_key: str) -> dict[str, tuple[str, int]]:
        """The files that tell this host from others of the same image, with their modes."""
        hosts = f"127.0.0.1\tlocalhost\n127.0.1.1\t{self.name}\n::1\tlocalhost ip6-localhost\n"
        return {
            "/etc/hostname": (f"{self.name}\n", 0o644),
            "/etc/hosts": (hosts, 0o644),
            "/etc/machine-id": (f"{uuid.uuid4().hex}\n", 0o444),
            "/etc/ssh/authorized_keys": (f"{authorized_key}\n", 0o644),
            "/etc/ssh/ssh_host_ed25519_key": ((self._files / "host_key").read_text(), 0o600),
        }


def lay_files(root: Path, files: dict[str, tuple[str, int]]) -> None:
    for name, (content, mode) in files.items():
        make_parents(root, name).write_text(content)
        (root / name[1:]).chmod(mode)


def lay_links(root: Path, links: dict[str, str]) -> None:
    for name, target in links.items():
        make_parents(root, name).symlink_to(target)


def make_parents(root: Path, name: str) -> Path:
    for parent in reversed(Path(name[1:]).parents):
        (root / parent).mkdir(exist_ok=True)
        (root / parent).chmod(0o755)
    return root / name[1:]
