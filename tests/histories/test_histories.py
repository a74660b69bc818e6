"""The engine keeps its promises through thousands of histories, on a host in memory."""

from functools import partial
from itertools import count

import pytest

from tests.histories.judge import check
from tests.histories.memory_host import CONFIGURATION, WATCHED, Fault, MemoryHost
from tests.histories.moves import Move, history, ways_out
from tests.support.memory_disk import OutOfBounds
from tests.support.memory_engine import run_as_engine

BATCH = 150
FAMILIES = {
    "calm": {},
    "kills": {"faults": ["kills"]},
    "failed writes": {"faults": ["failed writes"]},
    "full disks": {"faults": ["full disks"]},
    "guarded": {"guarded": True},
    "guarded with faults": {"guarded": True, "faults": ["kills", "failed writes"]},
    "fault upon fault": {"faults": ["kills", "failed writes"], "recovers": False},
}

WEB = {"running": True, "restart_on": [WATCHED]}
FIRST = Move(
    "apply",
    "a",
    {CONFIGURATION: {"text": "one", "mode": "600"}, "/etc/a": {"text": "one"}, "web": WEB},
)
SECOND = Move("apply", "a", {CONFIGURATION: {"text": "two"}, "all": {"value": 2}, "web": WEB})
OTHER = Move("apply", "b", {CONFIGURATION: {"text": "two"}, "eth0": {"value": 1}})
STORIES = {
    "first apply": [FIRST],
    "apply that drops a field and a file": [FIRST, SECOND],
    "rollback": [FIRST, SECOND, Move("rollback")],
    "reset of a name": [SECOND, OTHER, Move("reset", "a")],
    "reset in a later boot": [SECOND, Move("reboot"), Move("reset")],
}


@pytest.mark.parametrize("batch", range(2))
@pytest.mark.parametrize("family", FAMILIES)
def test_seeded_histories(family, batch):
    options = FAMILIES[family]
    judges = [check(history(f"{family} {batch} {seed}", **options)) for seed in range(BATCH)]
    # They would also pass if no fault struck, or if the model always rested.
    assert sum(judge.comparisons for judge in judges) > 3 * BATCH
    assert sum(judge.faults for judge in judges) > BATCH / 4 or "faults" not in options


@pytest.mark.parametrize("story", STORIES)
@pytest.mark.parametrize("what", ["kill", "power cut"])
def test_every_way_out_works_wherever_a_run_is_cut_short(story, what):
    *earlier, last = STORIES[story]
    for at in count():
        cut_short = last._replace(fault=Fault(what, "any", at))
        if not all(check([*earlier, cut_short, way]).faults for way in ways_out(last)):
            break
    assert at > 10


@pytest.mark.parametrize("text", ["stock", "ours"])
def test_a_file_that_a_package_overwrites_ends_as_wanted_and_comes_back(text):
    host = MemoryHost()
    host.packaged = {"/etc/a": {"text": "packaged", "mode": "640"}}
    before = dict(host.resources)
    changes = [("package", "tool", {"installed": True}), ("path", "/etc/a", {"text": text})]
    assert host.request("apply", name="a", changes=changes)["outcome"] == "done"
    assert host.read("/etc/a") == {"text": text, "mode": "640"}
    assert host.request("reset")["outcome"] == "done"
    assert (host.resources, host.unrecorded) == (before, {})


def test_the_engine_in_memory_cannot_reach_the_machine(tmp_path):
    (real := tmp_path / "real").write_text("text")
    run = partial(run_as_engine, on=MemoryHost())
    run(f"import os; assert not os.path.exists('{real}')")
    for code in (f"open('{real}')", f"import os; os.unlink('{real}')"):
        with pytest.raises(FileNotFoundError):
            run(code)
    for code in (
        f"import os; os.remove('{real}')",
        f"from subprocess import run; run(['rm', '{real}'])",
        f"import pathlib; pathlib.Path('{real}').unlink()",
        f"import importlib; importlib.import_module('io').open('{real}', 'w')",
    ):
        with pytest.raises(OutOfBounds):
            run(code)
    assert real.read_text() == "text"
