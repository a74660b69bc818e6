"""Preparation where only a kernel of the host's own can show it."""

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.inventories.sandbox.images import root_image

SPEC = """
modules: [overlay, br_netfilter]
swap: false
sysctl:
  net.bridge.bridge-nf-call-iptables: 0
  net.ipv4.ip_forward: 1
  vm.dirty_bytes: 50000000
  vm.swappiness: 1
network:
  links: {local0: {kind: dummy, addresses: [169.254.10.10/32, "fd00::a/128"]}}
  routes: [{to: default, via: 198.18.0.1, table: 7}]
  rules: [{priority: 100, from: 169.254.10.10, table: 7}]
commands:
  stamp: {check: test -e /opt/stamp, do: touch /opt/stamp, undo: rm /opt/stamp}
"""
HOLDS = """
set -x
swaps=$(swapon --show); [ -z "$swaps" ]
grep '^overlay ' /proc/modules
cd /proc/sys
[ "$(cat net/bridge/bridge-nf-call-iptables net/ipv4/ip_forward vm/dirty_bytes vm/swappiness |
    xargs)" = "0 1 50000000 1" ]
ip -brief address show local0 | grep 169.254.10.10/32 | grep fd00::a/128
ip route get 203.0.113.1 from 169.254.10.10 | grep 'via 198.18.0.1 .*table 7'
failed=$(systemctl --failed --no-legend); [ -z "$failed" ]
hostundo check
"""
ZRAM_FILES = (
    "/lib/systemd/system-generators/zram-generator",
    "/lib/systemd/system/systemd-zram-setup@.service",
    "/lib/systemd/system/zramswap.service",
    "/usr/sbin/zramswap",
)
# The root disk has no partitions, so systemd's own GPT generator is pointed at the spare one.
GPT_SWAP = r"""
printf 'label: gpt\n,8M,L\n,16M,S\n' | sfdisk --quiet /dev/vdb
udevadm settle
mkswap --quiet /dev/vdb2
mkdir -p /etc/systemd/system-generators
cat > /etc/systemd/system-generators/systemd-gpt-auto-generator << 'END'
#!/bin/sh
ln -sfn /dev/block/$(cat /sys/class/block/vdb1/dev) /run/systemd/volatile-root
exec /lib/systemd/system-generators/systemd-gpt-auto-generator "$@"
END
chmod +x /etc/systemd/system-generators/*
"""
# systemd ignores GPT swap while fstab has any, so commenting that out alone would turn it on.
OTHER_SWAP = r"""
for file in /in-fstab /by-unit /by-script; do
    head -c 4M /dev/zero > $file; chmod 600 $file; mkswap --quiet $file
done
echo '/in-fstab none swap pri=5 0 0' >> /etc/fstab
printf '[Swap]\nWhat=/by-unit\nPriority=6\n' > '/etc/systemd/system/by\x2dunit.swap'
printf '[Unit]\nBefore=network.target\n[Service]\nType=oneshot\nExecStart=%s\n' \
    'swapon -p 7 /by-script' > /etc/systemd/system/by-script.service
printf '[zram0]\nzram-size = 16\nswap-priority = 8\n' > /etc/systemd/zram-generator.conf
systemctl add-wants multi-user.target 'by\x2dunit.swap' by-script.service
systemctl start 'by\x2dunit.swap' by-script.service dev-zram0.swap \
    'in\x2dfstab.swap'
"""
HOSTS_OWN_SYSCTLS = """
echo net.ipv4.ip_forward=0 >> /etc/sysctl.conf
ln -sf ../sysctl.conf /etc/sysctl.d/99-sysctl.conf
"""


def swaps(host):
    return sorted(host.run("swapon --show=NAME,PRIO --raw --noheadings").stdout.splitlines())


def add_zram_programs(host):
    root = root_image("bookworm", ("systemd-zram-generator", "zram-tools"))
    for path in ZRAM_FILES:
        mode = 0o644 if path.endswith(".service") else 0o755
        host.write(path, (root / path[1:]).read_bytes(), mode)


@pytest.fixture
def own_vm(sandbox):
    host = sandbox.vm()
    yield host
    host.discard()


@pytest.mark.vm
def test_all_holds_after_a_reboot_and_is_gone_after_reset(own_vm):
    host, engine = own_vm, Direct(own_vm)
    add_zram_programs(host)
    host.run(GPT_SWAP + OTHER_SWAP + HOSTS_OWN_SYSCTLS)
    every_swap = ["/by-script 7", "/by-unit 6", "/dev/zram0 8", "/in-fstab 5"]
    assert swaps(host) == every_swap
    before = observe(host)

    engine.apply(SPEC)
    host.run(HOLDS)
    host.reboot()
    host.run(HOLDS)
    host.run("test -e /run/systemd/generator.late/dev-vdb2.swap")
    turned_on = host.run("journalctl --boot --dmesg --grep 'Adding .* swap' --output cat").stdout
    assert [line.split()[4] for line in turned_on.splitlines()] == ["/by-script."]

    # What the host would set at boot wins over what was recorded in an earlier one.
    host.run("echo vm.swappiness=33 > /etc/sysctl.d/50-admin.conf")
    report = engine.ask("reset")
    # The stock tools loaded modules in the first boot.
    foreign = [found["id"] for found in report["differences"] if found["kind"] != "module"]
    assert foreign == ["/etc/sysctl.d/50-admin.conf", "vm.swappiness"]
    assert swaps(host) == every_swap
    assert host.run("sysctl -n vm.swappiness").stdout == "33\n"
    host.run("rm /etc/sysctl.d/50-admin.conf; sysctl vm.swappiness=60")
    assert_same(before, observe(host), across_boots=True)
    host.reboot()
    assert_same(before, observe(host), across_boots=True)


@pytest.mark.vm
def test_refusals_and_what_undo_must_spare(own_vm):
    host, engine = own_vm, Direct(own_vm)
    add_zram_programs(host)
    host.run(
        GPT_SWAP
        + """
        printf 'blacklist sctp\ninstall rtnl-link-vlan /bin/false\n' > /etc/modprobe.d/site.conf
        printf 'SIZE=16\nPRIORITY=9\n' > /etc/default/zramswap
        systemctl enable --now zramswap
        systemctl start dev-vdb2.swap
    """
    )
    loaded = host.run("cut -d ' ' -f 1 /proc/modules | sort").stdout
    refused = engine.apply(
        """
        modules: [sctp, no_such_module, fs-overlay]
        network: {links: {blue: {kind: vlan, parent: eth0, id: 7}, fine: {kind: dummy}}}
        """,
        "blocked",
    )
    assert {found["id"]: found["code"] for found in refused["blockers"]} == {
        "sctp": "module-forbidden",
        "no_such_module": "unknown-module",
        "fs_overlay": "module-alias",
        "blue": "unknown-link-kind",
    }
    assert host.run("cut -d ' ' -f 1 /proc/modules | sort").stdout == loaded

    dirty = host.run("sysctl vm.dirty_bytes vm.dirty_ratio").stdout
    engine.apply(SPEC)
    assert swaps(host) == []
    host.run(
        """
        ip netns add theirs; ip -n theirs link add name one type dummy
        ip link add name two type bridge
    """
    )
    report = engine.ask("reset", None)
    assert (report["leftovers"], report["outcome"]) == ([], "done")
    notes = {note["id"]: note["message"] for note in report["notes"]}
    assert (
        "the link one uses it" in notes["dummy"] and "the link two uses it" in notes["br_netfilter"]
    )
    host.run("ip -n theirs link show one && ip link show two && ! grep overlay /proc/modules")
    assert host.run("sysctl vm.dirty_bytes vm.dirty_ratio").stdout == dirty
    assert swaps(host) == ["/dev/vdb2 -2", "/dev/zram0 9"]


@pytest.mark.vm
def test_swap_stays_on_when_memory_could_not_take_it_back(own_vm):
    own_vm.run("""
        mkswap --quiet /dev/vdb; swapon /dev/vdb
        mount -t tmpfs tmpfs /mnt
        systemd-run --wait --quiet -p MemoryMax=16M dd if=/dev/zero of=/mnt/out bs=1M count=100
        free=$(awk '/MemAvailable/ { print $2 }' /proc/meminfo)
        sysctl vm.swappiness=0 vm.nr_hugepages=$((free / 2048 - 40))
    """)
    assert "no-memory" in Direct(own_vm).blockers("swap: false")
