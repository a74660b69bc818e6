"""Hard links and bind mounts of a file survive apply and undo, and cannot be turned against us."""

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.promises.job import SHARED_EDITS, SHARED_FILES, SHARED_HOLDS, SHARED_SETUP

SECRET = "files: {%s: {content: HIDDEN, secret: true}}"


def start(host, command):
    """Run a command as a service, until it reaches its `sleep`. Returns that process's folder."""
    host.run(f"systemd-run -u other {command}")
    process = f"/proc/{host.run('systemctl show -P MainPID other').stdout.strip()}"
    host.run(f"until grep -q sleep {process}/comm; do sleep 0.02; done", timeout=20)
    return process


@pytest.mark.parametrize("undo", ["reset", "rollback"])
def test_other_references_survive(bare, undo):
    bare.run(SHARED_SETUP)
    original = observe(bare)
    report = Direct(bare).apply(f"\n    files:{SHARED_FILES}\n    edits:{SHARED_EDITS}\n")
    assert report["warnings"] == []
    bare.run(SHARED_HOLDS)
    Direct(bare).ask(undo)
    assert_same(original, observe(bare))
    bare.run("cd /etc/refs; [ gone -ef gone.too ] && [ source -ef view ]")


def test_the_source_of_a_bind_in_another_namespace(bare):
    bare.run("echo first | tee /etc/source > /etc/edited; touch /srv/one /srv/two")
    binds = "-p BindPaths='/etc/source:/srv/one /etc/edited:/srv/two'"
    show = f"cd {start(bare, f'{binds} sleep infinity')}/root/srv; cat one two"
    engine = Direct(bare)
    assert "bind mount" in str(engine.blockers("files: {/etc/source: {absent: true}}"))
    engine.apply("{files: {/etc/source: {content: ours}}, edits: {/etc/edited: {lines: [x]}}}")
    assert bare.run(show).stdout == "oursfirst\nx\n"
    engine.ask("reset")
    assert bare.run(show).stdout == "first\nfirst\n"


def test_names_that_were_removed_are_joined_again(bare):
    bare.run("""
        mkdir -p /etc/tree /opt/far/away; cd /etc; echo a > tree/a; ln tree/a tree/b
        echo c > tree/c; ln tree/c /opt/far/away/c; echo d > linked; ln linked /opt/d
        echo e > changed; ln changed /opt/e
    """)
    engine = Direct(bare)
    engine.apply(
        "files: {/etc/tree: {absent: true}, /etc/linked: {link: x}, /etc/changed: {absent: true}}"
    )
    bare.run("echo theirs > /opt/e")
    assert [note["id"] for note in engine.ask("reset")["notes"]] == ["/etc/changed"]
    bare.run("cd /etc; [ tree/a -ef tree/b -a tree/c -ef /opt/far/away/c -a linked -ef /opt/d ]")
    assert bare.run("cat /etc/changed /opt/e").stdout == "e\ntheirs\n"


def test_a_recording_is_undone_with_its_links(bare):
    bare.run("""
        cd /etc; echo a | tee kept source > split; ln kept /opt/kept; ln split /opt/split
        touch /opt/view; mount --bind source /opt/view
    """)
    original = observe(bare)
    script = "cd /etc; echo b | tee -a kept source; sed -i s/a/b/ split"
    Direct(bare).ask("record", name="r", command=["sh", "-c", script])
    Direct(bare).ask("reset")
    assert_same(original, observe(bare))


def test_a_file_is_managed_by_one_name(bare):
    bare.run("cd /etc; echo first > one; ln one two")
    engine = Direct(bare)
    assert "conflict" in engine.blockers("files: {/etc/one: {content: a}, /etc/two: {content: b}}")
    engine.apply("files: {/etc/one: {content: a}, /etc/two: {content: a}}")
    engine.ask("reset", strict=True)
    engine.apply("edits: {/etc/one: {lines: [a]}}")
    assert "conflict" in engine.blockers("{name: b, files: {/etc/two: {content: b}}}")


@pytest.mark.parametrize(
    "spec",
    [
        "files: {/srv/guest/file: {content: ours, owner: guest}}",
        "files: {/srv/guest/file: {content: private, owner: guest}}",
        "edits: {/srv/guest/file: {lines: [ours]}}",
    ],
)
def test_a_link_in_a_users_folder_does_not_reach_roots_file(bare, spec):
    bare.run("""
        install -d -o guest /srv/guest; echo -n private > /etc/private; chmod 600 /etc/private
        ln /etc/private /srv/guest/file
    """)
    assert [found["code"] for found in Direct(bare).apply(spec)["warnings"]] == ["hard-link"]
    assert bare.run("stat -c %U:%a /etc/private; cat /etc/private").stdout == "root:600\nprivate"
    Direct(bare).ask("reset")
    bare.run("[ /etc/private -ef /srv/guest/file ]")


def test_a_secret_reaches_no_earlier_reader(bare):
    bare.run("cd /etc; echo public | tee key > bound; ln key /srv/key; mount --bind bound bound")
    reader = start(bare, "--uid guest sh -c 'exec sleep infinity 3< /srv/key 4< /etc/bound'")
    engine = Direct(bare)
    assert "has it open" in engine.apply(SECRET % "/etc/bound", "rolled-back")["error"]["message"]
    assert engine.apply(SECRET % "/etc/key")["notes"]
    assert bare.run(f"cat {reader}/fd/[34] /srv/key").stdout == "public\n" * 3
    engine.ask("reset")
    bare.run("[ /etc/key -ef /srv/key ] && [ $(stat -c %a /etc/bound) = 644 ]")


def test_what_only_its_folder_hides_is_not_written_through_a_name_outside(bare):
    bare.run("mkdir -m 700 /etc/d; cd /etc/d; echo a | tee in > out; ln in in2; ln out /srv/out")
    Direct(bare).apply("files: {/etc/d/in: {content: HIDDEN}, /etc/d/out: {content: HIDDEN}}")
    assert bare.run("cat /srv/out /etc/d/in2").stdout == "a\nHIDDEN"


def test_a_running_program_with_two_names(bare):
    bare.run("cp /bin/sleep /opt/sleep; ln /opt/sleep /opt/nap")
    start(bare, "/opt/sleep infinity")
    Direct(bare).apply("files: {/opt/sleep: {content: ours}}")
    Direct(bare).ask("reset")
    bare.run("[ /opt/sleep -ef /opt/nap ] && cmp /opt/nap /bin/sleep")


def test_undo_does_not_write_through_a_link_to_others_file(bare):
    bare.run("echo first > /etc/one; echo theirs > /opt/theirs")
    Direct(bare).apply("files: {/etc/one: {content: ours}}")
    bare.run("ln -f /opt/theirs /etc/one")
    Direct(bare).ask("reset")
    assert bare.run("cat /etc/one /opt/theirs").stdout == "first\ntheirs\n"
