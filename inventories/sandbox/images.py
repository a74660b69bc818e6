"""Root file systems for sandbox hosts, built once from Debian's packages."""

from collections.abc import Sequence
from pathlib import Path

from hostundo.inventories.sandbox.machine import build_step, cached, install_missing
from hostundo.undo.model import HostundoError

RELEASES = ("bullseye", "bookworm", "trixie")
SUDO_PASSWORD = "sandbox"
PACKAGES = (
    *("systemd", "systemd-sysv", "dbus", "openssh-server", "python3", "sudo", "iproute2"),
    *("procps", "kmod", "nftables", "iptables", "python3-nftables", "acl", "attr", "strace"),
    *("ipset", "curl", "ca-certificates", "fuse3"),
)
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
FINISH = Path(__file__).with_name("finish_image.sh")


def root_image(release: str, extra_packages: Sequence[str] = ()) -> Path:
    if release not in RELEASES:
        raise HostundoError(
            f"there is no sandbox image of {release!r}", fix=f"Use one of {', '.join(RELEASES)}."
        )
    packages = sorted({*PACKAGES, *extra_packages})

    def build(folder: Path) -> None:
        install_missing({"mmdebstrap": "mmdebstrap", "debian-archive-keyring": KEYRING})
        command = [
            # In namespaces of its own, an interrupted build leaves no mount or process.
            *("unshare", "--mount", "--pid", "--mount-proc", "--kill-child"),
            *("mmdebstrap", "--mode=root", "--variant=apt", f"--keyring={KEYRING}"),
            f"--include={','.join(packages)}",
            "--dpkgopt=force-unsafe-io",
            f"--customize-hook=upload {FINISH} /finish",
            '--customize-hook=chroot "$1" sh -c "sh /finish && rm /finish"',
            *(release, str(folder / "root")),
        ]
        build_step(f"Building a Debian {release} image", command)

    return cached(release, (packages, FINISH.read_text()), build) / "root"
