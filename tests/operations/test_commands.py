import json

from hostundo.deploy.testing.direct import Direct


def spec(*names, files=None, **changed):
    def command(name):
        scripts = {
            "check": f"test -e /tmp/{name}",
            "do": f"echo do-{name} >> /tmp/trail; touch /tmp/{name}",
            "undo": f"echo undo-{name} >> /tmp/trail; rm -f /tmp/{name}",
        }
        return scripts | changed.get(name, {})

    return json.dumps({"commands": {name: command(name) for name in names}, "files": files or {}})


def trail(host):
    return host.run("touch /tmp/trail; cat /tmp/trail; : > /tmp/trail").stdout.split()


def test_only_what_was_done_is_undone_and_in_reverse(bare):
    engine = Direct(bare)
    bare.run("touch /tmp/had")
    needs_file = {"undo": "cat /etc/word >> /tmp/trail; rm /tmp/z"}
    files = {"/etc/word": {"content": "undo-z\n"}, "/tmp/by-file": {"content": ""}}
    wanted = spec("z", "had", "by-file", "a", files=files, z=needs_file)
    engine.plan(wanted)
    assert trail(bare) == []
    engine.apply(wanted)
    assert trail(bare) == ["do-z", "do-a"]
    engine.apply(wanted, "unchanged")
    bare.run("hostundo reset --yes")
    assert trail(bare) == ["undo-a", "undo-z"]


def test_a_changed_definition_undoes_the_old_one_first(bare):
    engine = Direct(bare)
    engine.apply(spec("a"))
    new = {
        "do": "echo do-new >> /tmp/trail; touch /tmp/a",
        "undo": "echo undo-new >> /tmp/trail; rm /tmp/a",
    }
    engine.apply(spec("a", a=new))
    engine.apply(spec("a", a=new | {"timeout": 9}), None)
    assert trail(bare) == ["do-a", "undo-a", "do-new"]
    engine.apply(spec("a"))
    engine.ask("rollback")
    assert trail(bare) == ["undo-new", "do-a", "undo-a", "do-new"]
    engine.apply(spec("b"))
    engine.ask("rollback")
    assert trail(bare) == ["undo-new", "do-b", "undo-b", "do-new"]


def test_a_do_that_fails_hangs_or_is_killed_is_undone(bare):
    engine = Direct(bare)
    failures = {
        "exit status 1": {"do": "seq 100000 >&2; false; touch /tmp/b"},
        "`check` still fails": {"do": "true"},
        "did not finish in 1 s": {"do": "sleep 600", "timeout": 1},
        "more than 16 MiB": {"do": "yes"},
    }
    for message, failure in failures.items():
        error = engine.apply(spec("a", "b", "c", b=failure), "rolled-back")["error"]["message"]
        assert message in error and len(error) < 700
        assert trail(bare) == ["do-a", "undo-b", "undo-a"]

    engine.apply(spec("a", "b", "c", b={"do": "kill -KILL $PPID"}), "unknown")
    bare.run("hostundo reset --yes")
    assert trail(bare) == ["do-a", "undo-b", "undo-a"]


def test_an_undo_that_fails_is_a_leftover_until_it_works(bare):
    engine = Direct(bare)
    engine.apply(spec("a", a={"undo": "rm /tmp/a /tmp/missing"}))
    assert "/tmp/missing" in engine.ask("reset", "leftovers")["leftovers"][0]["reason"]
    bare.run("touch /tmp/a /tmp/missing; hostundo reset --yes && test ! -e /tmp/a")
