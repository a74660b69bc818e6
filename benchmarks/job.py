"""The one job that every tool does, as data, and the check that it was done."""

import json

# Each with the value to set, and the kernel's default, which a reset without a log falls back on.
SYSCTLS = {
    "net.ipv4.ip_forward": (1, 0),
    "net.ipv4.conf.all.rp_filter": (2, 0),
    "net.ipv4.conf.all.src_valid_mark": (1, 0),
    "net.ipv4.conf.default.src_valid_mark": (1, 0),
    "net.ipv4.tcp_keepalive_time": (300, 7200),
    "net.ipv4.tcp_keepalive_intvl": (30, 75),
    "net.ipv4.tcp_fin_timeout": (30, 60),
    "net.ipv4.tcp_syn_retries": (4, 6),
    "net.ipv4.tcp_slow_start_after_idle": (0, 1),
    "net.core.somaxconn": (32768, 4096),
}
UNITS = ["docker.socket", "docker.service", "containerd.service"]
CDI = {"kind": "example.com/card", "devices": [{"name": "a", "containerEdits": {"env": ["A=1"]}}]}
DROP_INS = {
    "/etc/apt/apt.conf.d/99-node": 'Unattended-Upgrade::Package-Blacklist:: "systemd$";\n',
    "/etc/needrestart/conf.d/99-node.conf": "$nrconf{restart} = 'l';\n",
    "/etc/cdi/card.json": json.dumps({"cdiVersion": "0.3.0", **CDI}) + "\n",
}


def small_files(count=20):
    return {f"/etc/node.d/{number}.conf": f"setting={number}\n" for number in range(count)}


def spec(file_count=20):
    return {
        "name": "node",
        "sysctl": {key: value for key, (value, _) in SYSCTLS.items()},
        "apt": {"no_unattended_upgrade": ["systemd"], "needrestart": "list"},
        "units": {unit: {"masked": True} for unit in UNITS},
        "edits": {"/etc/docker/daemon.json": {"json": {"iptables": False}}},
        "swap": False,
        "firewall": {"flush": True},
        "cdi": {"specs": [CDI]},
        "files": {path: {"content": text} for path, text in small_files(file_count).items()},
    }


def variables():
    """The job for the other tools."""
    return {
        "sysctls": {key: value for key, (value, _) in SYSCTLS.items()},
        "sysctl_defaults": {key: default for key, (_, default) in SYSCTLS.items()},
        "units": UNITS,
        "files": {**DROP_INS, **small_files()},
        "folders": ["/etc/node.d", "/etc/cdi", "/etc/needrestart/conf.d"],
    }


_VALUES = " ".join(str(value) for value, _ in SYSCTLS.values())
DONE = f"""
    [ "$(sysctl -n {" ".join(SYSCTLS)} | xargs)" = "{_VALUES}" ]
    systemd-analyze cat-config sysctl.d | grep -Eq 'somaxconn ?= ?32768'
    apt-config dump | grep -qF 'Package-Blacklist:: "systemd$"'
    grep -rqF "restart}} = 'l'" /etc/needrestart/conf.d
    [ "$(systemctl show -P LoadState {" ".join(UNITS)} | xargs)" = "masked masked masked" ]
    [ "$(systemctl is-active {" ".join(UNITS)} | sort -u)" = inactive ]
    python3 -c 'import json; assert json.load(open("/etc/docker/daemon.json"))["iptables"] is False'
    ! findmnt --fstab -t swap || exit 1
    tables=$(nft list ruleset); [ -z "$tables" ]
    for tool in iptables ip6tables; do rules=$($tool-legacy-save); [[ $rules != *"-A "* ]]; done
    cat /etc/cdi/*.json | grep -q example.com/card
    [ "$(cat /etc/node.d/19.conf)" = setting=19 ]
"""
