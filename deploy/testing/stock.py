"""An independent judge of a host's state, which shares no code with hostundo's snapshot."""

import difflib
import re
import shlex
from collections.abc import Sequence
from ipaddress import ip_address
from pathlib import Path

from hostundo.inventories.sandbox import Host

Observation = dict[str, list[str]]

SCRIPT = Path(__file__).with_name("observe.sh").read_text()

TMPFILES_CLEAN = "systemd-tmpfiles-clean"  # a timer starts it 15 minutes after each boot
MOVING_PATHS = (
    f"/run/credentials/{TMPFILES_CLEAN}.service",
    "/run/log/journal",
    "/run/systemd/journal/(streams|seqnum|kernel-seqnum)",
    # These are made anew at each start of a service.
    "/run/systemd/(units|dynamic-uid|propagate|mount-rootfs|unit-root|unit-private-tmp)",
    "/run/systemd/systemd-units-load",  # the time of the last daemon-reload
    "/run/sshd.pid",
    "/run/utmp",  # the rest are records of logins
    "/run/motd.dynamic.*",
    "/run/sudo",
    "/var/lib/(sudo/lectured/.*|wtmpdb/.*|lastlog/.*)",
    "/run/udev",  # udev's notes on devices, written after the event
)
MOVING_LINES = {
    "files": r"/run/systemd/transient\t",  # systemd makes the folder on first use, and keeps it
    "sysctls": r"fs\.(dentry-state|file-nr|inode-nr|inode-state|aio-nr|quota\.)"
    r"|kernel\.(random\.(uuid|entropy_avail)|ns_last_pid|pty\.nr|perf_event_max_sample_rate)"
    r"|net\.netfilter\.nf_conntrack_count",
    # systemd notices these late, and mounts have their own section.
    "units": rf"\S+\.(device|mount) |{TMPFILES_CLEAN}\.",
    "mounts": rf"/run/credentials/{TMPFILES_CLEAN}\.",
}
# Parts of lines that move.
COUNTERS = re.compile(
    r" \[\d+:\d+\]$|\b\w+_timer +[\d.]+|(expires|_lft) \d+sec| (refcnt|direct_packets_stat) \d+"
)
REGENERATED = re.compile(r"^(/run/systemd/generator.*) mtime=\S+")  # by each daemon-reload

PER_BOOT_LINES = {
    "conntrack": r".",
    "files": r"/run/|/var/lib/systemd/(random-seed|timers/)",
    "contents": r"/run/|/var/lib/systemd/random-seed",
    "units": r"(ldconfig|systemd-(journal-catalog-update|sysusers|update-done))\.",  # first boot
    "xattrs": r"/run/|/var/lib/systemd/random-seed",
    "sysctls": r"kernel\.(random\.boot_id|threads-max)|user\.max_|fs\.(epoll|inotify|fanotify)\."
    r"|net\.ipv4\.(tcp_fastopen_key|(tcp|udp)_mem)|net\.core\.netdev_rss_key"
    r"|vm\.(user|admin)_reserve_kbytes|vm\.min_free_kbytes|vm\.lowmem_reserve_ratio",
}
PER_BOOT_PARTS = re.compile(r"^\d+: |@if\d+|\[/\.#\S+\]|,uuid=on")

_unit_files: dict[str, str] = {}  # each listing, by the checksum of the folders that it came from


def observe(host: Host, *, across_boots: bool = False, paths: Sequence[str] = ()) -> Observation:
    """The host's state, as lines by section. `paths` adds folders to the usual ones."""
    settings = f"noise={shlex.quote('|'.join(MOVING_PATHS))} extra_paths=({shlex.join(paths)})\n"
    settings += f"listed={','.join(list(_unit_files))}\n"
    _, *parts = re.split(r"^=== (\S+)\n", host.run(settings + SCRIPT).stdout, flags=re.M)
    seen = {}
    for section, text in zip(parts[::2], parts[1::2], strict=True):
        if section == "unit-files":
            checksum, _, listing = text.partition("\n")
            text = _unit_files.setdefault(checksum, listing)
        elif section == "conntrack":
            text = _translated(text)
        lines = _without(MOVING_LINES.get(section), _in_stable_order(section, text))
        seen[section] = [REGENERATED.sub(r"\1", COUNTERS.sub("", line)) for line in lines]
    return _lasting(seen) if across_boots else seen


def differences(
    before: Observation, after: Observation, *, across_boots: bool = False, ignore: str = ""
) -> list[str]:
    """Lines such as `files: + /etc/new ...`, but for those in which `ignore` finds a match."""
    if across_boots:
        before, after = _lasting(before), _lasting(after)
    found = []
    for section in before:
        lines = list(difflib.unified_diff(before[section], after[section], n=0, lineterm=""))[2:]
        found += [f"{section}: {line[0]} {line[1:]}" for line in lines if line[0] != "@"]
    return [line for line in found if not (ignore and re.search(ignore, line))]


def assert_same(
    before: Observation, after: Observation, *, across_boots: bool = False, ignore: str = ""
) -> None:
    __tracebackhide__ = True
    if found := differences(before, after, across_boots=across_boots, ignore=ignore):
        raise AssertionError("\n".join([f"the host differs in {len(found)} lines:", *found[:200]]))


def _translated(conntrack: str) -> str:
    """The flows under NAT, which go on redirecting packets when their rules are gone.

    All others, such as the test's own logins, come and go.
    """
    flows = set()
    for line in conntrack.splitlines():
        addresses = re.findall(r"\b(?:src|dst)=(\S+)", line)
        ports = re.findall(r"\b[sd]port=(\d+)", line) or [""] * 4
        source, target, answerer, answered = map(ip_address, addresses)
        if (source, target, ports[1]) != (answered, answerer, ports[2]):
            asked, got = f"{source} > {target} {ports[1]}", f"{answered} > {answerer} {ports[2]}"
            flows.add(f"{line.split()[0]} {asked} becomes {got}")
    return "\n".join(flows)


def _in_stable_order(section: str, text: str) -> list[str]:
    if section == "nftables" or "tables-" in section:
        tables = sorted(re.split(r"^(?=table |\*)", re.sub(r"(?m)^#.*\n", "", text), flags=re.M))
        return [line for table in tables for line in table.splitlines() if line]
    lines = text.splitlines()
    return lines if section.startswith("rules") else sorted(lines)


def _without(pattern: str | None, lines: list[str]) -> list[str]:
    return [line for line in lines if not (pattern and re.match(pattern, line))]


def _lasting(seen: Observation) -> Observation:
    lasting = {name: _without(PER_BOOT_LINES.get(name), lines) for name, lines in seen.items()}
    for section in ("links", "addresses", "mounts"):
        lasting[section] = sorted(PER_BOOT_PARTS.sub("", line) for line in seen[section])
    return lasting
