"""Any order of applies, edits by an admin, rollbacks and resets ends at the original host."""

import json
from itertools import count

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.support.faults import FULL

SETUP = """
    rm -rf /etc/m /var/lib/hostundo-rescued; mkdir -p /etc/m; cd /etc/m
    echo original > whole; echo original > lines; echo '{ "k": "original" }' > json
    touch -d 2001-01-01 *; sysctl -w net.ipv4.tcp_keepalive_time=7200
"""
FILES = ("whole", "new", "made/deep/new")
values = st.sampled_from(["ours-1", "ours-2"])
wishes = st.dictionaries(
    st.sampled_from([*FILES, "lines", "new-lines", "json", "new-json", "sysctl"]), values
)
applies = st.tuples(st.just("apply"), st.sampled_from("ab"), wishes)
moves = st.one_of(
    applies,
    applies,
    st.tuples(st.just("edit"), st.sampled_from([*FILES, "lines", "new-lines", "json", "sysctl"])),
    st.tuples(st.just("rollback")),
    st.tuples(st.just("reset"), st.sampled_from(["a", "b", None])),
)


def spec_of(name, wished):
    spec = {"name": name, "files": {}, "edits": {}, "sysctl": {}}
    for what, value in wished.items():
        if what in FILES:
            spec["files"][f"/etc/m/{what}"] = {"content": f"{value}\n"}
        elif what == "sysctl":
            spec["sysctl"]["net.ipv4.tcp_keepalive_time"] = 100 + int(value[-1])
        else:
            edit = {"lines": [value]} if "lines" in what else {"json": {"k": value, name: {"x": 1}}}
            spec["edits"][f"/etc/m/{what}"] = edit
    return json.dumps(spec)


def edit_as_admin(host, what, token):
    if what == "sysctl":
        host.run(f"sysctl -w net.ipv4.tcp_keepalive_time={token}")
    elif what == "json":
        host.run(f"""sed -i '1s/{{/{{"admin{token}": 1, /' /etc/m/json""")
    else:
        host.run(f"mkdir -p $(dirname /etc/m/{what}); echo admin{token} >> /etc/m/{what}")


def test_random_histories(bare):
    host, engine, tokens = bare, Direct(bare), count(900_001)

    @settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=150 if FULL else 5,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.lists(moves, min_size=6, max_size=10))
    def ends_at_the_original(history):
        host.run(SETUP)
        original, edited, kept = observe(host), set(), {}
        for move, *details in history:
            if move == "apply":
                report = engine.apply(spec_of(*details), None)
                if report["outcome"] == "blocked":
                    assert {blocker["code"] for blocker in report["blockers"]} == {"conflict"}
                else:
                    assert report["outcome"] in ("done", "unchanged"), report
                    engine.plan(spec_of(*details), "unchanged")
            elif move == "edit":
                token = next(tokens)
                edit_as_admin(host, details[0], token)
                edited.add(details[0])
                kept["sysctl" if details[0] == "sysctl" else token] = token
            else:
                report = engine.ask(move, None, name=(details or [None])[0])
                assert report["outcome"] in ("done", "unchanged"), report
        assert engine.ask("reset", None)["outcome"] in ("done", "unchanged")

        in_place = host.run("grep -rh '' /etc/m; sysctl -n net.ipv4.tcp_keepalive_time").stdout
        rescued = host.run("grep -rh '' /var/lib/hostundo-rescued", check=False).stdout
        assert [token for token in kept.values() if str(token) not in in_place + rescued] == []
        assert "ours" not in in_place
        assert in_place.count("original") == 3
        theirs = [f"/etc/m/{what.partition('/')[0]}" for what in edited - {"sysctl"}]
        theirs += ["keepalive_time"] if "sysctl" in edited else []
        assert_same(original, observe(host), ignore="|".join([*theirs, "-rescued"] * bool(edited)))

    ends_at_the_original()
