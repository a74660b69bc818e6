from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.support.contract import Case, holds


def keep_when_recorded(case, host):
    """The case's `spec` is a script. Nothing of it is wanted, so drift is only rescued."""
    engine, original = Direct(host), observe(host)
    engine.ask("record", name="work", command=["sh", "-ec", case.spec])
    assert holds(case, host)
    assert case.kind in {record.get("kind") for record in engine.ask("log", None)["records"]}
    engine.ask("record", "unchanged", name="work", command=["sh", "-ec", case.spec])

    host.run(case.drift)
    assert not holds(case, host)
    host.run("hostundo check && hostundo reset --yes")
    engine.ask("reset", "unchanged")
    assert_same(original, observe(host), ignore=case.ignore)


CASES = [
    Case(
        "recording",
        "file",
        spec="grep -q recorded /etc/issue || echo recorded > /etc/issue",
        holds="grep -q recorded /etc/issue",
        drift="echo drifted > /etc/issue",
        fixture="bare",
        keep=keep_when_recorded,
    ),
    Case(
        "ruleset",
        "legacy-rule",
        spec="iptables-legacy -C INPUT -s 10.9.9.9 || iptables-legacy -I INPUT -s 10.9.9.9",
        holds="iptables-legacy -C INPUT -s 10.9.9.9",
        drift="iptables-legacy -D INPUT -s 10.9.9.9",
        keep=keep_when_recorded,
    ),
]
