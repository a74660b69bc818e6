"""Plant a change, and see it caught; change nothing, and see nothing."""

import pytest

from hostundo.undo.snapshot.compare import compare
from hostundo.undo.snapshot.show import lines
from tests.support.probe import Probe, names

SETUP = """
    cd /etc; for name in edited mode owner xattr acl gone retyped; do echo one > $name; done
    ln -s one link; echo one > /var/lib/timed; echo one > /run/volatile; mknod node c 1 3
    ip link add v1.100 type veth peer name v2
    ipset create blocked hash:ip
"""
PLANTED = {
    "path /etc/edited": "cp -p edited /tmp/e; echo two > edited; touch -r /tmp/e edited",
    "path /etc/mode": "chmod u+s mode",
    "path /etc/owner": "chgrp 5 owner",
    "path /etc/xattr": "setfattr -n user.note -v x xattr",
    "path /etc/acl": "setfacl -m u:nobody:r acl",
    "path /etc/gone": "rm gone",
    "path /etc/retyped": "rm retyped; mkfifo retyped",
    "path /etc/link": "ln -sfn two link",
    "path /etc/node": "rm node; mknod node c 1 5",
    "path /etc/caf\udce9\n": r"touch $'caf\xe9\n'",
    "path /var/lib/timed": "echo two > /var/lib/timed; touch -d '1 hour' /var/lib/timed",
    "path /run/volatile": "echo two > /run/volatile",
    "path /opt/new": "mkdir /opt/new",
    "path /usr/local/bin/new": "touch /usr/local/bin/new",
    "path /var/lib/hostundo": "mkdir /var/lib/hostundo; touch /var/lib/hostundo/log",
    "unit containerd.service": "systemctl stop containerd",
    "unit docker.service": "systemctl --no-reload disable docker",
    "path /etc/systemd/system/multi-user.target.wants/docker.service": "",
    "unit other.service": "ln -s /dev/null /run/systemd/system/other.service",
    "path /run/systemd/system/other.service": "",
    "sysctl net.core.somaxconn": "sysctl -w net.core.somaxconn=99",
    "sysctl net.ipv4.conf.v1/100.rp_filter": "sysctl -w net/ipv4/conf/v1.100/rp_filter=2",
    "nftables inet office": "nft add element inet office trusted '{ 10.9.9.9 }'",
    "nftables bridge empty": "nft add table bridge empty",
    "nftables ip nat": "nft add set ip nat native '{ type ipv4_addr; }'",
    "iptables nft ipv4 filter": "iptables-nft -A INPUT -p udp --dport 9 -j DROP",
    "iptables nft ipv6 nat": "ip6tables-nft -t nat -R PREROUTING 1 -p tcp --dport 8443 "
    "-j DNAT --to-destination [2001:db8::11]:443",
    "iptables legacy ipv4 filter": "iptables-legacy -P FORWARD DROP",
    "iptables legacy ipv6 mangle": "ip6tables-legacy -t mangle -N MINE",
    "ipset blocked": "ipset add blocked 192.0.2.1",
    "link v2": "ip link set v2 mtu 1400",
    "sysctl net.ipv6.conf.v2.mtu": "",
    "link br9": "ip link add br9 type bridge",
    "address v2 192.0.2.1/24": "ip address add 192.0.2.1/24 dev v2",
    "address v2 2001:db8::1/64": "ip address add 2001:db8::1/64 dev v2 noprefixroute",
    "route ipv4 blackhole 10.1.0.0/16 table 1000": "ip route add blackhole 10.1/16 table 1000",
    "route ipv6 2001:db8:1::/64 dev eth0 metric 1024 pref medium": "ip route add 2001:db8:1::/64 "
    "dev eth0 expires 600",
    "rule ipv4 7: from all fwmark 0x1 lookup 9": "ip rule add pref 7 fwmark 1 lookup 9",
    "rule ipv6 7: from all lookup 9": "ip -6 rule add pref 7 lookup 9",
    "mount /mnt": "mount --bind /srv /mnt",
    "netns blue": "ip netns add blue",
    "mount /run/netns": "",
    "path /run/netns": "",
    "path /run/netns/blue": "",
}


def test_every_planted_change_is_caught_and_nothing_else(lived_in):
    lived_in.run(SETUP)
    found = Probe(lived_in).after("\n".join(["cd /etc", *PLANTED.values()]))
    assert names(found) == set(PLANTED)
    assert not [difference for difference in found if "unknown" in difference]
    shown = lines(found)
    assert ("+", "    -A INPUT -p udp -m udp --dport 9 -j DROP") in shown
    assert ("+", "    set trusted: element 10.9.9.9") in shown
    assert ("~", "net.core.somaxconn: 2048 -> 99") in shown
    assert ("~", "/etc/mode: mode 0644 -> 4644") in shown
    assert ("~", "containerd.service: state running -> stopped") in shown
    assert ("~", "other.service: enablement none -> masked-runtime") in shown


@pytest.mark.parametrize("release", ["bullseye", "bookworm", "trixie"])
def test_an_idle_host_shows_nothing(sandbox, release):
    host = sandbox.container(release=release, lived_in=True)
    probe = Probe(host)
    before = probe.take(deep=True)
    assert before["unknown"] == {}
    login = sandbox.run(["ssh", "-F", sandbox.ssh_config, "-tt", host.name, "sudo true"])
    assert login.returncode == 0, login.stderr
    host.run("systemctl daemon-reload; systemctl restart docker ssh; hostnamectl; iptables -S")
    assert compare(before, probe.take()) == []
    host.reboot()
    after = probe.take(deep=True)
    assert before["boot"] != after["boot"]
    assert compare(before, after) == []
    host.discard()


def test_the_commands_capture_and_compare(cli, lived_in):
    cli(lived_in, "snapshot", "--deep", "--out", "before.json")
    cli(lived_in, "diff", "before.json")
    lived_in.run(r"mkdir -p /opt/app/bin; touch $'/etc/caf\xe9'; ip6tables-legacy -P FORWARD DROP")
    shown = cli(lived_in, "diff", "before.json", status=2).stdout
    for expected in ("/opt/app (directory), and 1 more", "/etc/caf", "-P FORWARD DROP"):
        assert expected in shown
    allow = ["--allow", "/opt/app", "--allow", "/etc/caf?", "--allow", "iptables legacy *"]
    cli(lived_in, "diff", "before.json", *allow)


def test_what_a_firewall_does_by_itself_is_no_difference(bare):
    bare.run(
        "nft -f - && ipset create recent hash:ip timeout 600",
        stdin="""table inet busy {
            counter seen {}
            quota budget { over 900 mbytes }
            set recent { type ipv4_addr; flags dynamic,timeout; timeout 1h; }
            chain out { type filter hook output priority 0;
                counter name seen; quota name budget; counter; update @recent { ip daddr }; }
        }\n""",
    )
    script = """
        curl -s 127.0.0.1:9 || nft list set inet busy recent | grep 127.0.0.1
        ipset add recent 192.0.2.1
        iptables-nft -t nat -A OUTPUT -j ACCEPT; iptables-nft -t nat -F
        iptables-legacy -t raw -S
    """
    assert Probe(bare).after(script) == []


def test_firewall_tables_without_the_programs_that_list_them(lived_in):
    probe = Probe(lived_in)
    whole = probe.take()
    lived_in.run("mv /usr/sbin/xtables-nft-multi /root")
    assert compare(whole, probe.take()) == []
    assert names(probe.after("nft flush chain ip filter INPUT")) == {"nftables ip filter"}
    lived_in.run("mv /root/xtables-nft-multi /usr/sbin; mv /usr/sbin/nft /root")
    assert names(compare(whole, probe.take())) == {"iptables nft ipv4 filter"}
    lived_in.run("rm -r /usr/lib/python3/dist-packages/nftables")
    found = {f["id"]: f.get("unknown") for f in compare(whole, probe.take())}
    assert found == {"inet office": "nft is not installed", "nft ipv4 filter": None}


def test_a_failed_listing_is_neither_equal_nor_absent(bare):
    probe = Probe(bare)
    whole = probe.take()
    bare.write("/usr/local/sbin/ip", "#!/bin/sh\necho broken >&2; exit 1\n", mode=0o755)
    broken = probe.take()
    for before in (whole, broken):
        found = compare(before, broken, allow=["/usr/local/sbin/ip"])
        assert names(found) == {"link *", "address *", "route *", "rule *"}
        assert all("broken" in difference["unknown"] for difference in found)


def test_huge_listings_stay_small_and_a_change_still_shows(bare):
    bare.run("""
        printf 'route add blackhole %s table 9\\n' 10.{0..11}.{0..249}.1 | ip -batch -
        (echo '*filter'; seq -f '-A FORWARD -p tcp --dport %g -j ACCEPT' 3000; echo COMMIT) |
            iptables-nft-restore
        nft add table inet small
    """)
    probe = Probe(bare)
    sections = probe.take()["sections"]
    assert len(str([sections["route"], sections["iptables"], sections["nftables"]])) < 1000
    found = probe.after("""
        ip route replace unreachable 10.0.7.1 table 9
        iptables-nft -R FORWARD 1500 -j DROP
        nft add chain inet small new
    """)
    expected = {"route ipv4 all of table 9", "iptables nft ipv4 filter", "nftables inet small"}
    assert names(found) == expected
    # This makes the table one that iptables can no longer list.
    found = probe.after("nft add rule ip filter FORWARD ct mark set numgen inc mod 2")
    assert names(found) == {"nftables ip filter"}


def test_modules_swap_and_pins_and_that_looking_loads_no_module(sandbox):
    machine = sandbox.vm()
    probe = Probe(machine)
    loaded = machine.run("cut -d' ' -f1 /proc/modules").stdout.split()
    assert "nf_tables" not in loaded
    before = probe.take()
    assert before["unknown"] == {}
    # A map, created and pinned by the bpf system call.
    probe.python(
        "import ctypes, struct\n"
        "call, path = ctypes.CDLL(None).syscall, ctypes.create_string_buffer(b'/sys/fs/bpf/pin')\n"
        "map_ = call(321, 0, struct.pack('4I', 2, 4, 4, 1), 16)\n"
        "assert call(321, 6, struct.pack('QII', ctypes.addressof(path), map_, 0), 16) == 0\n"
    )
    disk = machine.spare_disk
    now = machine.run(f"""
        cut -d' ' -f1 /proc/modules
        (modprobe overlay; mkswap {disk}; swapon {disk}; sysctl -w vm.swappiness=7) > /dev/null
    """)
    assert now.stdout.split() == loaded
    expected = {"module overlay", f"swap {disk}", "bpf /sys/fs/bpf/pin", "sysctl vm.swappiness"}
    assert names(compare(before, probe.take())) == expected
    machine.discard()
