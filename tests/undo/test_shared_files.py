"""Undoing our line or key revives nothing of others', and an edit loses none of their writes."""

import json

import pytest

from hostundo.deploy.testing.direct import Direct

SETUP = """
    cd /etc; printf 'revoked\\nkept\\n' > lines
    echo '{"k": "revoked", "o": {"revoked": 1}}' > json
"""
EDITS = "edits: {/etc/lines: {lines: [ours]}, /etc/json: {json: {k: ours, o: {ours: 1}}}"
SPEC = f"{{name: a, {EDITS}, /etc/made: {{lines: [ours]}}}}}}"
MISHAPS = {
    "deleted": "rm $file",
    "emptied": ": > $file",
    "rotated": "mv $file /root; touch $file",
    "replaced": """echo '{"k": "theirs"}' > new; mv new $file""",
}
SHOW = "cd /etc; for file in lines json made; do echo $file:; cat $file 2>&1 || true; done"


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_file_stays_as_the_admin_left_it(bare, mishap):
    engine = Direct(bare)
    undos = {
        "reset": lambda: engine.ask("reset"),
        "by name": lambda: engine.ask("reset", name="a"),
        "rollback": lambda: engine.ask("rollback"),
        "left the spec": lambda: engine.apply("{name: a, files: {/etc/other: {content: x}}}"),
        "mended, reset": lambda: (engine.apply(SPEC), engine.ask("reset")),
        "mended, rollback": lambda: (engine.apply(SPEC), engine.ask("rollback")),
    }
    for name, undo in undos.items():
        bare.run(f"rm -f /etc/made; {SETUP}")
        engine.apply(SPEC)
        bare.run(f"cd /etc; for file in lines json made; do {MISHAPS[mishap]}; done")
        theirs = bare.run(SHOW).stdout
        undo()
        assert bare.run(SHOW).stdout == theirs, name
        assert engine.ask("reset", None)["outcome"] in ("done", "unchanged"), name
        assert bare.run(SHOW).stdout == theirs, name


def test_a_rollback_makes_only_a_file_that_we_removed(bare):
    bare.run(SETUP)
    engine = Direct(bare)
    engine.apply(SPEC)
    engine.apply("{name: a, files: {/etc/other: {content: x}}}")
    bare.run("rm /etc/lines /etc/json")
    engine.ask("rollback")
    assert bare.run("cd /etc; ! ls lines && ! ls json && cat made").stdout == "ours\n"


def test_drift_in_our_own_value_is_mended_and_the_original_still_comes_back(bare):
    bare.run(SETUP)
    engine, original = Direct(bare), bare.read("/etc/json")
    engine.apply(SPEC)
    bare.run("""sed -i 's/"k": "ours"/"k": "drift"/' /etc/json""")
    assert engine.apply(SPEC)["rescued"]
    engine.ask("reset")
    assert bare.read("/etc/json") == original


def test_a_file_of_recorded_rows_stays_deleted(bare):
    bare.run("echo '192.0.2.1 revoked' > /etc/hosts")
    Direct(bare).ask("record", name="r", command=["sh", "-c", "echo ours >> /etc/hosts"])
    bare.run("rm /etc/hosts")
    Direct(bare).ask("reset")
    bare.run("[ ! -e /etc/hosts ]")


WRITER = """
import os, sys, time
way, pause, path = sys.argv[1], float(sys.argv[2]), "/etc/busy"
held = open(path, "ab", 0) if "holds" in way else open(path) if "watched" in way else None
number = 0
while not os.path.exists("/root/stop"):
    line = b"%d\\n" % number
    if way == "renames":
        with open(path, "rb") as old, open("/etc/busy.new", "wb") as new:
            new.write(old.read() + line)
        os.rename("/etc/busy.new", path)
    elif way == "holds" or (way == "holds-and-opens" and number % 2):
        held.write(line)
    else:
        with open(path, "ab") as file:
            file.write(line)
    number += 1
    time.sleep(pause if number < 1_500_000 else 0.002)  # or it would outgrow what can be edited
open("/root/count.new", "w").write(str(number))
os.rename("/root/count.new", "/root/count")
"""


@pytest.mark.parametrize(
    ("way", "pause"),
    [
        *[(way, pause) for way in ("opens", "holds") for pause in (0.002, 0)],
        ("opens-watched", 0),
        ("holds-and-opens", 0),
        ("renames", 0.002),
    ],
)
def test_no_write_that_races_with_an_edit_is_lost(bare, way, pause):
    engine, spec = Direct(bare), "edits: {/etc/busy: {lines: [ours]}}"
    bare.write("/root/writer.py", WRITER)
    bare.run(f"touch /etc/busy; systemd-run python3 /root/writer.py {way} {pause}")
    for _ in range(3):
        engine.apply(spec)
        assert bare.run("grep -c ours /etc/busy").stdout == "1\n"
        approved = engine.ask("reset", "planned", dry=True)["fingerprints"]
        assert not engine.ask("reset", approved=approved)["rescued"]
    bare.run("touch /root/stop; until [ -e /root/count ]; do sleep 0.05; done", timeout=20)
    assert int(bare.read("/root/count")) > 100
    bare.run("seq 0 $(($(cat /root/count) - 1)) | cmp - /etc/busy")


def test_edits_do_not_taint_debians_kernel(vm):
    vm.write("/root/writer.py", WRITER)
    vm.run("touch /etc/busy /etc/quiet; systemd-run -u writer python3 /root/writer.py opens 0.002")
    Direct(vm).apply("edits: {/etc/busy: {lines: [ours]}, /etc/quiet: {lines: [ours]}}")
    Direct(vm).ask("reset")
    vm.run("systemctl stop writer && rm /etc/busy /etc/quiet /root/writer.py")
    assert vm.read("/proc/sys/kernel/tainted") == "0\n"


@pytest.mark.parametrize(
    "write",
    ["echo theirs >> quiet", "(cat quiet; echo theirs) > new; mv new quiet"],
    ids=["appends", "renames"],
)
def test_a_write_just_before_the_rename_is_not_lost(bare, write):
    engine = Direct(bare)
    bare.run("echo first > /etc/quiet")
    engine.apply("edits: {/etc/quiet: {lines: [ours]}}")
    bare.run(f"""
        cd /etc; strace -o /root/trace -e trace=renameat,renameat2 \
            -e inject=renameat,renameat2:delay_enter=1s hostundo reset --yes &
        until grep -qs quiet /root/trace; do sleep 0.02; done; {write}; wait $!
    """)
    assert bare.read("/etc/quiet") == "first\ntheirs\n"


def test_a_json_file_that_is_held_open_keeps_its_descriptor(bare):
    bare.run("""echo '{"a": 1}' > /etc/held.json; systemd-run -u holder sh -c \
        'exec sleep infinity 3>> /etc/held.json'""")
    fd = "/proc/$(systemctl show -P MainPID holder)/fd/3"
    bare.run(f"until [ -e {fd} ]; do sleep 0.02; done", timeout=20)
    Direct(bare).apply("edits: {/etc/held.json: {json: {b: 2}}}")
    assert json.loads(bare.run(f"cat {fd}").stdout) == {"a": 1, "b": 2}
    Direct(bare).ask("reset")
    assert bare.run(f"cat {fd}").stdout == '{"a": 1}\n'
    bare.run(f"grep -q 'State:.S' $(dirname {fd})/../status")


def test_an_append_to_a_file_that_is_taken_back_is_not_lost(bare):
    """One writer keeps the old file open, so the swap is undone after another has the new one."""
    bare.run("echo first > /etc/quiet")
    Direct(bare).apply("edits: {/etc/quiet: {lines: [ours]}}")
    bare.run("""
        cd /etc; old=$(stat -c %i quiet)
        strace -o /root/trace -e trace=renameat2 \
            -e inject=renameat2:delay_enter=1s:when=1..2 hostundo reset --yes &
        until grep -qs quiet /root/trace; do sleep 0.02; done; exec 3>> quiet
        while [ $(stat -c %i quiet) = $old ]; do sleep 0.02; done
        echo second >> quiet; wait $!; echo third >&3
    """)
    assert bare.read("/etc/quiet") == "first\nsecond\nthird\n"
