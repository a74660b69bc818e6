"""What sandboxes need of the machine that they run on: root, a cache and some programs."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hostundo.undo.model import HostundoError
from hostundo.undo.system import programs

CACHE = Path("/var/cache/hostundo")


def require_root() -> None:
    if os.geteuid() != 0:
        raise HostundoError(
            "sandbox hosts need root, to make namespaces and cgroups",
            code="not-root",
            fix="Run it again with sudo.",
        )


def install_missing(packages: dict[str, str]) -> None:
    """Install each package whose program or file is absent."""

    def missing() -> list[str]:
        return [name for name, proof in packages.items() if not _present(proof)]

    if not missing():
        return
    if not programs.find_program("apt-get"):
        raise HostundoError(
            f"sandbox hosts need the equivalents of Debian's {', '.join(missing())}",
            code="missing-program",
            fix="Install them, or use a Debian or Ubuntu machine.",
        )
    with locked("apt"):
        if names := missing():
            apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-oDPkg::Lock::Timeout=300"]
            build_step("Reading package lists", [*apt, "update"])
            install = [*apt, "install", "--yes", "--no-install-recommends", *names]
            build_step(f"Installing {', '.join(names)}", install)


def cached(name: str, recipe: object, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills, once per recipe. It appears whole or not at all."""
    finished = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    if finished.exists():
        return finished
    with locked(finished.name):
        if not finished.exists():
            draft = finished.with_name(f"{finished.name}.draft")
            if draft.exists():
                shutil.rmtree(draft)
            draft.mkdir()
            build(draft)
            draft.rename(finished)
    return finished


@contextmanager
def progress(title: str) -> Iterator[None]:
    """Name a slow step on standard error, and add a dot every two seconds while it lasts."""
    print(f"{title} (first use only) ", end="", file=sys.stderr, flush=True)
    started = time.monotonic()
    finished = threading.Event()

    def tick() -> None:
        while not finished.wait(2):
            print(".", end="", file=sys.stderr, flush=True)

    threading.Thread(target=tick).start()
    try:
        yield
    finally:
        finished.set()
        print(f" {time.monotonic() - started:.0f} s", file=sys.stderr)


def build_step(title: str, command: Sequence[str]) -> None:
    """Run a slow command, which ends if this process does. Its output shows only on failure."""
    with progress(title):
        done = subprocess.run(
            ["setpriv", "--pdeathsig=KILL", *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "PATH": f"{os.environ.get('PATH', '')}:{programs.PATH}"},
            umask=0o022,
        )
    if done.returncode:
        raise HostundoError(f"{title} failed:\n{programs.decode(done.stdout)[-3000:]}")


def wait_until(done: Callable[[], object], what: str, timeout: float = 60) -> None:
    started = time.monotonic()
    while not done():
        waited = time.monotonic() - started
        if waited > timeout:
            raise HostundoError(f"waited {timeout:g} s for {what}", code="timeout")
        time.sleep(min(0.005 + waited / 20, 0.5))


def _present(proof: str) -> bool:
    return os.path.exists(proof) if proof.startswith("/") else bool(programs.find_program(proof))


@contextmanager
def locked(name: str) -> Iterator[None]:
    require_root()
    # Images hold setuid programs, so other users stay out.
    CACHE.mkdir(mode=0o700, exist_ok=True)
    with open(CACHE / f".{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
