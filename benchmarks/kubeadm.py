"""Counts what `kubeadm reset` and `hostundo reset` leave of the same node, by stock tools.

Run it as root: `python -m benchmarks.kubeadm`. kubeadm does not set out to undo a host's
preparation, so its count is given against the prepared host as well.
"""

from collections import Counter

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import Observation, differences, observe
from hostundo.inventories.sandbox import Sandbox
from tests.support import real_node
from tests.support.node import succeeds

RESETS = {"kubeadm reset": "kubeadm reset --force", "hostundo reset": "hostundo reset --yes"}
PATHS = [real_node.DATA]


def count(before: Observation, after: Observation, title: str) -> str:
    """Lines that are new or changed. A file counts once, and a rescued copy does not count."""
    ours = "|hostundo" if title.startswith("kubeadm") else "|hostundo-rescued"
    lines = differences(before, after, ignore=f"^(contents|xattrs):{ours}")
    sections = Counter(line.partition(":")[0] for line in lines if line.split()[1] == "+")
    detail = ", ".join(f"{number} {section}" for section, number in sections.most_common())
    return f"{sum(sections.values()):4}  {detail}"


def main() -> None:
    with Sandbox() as sandbox:
        for runtime in ("running", "killed"):
            for title, command in RESETS.items():
                host = sandbox.vm(flavour="node")
                host.run(real_node.BEFORE)
                unprepared = observe(host, paths=PATHS)
                Direct(host).apply(real_node.SPEC)
                prepared = observe(host, paths=PATHS)
                real_node.start(host)
                if runtime == "killed":
                    host.run(real_node.KILL_CONTAINERD)
                status = host.run(command, check=False, timeout=900).returncode
                after = observe(host, paths=PATHS)
                serving = "still serves" if succeeds(host, real_node.SERVES) else "is gone"
                print(f"{title}, containerd {runtime}: exit {status}, the hostPort {serving}")
                print(
                    f"  against the unprepared host {count(unprepared, after, title)}", flush=True
                )
                if title.startswith("kubeadm"):
                    print(
                        f"  against the prepared host   {count(prepared, after, title)}", flush=True
                    )
                host.discard()


if __name__ == "__main__":
    main()
