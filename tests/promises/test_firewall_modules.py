"""The modules that a firewall table needs, on a kernel that loads them on demand."""

import json

import pytest

from hostundo.deploy.testing.direct import Direct


def spec(body, **more):
    return json.dumps({"firewall": {"tables": {"inet guard": body}, **more}})


@pytest.mark.vm
@pytest.mark.sweep
def test_a_plan_loads_no_module_and_undo_unloads_what_an_apply_did(sandbox):
    host = sandbox.vm()
    engine, body = Direct(host), "chain c { ct state new limit rate 1/second reject; }\n"

    def modules():
        return sorted(host.run("cut -d ' ' -f 1 /proc/modules").stdout.split())

    before = modules()
    assert [found["code"] for found in engine.plan(spec(body))["warnings"]] == ["table-unchecked"]
    assert modules() == before

    host.run("modprobe -a nf_tables arptable_filter ebtable_nat; nft list tables")
    before = modules()
    warnings = engine.plan(spec(body, flush=True, keep=["arp filter"]))["warnings"]
    assert [found["message"].split(" stays")[0] for found in warnings] == ["legacy bridge nat"]
    assert modules() == before

    engine.apply(spec(body + "chain d { jump nowhere; }"), "rolled-back")
    assert modules() == before
    engine.apply(spec(body))
    assert "nft_ct" in modules()
    engine.ask("reset")
    assert modules() == before
    host.discard()
