"""`check`, with and without a spec, and `diff --baseline`."""

import json

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.host_under_test import HostUnderTest
from hostundo.deploy.testing.stock import assert_same, observe

SPEC = "name: %s\nfiles: {/etc/role: {content: %s}}"
PER_HOST = "name: node\nfiles: {/etc/role: {content: '{{ host.data.role }}', template: true}}"


def test_check_fails_where_nothing_is_applied(bare, cli):
    def fails():
        assert "Nothing is applied on this host." in cli(bare, "check", status=2).stdout

    fails()
    Direct(bare).apply(SPEC % ("node", "worker"))
    assert "No drift" in cli(bare, "check").stdout
    Direct(bare).apply("name: node")
    fails()


def test_check_compares_with_the_spec_and_with_all_that_was_applied(bare, cli):
    engine, spec = Direct(bare), SPEC % ("node", "worker")
    engine.apply(spec)
    engine.apply("name: other\nfiles: {/etc/other: {content: x}}")
    before = observe(bare, paths=["/tmp", "/root"])
    bare.run("touch /run/lock/marker")

    assert "matches the spec" in cli(bare, "check", spec).stdout
    shown = cli(bare, "check", SPEC % ("node", "gpu"), status=2).stdout
    assert "-worker" in shown and "+gpu" in shown and "Drift" not in shown
    assert "unapplied changes to 1 resource" in shown
    cli(bare, "check", spec.replace("worker", "worker, mode: '0644'"))  # as it is anyway
    assert "- path /etc/role" in cli(bare, "check", "name: node", status=2).stdout
    # The host is as these specs want it, but was never given them.
    assert "nodes is not applied" in cli(bare, "check", SPEC % ("nodes", "worker"), status=2).stdout
    grown = spec.replace("}}", "}, /etc/nothing: {absent: true}}")
    assert "The spec has changed" in cli(bare, "check", grown, status=2).stdout
    cli(bare, "diff", "--baseline", status=2)

    assert bare.run("find /etc /var/lib /tmp -xdev -cnewer /run/lock/marker").stdout == ""
    bare.run("rm /run/lock/marker")
    assert_same(before, observe(bare, paths=["/tmp", "/root"]))

    bare.run("echo y > /etc/other")
    shown = cli(bare, "check", spec, status=2).stdout
    assert "~ path /etc/other" in shown and "Drift in 1 resource" in shown
    refused = bare.run("hostundo check node.yaml --local", check=False)
    assert refused.returncode == 1 and "reads no spec" in refused.stderr
    assert bare.run("hostundo check --local", check=False).returncode == 2


def test_a_fleet_is_checked_with_each_hosts_own_data(sandbox, bare, cli, tmp_path):
    other = sandbox.container()

    def inventory(role):
        hosts = {bare.name: {"role": "worker"}, other.name: {"role": role}}
        (tmp_path / "hosts.yaml").write_text(json.dumps({"hosts": hosts}))
        return "hosts.yaml"

    cli(inventory("gpu"), "apply", PER_HOST, "--yes", "--limit", bare.name)
    shown = cli("hosts.yaml", "check", PER_HOST, status=2).stdout
    assert shown.splitlines()[-1] == f"{other.name}: node is not applied on this host."
    found = cli.json("hosts.yaml", "diff", "--baseline", status=1)["hosts"]
    assert [d["id"] for d in found[bare.name]["differences"]] == ["/etc/role"]
    assert found[other.name]["error"]["code"] == "no-baseline"

    cli("hosts.yaml", "apply", PER_HOST, "--yes")
    cli("hosts.yaml", "check", PER_HOST)
    summary = cli.json(inventory("storage"), "check", PER_HOST, status=2)["summary"]
    assert summary == {"unchanged": [bare.name], "different": [other.name]}
    other.discard()


def test_the_baseline_is_from_before_the_first_change(bare):
    def diff(*words):
        return bare.run(f"hostundo diff --baseline {' '.join(words)}", check=False)

    Direct(bare).apply(SPEC % ("node", "worker"))
    Direct(bare).apply("name: other\nsysctl: {net.core.somaxconn: 9000}")
    found = diff()
    assert found.returncode == 2
    assert "+ /etc/role" in found.stdout and "-> 9000" in found.stdout
    assert diff("--allow '/etc/*'", "--allow 'sysctl *'").stdout == "No differences.\n"

    bare.run("rm /var/lib/hostundo/baseline.json")
    assert diff().returncode == 1
    assert "no baseline: /var/lib/hostundo/baseline.json is missing" in diff().stdout


def test_the_plugin_does_not_take_a_matching_host_for_a_prepared_one(sandbox, bare, tmp_path):
    import testinfra

    config = str(sandbox.outside_ssh_config)
    hostundo = HostUnderTest(testinfra.get_host(f"ssh://{bare.name}", ssh_config=config))
    (spec := tmp_path / "node.yaml").write_text(SPEC % ("node", "worker"))
    bare.write("/etc/role", "worker")
    with pytest.raises(AssertionError, match="node is not applied on this host"):
        hostundo.assert_applied(spec)
    with pytest.raises(AssertionError, match="Nothing is applied"):
        hostundo.assert_applied()
    hostundo.apply(spec)
    hostundo.assert_applied(spec)
    hostundo.assert_applied()


def test_the_drift_fact_is_different_where_nothing_is_applied(sandbox, bare, tmp_path):
    done = sandbox.run(["pyinfra", bare.name, "fact", "hostundo.facts.Drift"], cwd=tmp_path)
    assert '"outcome": "different"' in done.stdout + done.stderr
