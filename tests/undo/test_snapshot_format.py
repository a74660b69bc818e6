"""Snapshots as files, allowlist entries and the rendering of differences. These need no host."""

import copy
import json
import re
from pathlib import Path

import pytest

from hostundo.undo.model.errors import HostundoError
from hostundo.undo.snapshot import allowlist
from hostundo.undo.snapshot.compare import compare
from hostundo.undo.snapshot.format import dumps, loads
from hostundo.undo.snapshot.show import lines
from tests.support.probe import names

FIXTURES = Path(__file__).parents[1] / "fixtures/format-1"
TEXT = (FIXTURES / "snapshot-before.json").read_text()


@pytest.fixture
def before():
    return loads(TEXT, "before")


@pytest.fixture
def after():
    return loads((FIXTURES / "snapshot-after.json").read_text(), "after")


def test_format_1_still_opens_and_compares(before, after):
    shown = [f"{symbol} {text}".strip() for symbol, text in lines(compare(before, after))]
    assert shown == (FIXTURES / "snapshot-differences.txt").read_text().splitlines()


def test_a_file_is_stable_json_with_one_entry_a_line(before):
    assert dumps(before) == TEXT
    entries = sum(map(len, before["sections"].values()))
    assert sum(line.startswith("  ") for line in TEXT.splitlines()) == entries


def test_a_file_that_an_editor_or_jq_has_saved(before):
    assert loads("\ufeff" + TEXT.replace("\n", "\r\n"), "a") == before
    assert loads(json.dumps(before, indent=2, sort_keys=True), "a") == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a hostundo snapshot"),
        ("version: 1\n", "is not a hostundo snapshot"),
        ("[" * 100_000, "is not a hostundo snapshot"),
        ('{"format": 1}', '"deep" is missing or damaged'),
        (TEXT[: len(TEXT) // 2], "is cut short or damaged at line"),
        (TEXT[:-2], "is cut short or damaged at line"),
        (TEXT.replace('"path": {', '"path": {"/x": 5,'), '"sections" is missing or damaged'),
        ('{"format": 2, "new": []}', "of format 2, and this hostundo reads up to format 1"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_refused_by_name(text, message):
    with pytest.raises(HostundoError, match=f"^a.json .*{message}"):
        loads(text, "a.json")


@pytest.mark.parametrize("entry", ["", "var/lib/x", "file /x", "unit", "path x", "/a\n/b"])
def test_a_bad_allowlist_entry_is_refused(before, entry):
    with pytest.raises(HostundoError, match="the allowlist entry"):
        compare(before, before, allow=[entry])


@pytest.mark.parametrize(
    ("entry", "hidden"),
    [
        ("/opt/app", {"path /opt/app", "path /opt/app/bin", "path /opt/app/bin/run"}),
        ("path /opt/app/*", {"path /opt/app/bin", "path /opt/app/bin/run"}),
        ("/opt/*/r?n", {"path /opt/app/bin/run"}),
        ("/opt/ap", set()),
        ("/etc/fstab  # edited by hand", {"path /etc/fstab"}),
        ("path.mode /etc/hosts", {"path /etc/hosts"}),
        ("path.owner /etc/hosts", set()),
        ("unit docker.*", {"unit docker.service"}),
        ("across-boots unit docker.*", set()),
        ("iptables nft ipv4 *", {"iptables nft ipv4 filter"}),
    ],
)
def test_an_entry_hides_just_what_it_names(before, after, entry, hidden):
    everything = names(compare(before, after))
    left = names(compare(before, after, allow=[entry]))
    assert (everything - left, left - everything) == (hidden, set())


def test_run_counts_only_within_one_boot(before):
    later = copy.deepcopy(before)
    later["sections"]["path"]["/run/new"] = later["sections"]["path"]["/run"]
    assert names(compare(before, later)) == {"path /run/new"}
    assert compare(before, {**later, "boot": "another"}) == []


def test_every_built_in_entry_gives_its_reason():
    text = Path(allowlist.__file__).with_name("allowlist.txt").read_text()
    entries = [line for line in text.splitlines() if line and not line.startswith("#")]
    assert len(entries) == len(set(allowlist.built_in()))
    assert [line for line in entries if not re.search(r"\S +# \w+", line)] == []
