"""The one unit that writes again, at each boot, what a reboot loses."""

from hostundo.undo.kinds.derived import derived_file
from hostundo.undo.model import Change, Context
from hostundo.undo.store import places
from hostundo.undo.system.systemd import FIREWALL_LOADERS

FILE = f"/etc/systemd/system/{places.BOOT_UNIT}"
NODE_UNITS = (
    "kubelet.service",
    "containerd.service",
    "crio.service",
    "docker.service",
    "k3s.service",
    "k3s-agent.service",
)

# Only ordering ties it to the node, so a restart of the kubelet cannot run it again.
TEXT = f"""\
[Unit]
Description=Restore what hostundo applied
After=network-pre.target network.target systemd-sysctl.service {" ".join(FIREWALL_LOADERS)}
Before={" ".join(NODE_UNITS)}
RequiresMountsFor={places.HOME}
ConditionPathExists={places.ENGINE}
CollectMode=inactive-or-failed

[Service]
Type=oneshot
TimeoutStartSec=300
ExecStart={places.LAUNCHER} boot

[Install]
WantedBy=multi-user.target
"""


def changes(context: Context) -> list[Change]:
    link = f"/etc/systemd/system/multi-user.target.wants/{places.BOOT_UNIT}"
    return [derived_file(context, FILE, TEXT), Change("path", link, {"type": "link", "link": FILE})]
