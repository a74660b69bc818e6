"""Talks to systemd, about many units in each call."""

from collections.abc import Sequence

from hostundo.undo.model import HostundoError
from hostundo.undo.system.programs import Finished, run

UNIT_FOLDER = "/etc/systemd/system"
CONFIGURATION = tuple(
    f"{root}/systemd/system" for root in ("/etc", "/run", "/usr/lib", "/usr/local/lib", "/lib")
)
STOPS_WITH = ("RequiredBy", "RequisiteOf", "BoundBy", "ConsistsOf", "PropagatesStopTo")
FIREWALL_LOADERS = (
    "nftables.service",
    "iptables.service",
    "ip6tables.service",
    "ebtables.service",
    "arptables.service",
    "netfilter-persistent.service",
    "ufw.service",
    "firewalld.service",
)
QUERY_TIMEOUT = 20
JOB_TIMEOUT = 200  # over systemd's own default of 90 s to stop plus 90 s to start

Properties = dict[str, str]


def systemctl(*words: str, units: Sequence[str] = (), check: bool = True) -> Finished:
    timeout = JOB_TIMEOUT if words[0] in ("start", "stop", "restart") else QUERY_TIMEOUT
    timeout = 90 if words[0] == "daemon-reload" else timeout
    command = ["systemctl", *words, "--no-ask-password", "--", *units]
    # SysV scripts would be rewired too, in folders that we have not recorded.
    return run(command, timeout=timeout, check=check, env={"SYSTEMCTL_SKIP_SYSV": "1"})


def show(units: Sequence[str], *properties: str) -> dict[str, Properties]:
    if not units:
        return {}
    output = systemctl("show", f"--property=Id,{','.join(properties)}", units=units).output
    blocks = output.strip("\n").split("\n\n")
    if len(blocks) != len(units):
        raise HostundoError(f"systemctl described {len(blocks)} units of {len(units)}")
    return {
        unit: dict(line.partition("=")[::2] for line in block.split("\n"))
        for unit, block in zip(units, blocks)
    }


def is_running(properties: Properties) -> bool:
    return properties["ActiveState"] not in ("inactive", "failed")


class Reload:
    """Puts off `daemon-reload`, which is slow, so that a run does it once for all its files."""

    needed = False

    def run_if_needed(self) -> None:
        if self.needed:
            systemctl("daemon-reload")
            self.needed = False
