"""A host that an earlier release prepared is reset by this one. The fixtures never change."""

import re
from pathlib import Path

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.undo.store.ledger import Ledger
from hostundo.undo.store.log import Log

FIXTURES = Path(__file__).parents[1] / "fixtures/format-1"
HOME = FIXTURES / "home"


def without_times(seen):
    return {**seen, "files": [re.sub(r" mtime=\S+", "", line) for line in seen["files"]]}


def test_a_log_of_format_1_opens_whole_and_is_undone(sandbox):
    ledger = Ledger(Log((HOME / "log.jsonl").read_bytes(), int((HOME / "log.length").read_text())))
    assert not ledger.log.damage
    assert ledger.log.count == len((HOME / "log.jsonl").read_text().splitlines())

    host = sandbox.container(lived_in=True)
    host.write("/etc/hostname", "fixture\n")
    host.write("/root/boot", f"{ledger.last_run['boot']}\n")
    host.run("umount -q /proc/sys/kernel/random/boot_id || true")
    host.run("mount --bind /root/boot /proc/sys/kernel/random/boot_id")
    original = observe(host)
    Direct(host).apply((FIXTURES / "spec.yaml").read_text())
    host.run("cd /var/lib/hostundo; rm -r contents* log.*; mkdir /var/lib/kubelet")
    host.run("sed -i '/^# witness/d' /usr/local/sbin/hostundo")  # that release wrote none
    for path in filter(Path.is_file, HOME.rglob("*")):
        host.write(f"/var/lib/hostundo/{path.relative_to(HOME)}", path.read_bytes(), mode=0o600)

    host.run("hostundo check && hostundo reset --yes")
    assert_same(without_times(original), without_times(observe(host)))
    host.discard()
