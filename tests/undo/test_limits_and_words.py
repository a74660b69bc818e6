"""On a host, what is past a limit is refused unread, and names and values never run."""

import json

from hostundo.deploy.testing.direct import Direct


def test_contents_and_output_past_their_limits_are_refused(bare):
    bare.run("truncate -s 17M /etc/shared; truncate -s 1T /etc/whole")
    engine = Direct(bare)
    spec = "{edits: {/etc/shared: {lines: [x]}}, files: {/etc/whole: {content: x}}}"
    blockers = engine.apply(spec, "blocked")["blockers"]
    assert {(found["code"], found["message"]) for found in blockers} == {
        ("too-large", "it holds 17 MiB, and at most 16 MiB can be saved"),
        ("too-large", "it holds 1 TiB, and at most 2 GiB can be saved"),
    }
    endless = "commands: {a: {check: 'yes', do: 'true', undo: 'true'}}"
    assert "printed more than 16 MiB" in engine.blockers(endless)["too-large"]["message"]
    bare.run("test ! -e /var/lib/hostundo")


def test_shell_words_in_names_and_values_stay_text(bare):
    odd = "-rf $(touch ran) `touch ran`; touch ran '\" %h * \\"
    spec = {
        "files": {f"/etc/{odd}/file": {"content": odd}, f"/etc/{odd}/link": {"link": odd}},
        "edits": {f"/etc/{odd}/lines": {"lines": [odd]}, f"/etc/{odd}/j": {"json": {odd: odd}}},
        "units": {
            "a.service": {"content": "[Service]\nExecStart=true\n", "restart_on": [f"/{odd}"]}
        },
    }
    engine = Direct(bare)
    engine.apply(json.dumps(spec))
    held = bare.run("cd /etc/-rf*; cat file; echo; readlink link; cat lines j").stdout.split(
        "\n", 3
    )
    assert [*held[:3], json.loads(held[3])] == [odd, odd, odd, {odd: odd}]
    bare.run("hostundo check && hostundo reset --yes --strict")
    assert bare.run("find / /etc /root -maxdepth 1 -name ran -o -name '-rf*'").stdout == ""
