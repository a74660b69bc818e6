"""Times the reset of a full node. Run it as root: `python -m benchmarks.cleanup [PODS]`."""

import json
import sys

from hostundo.deploy.testing.direct import Direct
from hostundo.inventories.sandbox import Sandbox
from tests.support.node import LAYERS, UNITS

FULL = {"pods": 110, "mounts": 500, "rules": 10_000, "files": 200_000}

# Each pod is a scope of three processes in its own slice, with a namespace and a veth pair.
NODE = r"""
systemctl start containerd kubelet
ip link add cni0 up type bridge
for pod in $(seq {pods}); do
    ip netns add cni-$pod
    ip link add veth$pod master cni0 up type veth peer name eth0 netns cni-$pod
    systemd-run --quiet --scope --slice=kubepods-pod$pod.slice \
        nsenter --net=/run/netns/cni-$pod sh -c 'sleep 1d & sleep 1d & wait' &> /dev/null &
done
until [ "$(pgrep -cf '^sleep 1d')" = $(({pods} * 2)) ]; do sleep 0.2; done
python3 - <<'END'
import os, subprocess
for number in range({mounts}):
    folder = f"/var/lib/kubelet/pods/{{number % {pods}}}/volumes/{{number}}"
    os.makedirs(folder)
    how = ["--bind", "/srv/data"] if number % 2 else ["-t", "tmpfs", "tmpfs"]
    subprocess.run(["mount", *how, folder], check=True)
for number in range({files}):
    folder = f"{layers}/{{number // 1000}}/fs/{{number // 10}}"
    if number % 10 == 0:
        os.makedirs(folder)
    with open(f"{{folder}}/{{number}}", "wb") as file:
        file.write(b"x" * 100)
chains = [f"KUBE-SVC-{{number}}" for number in range({rules} // 2)]
lines = ["*nat", *(f":{{chain}} - [0:0]" for chain in ["KUBE-SERVICES", *chains])]
for number, chain in enumerate(chains):
    address = f"{{number // 250}}.{{number % 250 + 1}}"
    comment = f"-m comment --comment service-{{number}}"
    lines.append(f"-A KUBE-SERVICES -d 10.96.{{address}} {{comment}} -j {{chain}}")
    lines.append(f"-A {{chain}} -p tcp {{comment}} -j DNAT --to-destination 10.244.{{address}}:80")
lines += ["-A OUTPUT -j KUBE-SERVICES", "COMMIT", ""]
subprocess.run(["iptables-restore", "--noflush"], input="\n".join(lines).encode(), check=True)
END
sync
"""

MEASURE = """python3 - <<'END'
import json, resource, subprocess, time
start = time.perf_counter()
done = subprocess.run(["hostundo", "reset", "--yes", "--strict"], capture_output=True, text=True)
seconds = time.perf_counter() - start
assert done.returncode == 0, done.stdout[-3000:] + done.stderr
print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))
END"""


def main() -> None:
    pods = int(sys.argv[1]) if sys.argv[1:] else FULL["pods"]
    size = {name: number * pods // FULL["pods"] for name, number in FULL.items()}
    for place in ("in memory", "on disk"):
        measure(size, place)


def measure(size: dict[str, int], place: str) -> None:
    with Sandbox(on_disk=place == "on disk") as sandbox:
        host = sandbox.container()
        host.run(UNITS)
        Direct(host).apply("extends: [kubernetes-claim]")
        host.run(NODE.format(layers=LAYERS, **size), timeout=1800)
        seconds, kilobytes = json.loads(host.run(MEASURE, timeout=1800).stdout)
        host.run("grep precious /srv/data/deep/file")
    node = ", ".join(f"{number:,} {name}" for name, number in size.items())
    print(f"{node}, {place}: {seconds:.1f} s, {kilobytes / 1000:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
