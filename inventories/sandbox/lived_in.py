"""What a host has gathered after years of service: firewalls, Docker, swap and tuning."""

UNITS = "/usr/lib/systemd/system"

NFTABLES = """\
#!/usr/sbin/nft -f
flush ruleset

table inet office {
    set trusted {
        type ipv4_addr
        flags interval
        elements = { 192.0.2.0/24, 203.0.113.7 }
    }
    chain input {
        type filter hook input priority filter; policy drop;
        ct state established,related accept
        iifname "lo" accept
        meta l4proto { icmp, ipv6-icmp } accept
        tcp dport 22 counter accept comment "keep SSH open"
        ip saddr @trusted tcp dport 9100 accept
    }
}
"""

IPTABLES = """\
*filter
:OFFICE-WEB - [0:0]
-A INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A INPUT -p tcp -m multiport --dports 80,443,8000:8010 -j OFFICE-WEB
-A OFFICE-WEB -s {neighbours} -m comment --comment "office web" -j ACCEPT
-A OFFICE-WEB -j REJECT
COMMIT
*nat
-A PREROUTING -p tcp --dport 8443 -j DNAT --to-destination {server}:443
COMMIT
"""

LEGACY_IPTABLES = """\
*filter
-A INPUT -s {neighbours} -p tcp --dport 23 -m comment --comment "no telnet" -j DROP
COMMIT
"""

FIREWALL_UNIT = """\
[Unit]
Description=Load the office's iptables rules
DefaultDependencies=no
Wants=network-pre.target
After=nftables.service local-fs.target
Before=network-pre.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/iptables-nft-restore /etc/iptables/rules.v4
ExecStart=/usr/sbin/ip6tables-nft-restore /etc/iptables/rules.v6
ExecStart=/usr/sbin/iptables-legacy-restore /etc/iptables/legacy.v4
ExecStart=/usr/sbin/ip6tables-legacy-restore /etc/iptables/legacy.v6

[Install]
WantedBy=multi-user.target
"""

CONTAINERD_UNIT = """\
[Unit]
Description=Stand-in for containerd

[Service]
ExecStart=/bin/sleep infinity

[Install]
WantedBy=multi-user.target
"""

DOCKER_SOCKET = """\
[Unit]
Description=Stand-in for Docker's socket

[Socket]
ListenStream=/run/docker.sock
SocketMode=0660

[Install]
WantedBy=sockets.target
"""

DOCKER_UNIT = """\
[Unit]
Description=Stand-in for Docker, which keeps a copy of the settings that it started with
Requires=docker.socket
Wants=containerd.service
After=docker.socket containerd.service

[Service]
RuntimeDirectory=docker
ExecStartPre=-/bin/cp --preserve=timestamps /etc/docker/daemon.json /run/docker/loaded.json
ExecStart=/bin/sleep infinity

[Install]
WantedBy=multi-user.target
"""

DAEMON_JSON = """\
{ "log-driver" : "json-file",
\t"log-opts": {"max-size":"10m",   "max-file": "3"},
      "iptables":true
}"""

FSTAB = """\
# <file system>  <mount point>  <type>  <options>  <dump>  <pass>
/swapfile\tnone\tswap\t{swap_options}\t0\t0
"""

SYSCTL = """\
net.core.somaxconn = 2048
net.ipv4.tcp_keepalive_time = 600
net.ipv4.conf.eth0.forwarding = 1
"""

LINKS = {
    f"/etc/systemd/system/{target}.target.wants/{unit.rpartition('/')[2]}": unit
    for target, unit in (
        ("sysinit", "/lib/systemd/system/nftables.service"),
        ("multi-user", "/etc/systemd/system/office-firewall.service"),
        ("multi-user", f"{UNITS}/containerd.service"),
        ("multi-user", f"{UNITS}/docker.service"),
        ("sockets", f"{UNITS}/docker.socket"),
    )
}


def files(*, swap_options: str) -> dict[str, tuple[str, int]]:
    ipv4 = {"neighbours": "192.0.2.0/24", "server": "192.0.2.10"}
    ipv6 = {"neighbours": "2001:db8::/64", "server": "[2001:db8::10]"}
    return {
        "/etc/nftables.conf": (NFTABLES, 0o755),
        "/etc/iptables/rules.v4": (IPTABLES.format(**ipv4), 0o640),
        "/etc/iptables/rules.v6": (IPTABLES.format(**ipv6), 0o640),
        "/etc/iptables/legacy.v4": (LEGACY_IPTABLES.format(**ipv4), 0o640),
        "/etc/iptables/legacy.v6": (LEGACY_IPTABLES.format(**ipv6), 0o640),
        "/etc/systemd/system/office-firewall.service": (FIREWALL_UNIT, 0o644),
        f"{UNITS}/containerd.service": (CONTAINERD_UNIT, 0o644),
        f"{UNITS}/docker.socket": (DOCKER_SOCKET, 0o644),
        f"{UNITS}/docker.service": (DOCKER_UNIT, 0o644),
        "/etc/docker/daemon.json": (DAEMON_JSON, 0o644),
        "/etc/fstab": (FSTAB.format(swap_options=swap_options), 0o644),
        "/etc/sysctl.d/60-office.conf": (SYSCTL, 0o644),
    }
