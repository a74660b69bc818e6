"""The store keeps every content that the log still names, and no copy that it should not."""

import json
import pickle
import re
from pathlib import Path
from zlib import crc32

from hostundo.deploy.testing.direct import Direct
from hostundo.undo import VERSION
from hostundo.undo.store.ledger import Ledger
from hostundo.undo.store.log import Log
from tests.support import node
from tests.support.guard import TOKEN

HOME = "/var/lib/hostundo"
EVERY_KIND = (Path(__file__).parents[1] / "fixtures/format-1/spec.yaml").read_text()
FIREWALL_SERVICE = "name: service\nunits: {nftables.service: {running: false}}"
RECORDED = "useradd recorded; echo recorded > /etc/issue; nft add table ip recorded"


def test_kinds_name_all_their_contents(lived_in):
    """The judge knows no kind: it takes any SHA-256 in an entry for the name of a content."""
    engine = Direct(lived_in)
    lived_in.write("/var/lib/kubelet/earlier", "from before the claim")
    engine.apply(FIREWALL_SERVICE)
    engine.apply(EVERY_KIND)
    engine.ask("record", name="work", command=["sh", "-ec", RECORDED])
    engine.apply("name: last\nfiles: {/etc/last: {content: x}}")

    ever_saved = set(lived_in.read(f"{HOME}/contents.list").split())
    stored = set(lived_in.run(f"ls {HOME}/contents").stdout.split())
    kinds = set()
    for key, entry in Ledger(Log(lived_in.read(f"{HOME}/log.jsonl").encode())).entries.items():
        names = ever_saved.intersection(re.findall("[0-9a-f]{64}", json.dumps(entry)))
        assert names <= stored, key
        kinds.update([key.kind] if names else [])
    assert kinds >= {"path", "edit", "claim", "flush", "ruleset", "recording", "unit"}


def test_a_guarded_reset_of_a_node_copies_no_credential_from_the_spec(bare):
    bare.run(node.UNITS)
    token = "files: {/etc/kubernetes/bootstrap-kubelet.conf: {content: hunter2}}"
    Direct(bare).apply(node.SPEC + token)
    assert Direct(bare).ask("reset", token=TOKEN)["guard"] == "armed"
    assert bare.run(f"grep -rl hunter2 {HOME} /etc", check=False).stdout == ""


def test_a_checkpoint_with_other_classes_is_ignored(bare):
    engine = Direct(bare)
    engine.apply("files: {/etc/ours: {content: x}}")
    status = engine.ask("status", "unchanged")
    of_a_moved_class = b"chostundo.undo.resource\nEntry\n."
    for version in ("0.1.0", VERSION):
        for pickled in (of_a_moved_class, pickle.dumps((0, 0, 0, {"last_run": {"run": 9}}))):
            data = f"{version}\n".encode() + pickled
            bare.write(f"{HOME}/log.checkpoint", crc32(data).to_bytes(4, "big") + data)
            assert engine.ask("status", "unchanged") == status


def test_a_rollback_that_can_log_no_step_keeps_the_log_for_a_retry(bare):
    engine = Direct(bare)
    engine.apply("files: {/etc/ours: {content: x}}")
    engine.apply("name: default")
    bare.run("mkfifo /etc/ours")
    engine.ask("rollback", "leftovers")
    bare.run("rm /etc/ours; hostundo rollback --yes")
    assert bare.read("/etc/ours") == "x"
