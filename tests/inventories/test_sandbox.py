"""The disposable hosts, and the stock-tool judge, that the other tests rely on."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import testinfra

from hostundo.deploy.testing.stock import assert_same, differences, observe
from hostundo.inventories.sandbox import SUDO_PASSWORD, Sandbox, conda_program
from hostundo.inventories.sandbox.cgroup import unified_hierarchy
from hostundo.inventories.sandbox.machine import wait_until
from hostundo.undo.model.errors import HostundoError

CAP_SYS_MODULE, CAP_SYS_RAWIO, CAP_SYS_TIME = 16, 17, 25
CUT_NETWORK = "ip link set eth0 down"

OWNER = """
import sys
from hostundo.inventories.sandbox import Sandbox
with Sandbox(on_disk=True) as sandbox:
    sandbox.container()
    sandbox.popen(["sleep", "600"])
    print(sandbox.home.parent, sandbox._enclosure.pid, flush=True)
    sys.stdin.readline()
    raise RuntimeError
"""


def ssh(sandbox, target, command, **options):
    return sandbox.run(["ssh", "-F", sandbox.ssh_config, target, command], timeout=60, **options)


def test_each_user_logs_in_with_their_own_rights(sandbox, bare):
    def as_user(user, command, **options):
        return ssh(sandbox, f"{user}@{bare.name}", command, **options).stdout

    assert as_user("root", "hostname") == f"{bare.name}\n"
    assert as_user("admin", "sudo -n whoami") == "root\n"
    assert as_user("keeper", "whoami; sudo -n whoami") == "keeper\n"
    assert as_user("keeper", "sudo -S whoami", input=f"{SUDO_PASSWORD}\n") == "root\n"
    assert as_user("guest", "whoami; sudo -n whoami") == "guest\n"


def test_pyinfra_and_testinfra_reach_a_host_by_name(sandbox, bare):
    done = sandbox.run(["pyinfra", bare.name, "exec", "--", "echo hello > /srv/greeting"])
    assert done.returncode == 0, done.stderr
    outside = testinfra.get_host(f"ssh://{bare.name}", ssh_config=str(sandbox.outside_ssh_config))
    assert outside.file("/srv/greeting").content_string == "hello\n"


def test_the_controller_sees_only_the_sandbox_network(sandbox):
    routes = json.loads(sandbox.run(["ip", "-json", "route"]).stdout)
    assert [route["dst"] for route in routes] == ["198.18.0.0/16"]


def test_scripts_run_without_the_network_and_failures_say_why(bare):
    bare.run(CUT_NETWORK)
    bare.write("/srv/a b/bytes", bytes(range(256)), mode=0o600)
    assert bare.run("stat -c '%a %s' '/srv/a b/bytes'").stdout == "600 256\n"
    assert bare.read("/srv/a b/bytes").encode(errors="surrogateescape") == bytes(range(256))
    with pytest.raises(HostundoError, match=r"(?s)status 3.*stdout\n42.*stderr\n43"):
        bare.run("echo $((41 + 1)); echo $((42 + 1)) >&2; exit 3")
    with pytest.raises(HostundoError, match="did not finish"):
        bare.run("sleep 60", timeout=0.3)


def test_a_line_that_fails_ends_the_script(bare):
    script = "echo first\n(exit 4)\necho last"
    with pytest.raises(HostundoError, match="status 4"):
        bare.run(script)
    done = bare.run(script, check=False)
    assert (done.returncode, done.stdout) == (4, "first\n")
    assert bare.run(f"set +e\n{script}").stdout == "first\nlast\n"
    assert bare.run("yes | head -n 1").stdout == "y\n"  # pipefail would fail on its SIGPIPE


def test_a_container_cannot_change_the_kernel_that_it_shares(sandbox, bare):
    # Each probe would be harmless if it were allowed. The swap file does not exist.
    probe = """
        grep CapBnd /proc/self/status | cut -f 2
        for key in net/ipv4/ip_forward vm/swappiness kernel/panic fs/file-max; do
            if test -w /proc/sys/$key; then echo $key; fi
        done
        python3 -c 'import ctypes, errno
ctypes.CDLL(None, use_errno=True).swapoff(b"/absent")
print(errno.errorcode[ctypes.get_errno()])'
    """
    for done in bare.run(probe), ssh(sandbox, bare.name, probe):
        capabilities, *rest = done.stdout.split()
        forbidden = 1 << CAP_SYS_MODULE | 1 << CAP_SYS_RAWIO | 1 << CAP_SYS_TIME
        assert int(capabilities, 16) & forbidden == 0
        assert rest == ["net/ipv4/ip_forward", "EPERM"]


@pytest.mark.parametrize(
    ("release", "python"), [("bullseye", "3.9."), ("bookworm", "3.11."), ("trixie", "3.13.")]
)
def test_a_lived_in_host_is_stable_when_idle_and_over_a_reboot(sandbox, release, python):
    host = sandbox.container(release=release, lived_in=True)
    assert python in host.run("python3 --version").stdout
    assert host.run("systemctl is-system-running").stdout == "running\n"
    assert host.read("/run/docker/loaded.json") == host.read("/etc/docker/daemon.json")
    before = observe(host)
    assert "policy drop" in "".join(before["nftables"])
    for family in ("iptables", "ip6tables"):
        assert "DNAT" in "".join(before[f"{family}-nft"])
        assert "no telnet" in "".join(before[f"{family}-legacy"])
    forwarding = {"net.ipv4.ip_forward = 0", "net.ipv4.conf.eth0.forwarding = 1"}
    assert forwarding <= set(before["sysctls"])

    assert ssh(sandbox, f"admin@{host.name}", "sudo systemctl daemon-reload").returncode == 0
    assert_same(before, observe(host))

    host.run("nft flush ruleset; touch /run/lost /srv/kept")
    host.reboot()
    assert ssh(sandbox, host.name, "test -e /srv/kept -a ! -e /run/lost").returncode == 0
    assert_same(before, observe(host), across_boots=True)
    host.discard()


def test_the_judge_sees_every_kind_of_change(lived_in):
    before = observe(lived_in)
    changes = {
        "touch /etc/issue": "files: + /etc/issue\t",
        "chmod 600 /etc/fstab": "files: + /etc/fstab\tfile 600",
        "echo >> /etc/hosts": "contents: + /etc/hosts",
        "setfacl -m u:guest:r /etc/motd": "xattrs: + /etc/motd\tsystem.posix_acl_access",
        "setfattr -n user.note -v 1 /opt": "xattrs: + /opt\tuser.note",
        "sysctl net.core.somaxconn=7": "sysctls: + net.core.somaxconn = 7",
        "nft add table inet added": "nftables: + table inet added",
        "ip6tables-nft -N ADDED": "ip6tables-nft: + :ADDED",
        "iptables-legacy -F": "iptables-legacy: - -A INPUT",
        "ip link set eth0 mtu 1400": "links: + 2: eth0",
        "ip address add 192.0.2.1/32 dev lo": "addresses: + 1: lo",
        "ip -6 route add blackhole 2001:db8::/64 table 9": "routes-ipv6: + blackhole",
        "ip rule add priority 9 table 9": "rules-ipv4: + 9:",
        "systemctl disable containerd": "unit-files: + containerd.service disabled",
        "systemctl stop docker.socket": "units: - docker.service",
        "mount -t tmpfs none /mnt": "mounts: + /mnt",
        "ip netns add pod": "files: + /run/netns/pod",
        "echo strace hold | dpkg --set-selections": "packages: + strace",
    }
    lived_in.run(" && ".join(changes))
    found = "\n".join(differences(before, observe(lived_in)))
    assert [line for line in changes.values() if line not in found] == []


def test_the_judge_ignores_the_order_of_tables(bare):
    bare.run("nft 'add table inet a; add table inet b'")
    before = observe(bare)
    bare.run("nft 'delete table inet a; add table inet a'")
    assert_same(before, observe(bare))


def test_a_frozen_host_answers_only_once_thawed(sandbox, bare):
    bare.freeze()
    hurried = ["ssh", "-F", sandbox.ssh_config, "-o", "ConnectTimeout=1", bare.name, "true"]
    assert "timed out" in sandbox.run(hurried).stderr
    bare.thaw()
    assert ssh(sandbox, bare.name, "true").returncode == 0


def test_hosts_behind_the_relay_keep_their_own_identities():
    with Sandbox(round_trip_ms=10) as sandbox:
        hosts = sandbox.containers(2)
        assert hosts[0].public_key != hosts[1].public_key
        for host in hosts:
            large = "x" * 1_000_000
            assert ssh(sandbox, host.name, "hostname; cat", input=large).stdout == (
                f"{host.name}\n{large}"
            )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "a b"}, "cannot name a sandbox host"),
        ({"release": "potato"}, "no sandbox image of 'potato'"),
    ],
)
def test_bad_requests_are_refused(sandbox, options, message):
    with pytest.raises(HostundoError, match=message):
        sandbox.container(**options)


@pytest.mark.parametrize("end", ["exception", "interrupt", "kill", "kill with the warden"])
def test_nothing_outlives_its_owner(end):
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", OWNER], text=True, **pipes) as owner:
        name, warden = owner.stdout.readline().split()
        folder = Path(name)
        cgroup = unified_hierarchy() / f"hostundo-sandbox-{folder.name}"
        assert "populated 1" in (cgroup / "cgroup.events").read_text()
        if end == "kill with the warden":
            os.kill(int(warden), signal.SIGKILL)
        if end != "exception":
            owner.send_signal(signal.SIGINT if end == "interrupt" else signal.SIGKILL)

    def gone():
        if end == "kill with the warden":
            with Sandbox():
                pass
        return not folder.exists()

    wait_until(gone, "the sandbox to go")
    assert not cgroup.exists()
    assert folder.name not in Path("/proc/self/mounts").read_text()


@pytest.mark.vm
def test_a_virtual_machine_has_its_own_kernel_and_loses_unsynced_writes(sandbox):
    vm = sandbox.vm(lived_in=True)
    assert ssh(sandbox, vm.name, "hostname").stdout == f"{vm.name}\n"
    assert "/swapfile" in vm.read("/proc/swaps")
    vm.run(f"{CUT_NETWORK} && modprobe zram && test -b /dev/zram0 -a -b {vm.spare_disk}")
    with pytest.raises(HostundoError, match="did not finish"):
        vm.run("sleep 60", timeout=0.3)
    vm.write("/srv/synced", bytes(range(256)))
    vm.run("sync; echo text > /srv/unsynced")
    vm.power_cut()
    vm.boot()
    assert ssh(sandbox, vm.name, "cat /srv/unsynced; wc -c < /srv/synced").stdout == "256\n"
    vm.discard()


@pytest.mark.node
def test_coredns_runs_when_copied_into_a_container(bare):
    bare.write("/usr/bin/coredns", conda_program("coredns").read_bytes(), mode=0o755)
    assert "CoreDNS" in bare.run("coredns -version").stdout


@pytest.mark.node
@pytest.mark.vm
def test_the_node_flavour_has_the_programs_and_starts_none(sandbox):
    vm = sandbox.vm(flavour="node")
    vm.run("type containerd runc podman busybox kdig bpftool kubelet coredns /usr/lib/cni/bridge")
    vm.run("type ipvsadm conntrack kube-proxy")
    assert vm.run("kubeadm version -o short").stdout.startswith("v1.")
    assert vm.run("systemctl list-units --no-legend 'containerd*' 'podman*' 'cni*'").stdout == ""
    vm.discard()
