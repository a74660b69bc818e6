"""Times the snapshot on sandbox hosts. Run it as root: `python -m benchmarks.snapshot`."""

import json

from hostundo.inventories.sandbox import Host, Sandbox
from tests.support.probe import Probe

RUNS = 5

# The engine has loaded these modules already. Our own are compiled from source, as in an apply.
MEASURE = """
import hashlib, json, re, resource, subprocess, time, typing
start = time.perf_counter()
from hostundo.undo.snapshot import capture, format
snapshot = capture.take(deep={deep})
size = len(format.dumps(snapshot))
seconds = time.perf_counter() - start
assert not snapshot["unknown"], snapshot["unknown"]
print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, size]))
"""
FILL = """python3 - <<'END'
import os
for number in range({count}):
    folder = f"{top}/{{number // 1000}}/diff/{{number // 100}}"
    if number % 100 == 0:
        os.makedirs(folder, exist_ok=True)
    with open(f"{{folder}}/file-{{number}}.data", "wb") as file:
        file.write(os.urandom({size}))
        file.truncate({sparse} or {size})
END"""
SHA256SUM = """
TIMEFORMAT=%R
time find /etc /opt /run /usr/local /var/lib -type f -print0 | xargs -0 sha256sum > /dev/null
"""
ROUTES = "printf 'route add %s dev eth0 table 9\\n' 10.{0..1}.{0..199}.{0..249} | ip -batch -"
IPTABLES = """(echo '*filter'
seq -f '-A FORWARD -p tcp --dport %g -m comment --comment service -j ACCEPT' 20000
echo COMMIT) | iptables-nft-restore --noflush"""
NFTABLES = """nft add table inet big; nft add chain inet big c
seq -f 'add rule inet big c tcp dport %g counter accept' 20000 | nft -f -"""


def files(count: int, top: str = "/var/lib/data", size: int = 4096, sparse: int = 0) -> str:
    return FILL.format(count=count, top=top, size=size, sparse=sparse)


# Each host: how to make it, and whether to take a deep snapshot too.
HOSTS = {
    "lived-in host": ("true", True),
    "10,000 files of 4 kB": (files(10_000), True),
    "100,000 files of 4 kB": (files(100_000), True),
    "500 files of 1 MB": (files(500, size=10**6), True),
    "100,000 routes": (ROUTES, False),
    "20,000 iptables rules": (IPTABLES, False),
    "20,000 nftables rules": (NFTABLES, False),
    "50 GB in 200,000 container files": (
        files(200_000, "/var/lib/docker/overlay2", size=0, sparse=250_000),
        False,
    ),
}


def measure(host: Host, title: str, deep: bool) -> None:
    probe = Probe(host)
    runs = [json.loads(probe.python(MEASURE.format(deep=deep))) for _ in range(RUNS)]
    seconds, kilobytes, size = min(runs)
    line = f"{title:34} {'deep' if deep else 'default':8} {seconds:6.3f} s"
    line += f" {kilobytes / 1000:5.0f} MB in memory {size / 1e6:6.2f} MB as a file"
    if deep:
        floor = min(float(host.run(SHA256SUM).stderr.split()[-1]) for _ in range(RUNS))
        line += f"   sha256sum {floor:.3f} s, ratio {seconds / floor:.2f}"
    print(line, flush=True)


def main() -> None:
    with Sandbox() as sandbox:
        for title, (script, also_deep) in HOSTS.items():
            host = sandbox.container(lived_in=True)
            host.run(f"set -o pipefail\n{script}", timeout=600)
            measure(host, title, deep=False)
            if also_deep:
                measure(host, title, deep=True)
            host.discard()


if __name__ == "__main__":
    main()
