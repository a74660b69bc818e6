"""Hooks on real hosts."""

import json

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.operations.base.problems import validate
from hostundo.undo.kinds.hook.hooks import EVENTS, events_of

TELL = "#!/bin/sh\ncat >> /var/log/told\n"
FILE = "files: {/etc/hooked: {content: one}}\n"
CLAIM = "node: {state_paths: [/var/lib/somenode]}\n"


def program(host, name, script):
    host.write(f"/opt/{name}", f"#!/bin/sh\n{script}\n", 0o755)


def hooks(*listed):
    return f"hooks: {json.dumps([{'on': on, 'run': run, **more} for on, run, more in listed])}\n"


def told(host):
    lines = host.run("cd /var/log; touch told; cat told; rm told").stdout.splitlines()
    return [json.loads(line) for line in lines]


def exists(host, path):
    return host.run(f"test -e {path}", check=False).returncode == 0


def test_a_star_is_one_whole_segment():
    assert events_of("*.*.*") == list(EVENTS)
    assert events_of("node.*.before") == ["node.stop.before", "node.wipe.before"]
    assert events_of("*") == events_of("node.*") == events_of("node.st*.after") == []


@pytest.mark.parametrize(
    ("hook", "said"),
    [
        ({"on": "node.stop.befor", "run": "/a"}, "did you mean node.stop.before?"),
        ({"on": "node.*", "run": "/a"}, "one whole segment"),
        ({"on": "preflight", "run": "drain"}, "relative path"),
        ({"on": "preflight", "run": "/a", "timeout": 0}, "greater than 0"),
    ],
)
def test_a_mistake_is_a_spec_error(hook, said):
    (problem,) = validate({"hooks": [hook]})[1]
    assert said in str(problem)


def test_a_hook_that_its_own_spec_installs_runs_from_first_to_last(bare):
    before, engine = observe(bare), Direct(bare)
    spec = f"""
        name: node
        files:
          /opt/hooks/tell: {{content: {json.dumps(TELL)}, mode: "0755"}}
          /etc/token: {{content: hush-hush, secret: true}}
        hooks: [{{on: "host.*.*", run: /opt/hooks/tell}}]
    """
    engine.plan(spec)
    assert told(bare) == []

    engine.apply(spec)
    first, second = told(bare)
    assert (first["event"], second["event"]) == ("host.prepare.before", "host.prepare.after")
    assert (first["host"], first["name"]) == (bare.name, "node")
    assert {"kind": "path", "id": "/etc/token", "action": "create"} in first["steps"]
    assert "hush" not in json.dumps([first, second])

    engine.apply(spec, "unchanged")
    assert "/opt/hooks/tell" in bare.run("hostundo status").stdout
    bare.run("hostundo reset --dry-run")
    assert told(bare) == []

    assert "Warning" not in bare.run("hostundo reset --yes --strict").stdout
    assert [heard["event"] for heard in told(bare)] == ["host.reset.before", "host.reset.after"]
    assert_same(before, observe(bare))


def test_hooks_keep_their_order_and_converge_with_their_name(bare):
    engine = Direct(bare)
    for name in "ab":
        program(bare, name, f"hostundo status >/dev/null && echo '\"{name}\"' >> /var/log/told")
    listed = [("host.prepare.before", "/opt/b", {}), ("*.prepare.before", "/opt/a", {})]
    engine.apply(FILE + hooks(*listed))
    assert told(bare) == ["b", "a"]
    engine.apply(FILE + hooks(*reversed(listed)))
    assert told(bare) == []
    engine.apply("name: other\nfiles: {/etc/other: {content: one}}")
    assert told(bare) == ["a", "b"]

    engine.apply(FILE)
    assert engine.ask("status", "unchanged")["hooks"] == []
    engine.ask("rollback")
    assert [hook["run"] for hook in engine.ask("status", "unchanged")["hooks"]] == [
        "/opt/a",
        "/opt/b",
    ]


def test_a_failing_hook_stops_a_prepare(bare):
    program(bare, "fails", "echo not drained >&2; exit 3")
    program(bare, "hangs", "sleep 1d")
    program(bare, "babbles", "yes")
    bare.write("/opt/alien", "#!/bin/none\n", 0o755)
    before, engine = observe(bare), Direct(bare)
    for event, path, options, said in (
        ("before", "/opt/fails", {}, "exit status 3: not drained"),
        ("after", "/opt/fails", {}, "exit status 3: not drained"),
        ("after", "/opt/hangs", {"timeout": 1}, "did not finish in 1 s"),
        ("before", "/opt/babbles", {}, "printed more than"),
        ("before", "/opt/alien", {}, "interpreter"),
    ):
        report = engine.apply(FILE + hooks((f"host.prepare.{event}", path, options)), "rolled-back")
        assert report["error"]["code"] == "hook-failed"
        assert said in report["error"]["message"]
    assert_same(before, observe(bare))
    assert bare.run("pgrep -x 'sleep|yes'", check=False).stdout == ""

    report = engine.apply(FILE + hooks(("host.prepare.after", "/opt/fails", {"required": False})))
    assert [warning["code"] for warning in report["warnings"]] == ["hook-failed"]


def test_a_failing_hook_blocks_a_reset_only_if_required(bare):
    engine = Direct(bare)
    program(bare, "fails", "echo not drained; exit 1")
    engine.apply(FILE + hooks(("host.reset.*", "/opt/fails", {})))
    assert bare.run("hostundo reset --yes").stdout.count("Warning: hook") == 2
    assert not exists(bare, "/etc/hooked")

    engine.apply(FILE + hooks(("host.reset.before", "/opt/fails", {"required": True})))
    assert engine.ask("reset", "failed")["error"]["code"] == "hook-failed"
    assert exists(bare, "/etc/hooked")
    engine.ask("reset", forget=True)
    assert not exists(bare, "/etc/hooked")


def test_node_hooks_run_round_each_level_and_what_a_hook_changes_first_is_the_original(bare):
    bare.write("/opt/tell", TELL, 0o755)
    program(bare, "writes", "printf theirs > /etc/hooked")
    listed = hooks(("node.*.*", "/opt/tell", {}), ("host.prepare.before", "/opt/writes", {}))
    Direct(bare).apply(FILE + CLAIM + listed)
    assert bare.read("/etc/hooked") == "one"
    bare.run("hostundo cleanup wipe --yes")
    assert [heard["event"] for heard in told(bare)] == list(EVENTS[2:6])
    bare.run("hostundo reset --yes")
    assert bare.read("/etc/hooked") == "theirs"


def test_only_a_program_that_is_roots_alone_is_run(bare):
    engine = Direct(bare)
    for path in ("/opt/open", "/opt/theirs", "/tmp/tell", "/opt/shared/tell", "/opt/tell"):
        bare.write(path, TELL, 0o755)
    bare.write("/opt/plain", TELL)
    bare.run("""
        chmod g+w /opt/open /opt/shared; chown guest /opt/theirs
        ln -s ../tmp/tell /opt/link; ln -s /opt/tell /tmp/link; ln -s loop /opt/loop
        ln -s ../opt/tell /opt/good
    """)
    codes = {
        **dict.fromkeys(("/opt/open", "/opt/theirs", "/opt/shared/tell"), "hook-untrusted"),
        **dict.fromkeys(("/tmp/tell", "/opt/link", "/tmp/link"), "hook-untrusted"),
        **dict.fromkeys(("/opt/none", "/opt/loop", "/opt"), "hook-missing"),
        "/opt/plain": "hook-not-executable",
    }
    spec = hooks(*(("host.reset.before", path, {}) for path in [*codes, "/opt/good"]))
    blockers = engine.apply(spec, "blocked")["blockers"]
    assert {found["id"].split()[1]: found["code"] for found in blockers} == codes

    coming = 'files: {/opt/new: {content: x, mode: "0755", owner: guest}}\n'
    assert "hook-untrusted" in engine.blockers(coming + hooks(("node.stop.after", "/opt/new", {})))

    engine.apply(hooks(("host.reset.*", "/opt/good", {})))
    bare.run("chown guest /opt/tell")
    engine.ask("check", "different")
    assert len(engine.ask("reset")["warnings"]) == 2
    assert told(bare) == []


def test_a_preflight_hook_adds_warnings_and_blockers(bare):
    engine, spec = Direct(bare), FILE + hooks(("preflight", "/opt/look", {}))
    finding = {"code": "bios-old", "message": "the BIOS is old", "fix": "update it"}

    assert list(engine.blockers(spec)) == ["hook-missing"]
    program(bare, "look", f"echo '{json.dumps({'blockers': [finding]})}'")
    assert finding.items() <= engine.blockers(spec)["bios-old"].items()
    for script in ("exit 1", "true", "echo fine", "echo []", """echo '{"blocker": []}'"""):
        program(bare, "look", script)
        assert list(engine.blockers(spec)) == ["unknown-fact"]
    optional = engine.plan(FILE + hooks(("preflight", "/opt/look", {"required": False})))
    assert [warning["code"] for warning in optional["warnings"]] == ["unknown-fact"]
    assert not exists(bare, "/var/lib/hostundo")

    program(bare, "look", f"echo '{json.dumps({'warnings': [finding]})}'")
    assert [warning["code"] for warning in engine.apply(spec)["warnings"]] == ["bios-old"]


def test_the_pyinfra_operation(bare, sandbox, tmp_path):
    bare.write("/opt/tell", TELL, 0o755)
    (tmp_path / "steps.py").write_text(
        "from hostundo.operations import files, hooks\n"
        "hooks(hooks=[{'on': 'host.prepare.after', 'run': '/opt/tell'}])\n"
        "files(paths={'/etc/hooked': {'content': 'one'}})\n"
    )
    done = sandbox.run(["pyinfra", "-y", f"@ssh/{bare.name}", "steps.py"], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert [heard["name"] for heard in told(bare)] == ["pyinfra"]
    assert not Direct(bare).ask("status", "unchanged")["unconfirmed"]
