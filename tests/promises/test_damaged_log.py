"""A damaged log never restores a wrong value, and never hides that it is damaged."""

import random
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostundo.deploy.testing.direct import Direct
from hostundo.undo.model.errors import HostundoError
from hostundo.undo.store.ledger import Ledger
from hostundo.undo.store.log import Log, seal

LOG = "/var/lib/hostundo/log.jsonl"
SPEC = """
    files: {/etc/a: {content: ours %d}, /etc/b: {content: ours %d}}
    sysctl: {net.ipv4.tcp_syn_retries: %d}
"""


def prepare(host):
    host.run("echo -n original a > /etc/a; echo -n original b > /etc/b")
    for version in (1, 2, 3):
        Direct(host).apply(SPEC % ((version,) * 3))


def values(host):
    return host.run("cat /etc/a; echo; cat /etc/b; echo; sysctl -n net.ipv4.tcp_syn_retries").stdout


def test_every_cut_and_flip_leaves_only_true_originals(bare):
    prepare(bare)
    data, promised = bare.read(LOG).encode(), int(bare.read("/var/lib/hostundo/log.length"))
    truth = {key: entry.original for key, entry in Ledger(Log(data, promised)).entries.items()}
    assert len(truth) == 4
    bits = random.Random(1)
    lines = data.splitlines(keepends=True)

    def damaged():
        for at in range(len(data)):
            yield at, data[:at]
            yield at, data[:at] + bytes([data[at] ^ 1 << bits.randrange(8)]) + data[at + 1 :]
        for number in range(len(lines)):
            yield len(b"".join(lines[:number])), b"".join(lines[:number] + lines[number + 1 :])

    for at, text in damaged():
        with suppress(HostundoError):  # a flip that makes the format look newer refuses everything
            ledger = Ledger(Log(text, promised))
            assert all(entry.original == truth[key] for key, entry in ledger.entries.items()), at
            assert ledger.log.damage or at >= promised, at


texts = st.text() | st.sampled_from(["\n", "\udcff", ',"crc":"00000000"}'])


@settings(derandomize=True, database=None, deadline=None)
@given(st.dictionaries(texts.filter("crc".__ne__), texts | st.integers(), min_size=1))
def test_any_record_is_one_line_that_reads_back(record):
    record = {**record, "n": 1}
    assert seal(record).count(b"\n") == 1
    assert list(Log(seal(record)).records()) == [record]


def test_a_torn_last_line_is_harmless(bare):
    prepare(bare)
    bare.run(f"truncate -s -9 {LOG}")
    Direct(bare).apply(SPEC % (4, 4, 4))
    bare.run(f"""printf '{{"n":99,"type":"cha' >> {LOG}; hostundo reset --yes --strict""")
    assert values(bare) == "original a\noriginal b\n6\n"


@pytest.mark.parametrize(
    ("damage", "after", "reported"),
    [
        (f"sed -i '3s/change/chXnge/' {LOG}", "original a\noriginal b\n6\n", set()),
        (f"sed -i '/etc.a/s/path/paXh/' {LOG}", "ours 3\noriginal b\n6\n", {"/etc/a"}),
        (f"truncate -s 200 {LOG}", "ours 3\nours 3\n3\n", {"/etc/a", "/etc/b"}),
        (f"rm {LOG}", "ours 3\nours 3\n3\n", {"/etc/a", "/etc/b", "net.ipv4.tcp_syn_retries"}),
    ],
)
def test_with_damage_apply_refuses_and_reset_does_what_it_can(bare, damage, after, reported):
    engine = Direct(bare)
    prepare(bare)
    bare.run(damage)
    for _ in range(2):  # the reset's own records must not paper over the damage
        assert engine.apply(SPEC % (4, 4, 4), "failed")["error"]["code"] == "damaged-log"
        report = engine.ask("reset", "leftovers")
        assert values(bare) == after
        assert {leftover["kind"] for leftover in report["leftovers"]} == {"log"}
        assert reported <= {found["id"] for found in report["differences"]}
    bare.run("hostundo reset --yes --forget && [ ! -e /var/lib/hostundo ]")


@pytest.mark.parametrize("damage", ["rm", "truncate -s 3"])
def test_a_lost_content_is_a_leftover_and_never_a_wrong_file(bare, damage):
    prepare(bare)
    bare.run(f"{damage} $(grep -rlx 'original a' /var/lib/hostundo/contents)")
    [leftover] = Direct(bare).ask("reset", "leftovers")["leftovers"]
    assert (leftover["id"], "saved content" in leftover["reason"]) == ("/etc/a", True)
    assert values(bare) == "ours 3\noriginal b\n6\n"


def test_a_future_format_is_refused_and_left_untouched(bare):
    prepare(bare)
    bare.run(f"""sed -i '1s/"format":1/"format":2/' {LOG}""")
    before, engine = bare.read(LOG), Direct(bare)
    reports = [engine.ask(action, "failed") for action in ("reset", "rollback", "status", "check")]
    reports += [
        engine.ask("reset", "failed", forget=True),
        engine.apply(SPEC % (4, 4, 4), "failed"),
    ]
    assert {report["error"]["code"] for report in reports} == {"newer-log"}
    assert (bare.read(LOG), values(bare)) == (before, "ours 3\nours 3\n3\n")


def test_the_checkpoint_of_a_long_log_hides_no_damage(bare):
    engine = Direct(bare)
    many = ", ".join(f"/etc/many/{number}: {{content: x}}" for number in range(600))
    prepare(bare)
    engine.apply(f"{{name: many, files: {{{many}}}}}")
    with_it = engine.ask("status", "unchanged")
    bare.run("cd /var/lib/hostundo; mv log.checkpoint /root")
    assert engine.ask("status", "unchanged") == with_it
    bare.run(f"mv /root/log.checkpoint /var/lib/hostundo; cp {LOG} /root")
    bare.run(f"sed -i '9s/change/chXnge/' {LOG}")
    assert engine.ask("status", "unchanged")["damage"]
    bare.run(f"cp /root/log.jsonl {LOG}; hostundo rollback --yes; hostundo reset --yes --strict")
    assert values(bare) == "original a\noriginal b\n6\n"
