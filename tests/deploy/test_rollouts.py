"""Rolling changes out over several hosts, and taking them back."""

import json
import signal
from argparse import Namespace

import pytest

from hostundo.deploy.fleet.rollout import Rollout
from tests.support.fleet import (
    DROP_CONNECTIONS,
    GATED,
    commands,
    content,
    count_commands,
    exists,
    outcomes,
    wait_at_gate,
)

PLAIN = "files: {/etc/gate.conf: {content: '%s'}}"


@pytest.fixture
def hosts(sandbox):
    started = sandbox.containers(3)
    yield started
    for host in started:
        host.discard()


def batch_sizes(total, *, failing=(), command="apply", batch=None, max_failures=None):
    reports, sizes = {}, []
    arguments = Namespace(command=command, batch=batch, max_failures=max_failures)
    for names in Rollout(arguments, range(total), reports).batches():
        reports.update({n: {"outcome": "rolled-back" if n in failing else "done"} for n in names})
        sizes.append(len(names))
    return sizes


def test_batches_grow_from_one_canary_and_stop_at_too_many_failures():
    assert batch_sizes(70) == [1, 3, 9, 25, 25, 7]
    assert batch_sizes(6, batch="2") == [1, 2, 2, 1]
    assert batch_sizes(4, batch="10%") == [1, 1, 1, 1]
    assert batch_sizes(70, batch="all") == [70]
    assert batch_sizes(70, failing=[2]) == [1, 3]
    assert batch_sizes(10, failing=[0], max_failures="1") == [1, 1, 3, 5]
    assert batch_sizes(20, failing=[1, 2, 5], max_failures="10%") == [1, 3, 9]
    assert batch_sizes(70, command="rollback") == [70]
    assert batch_sizes(3, command="rollback", batch="1", failing=[0]) == [1, 1, 1]


def test_failed_canary_leaves_the_others_untouched_and_a_rerun_carries_on(cli, hosts):
    first, second, third = hosts
    first.write("/run/broken", "")
    shown = cli(hosts, "apply", GATED % "a", "--yes", status=1).stdout
    assert f"1 rolled back: {first.name}" in shown
    assert f"2 untouched: {second.name}, {third.name}" in shown
    assert not any(exists(host, "/run/reached") for host in (second, third))
    assert not any(exists(host, "/var/lib/hostundo") for host in hosts)

    second.write("/run/broken", "")
    report = cli.json(hosts, "apply", GATED % "a", "--yes", "--batch", "1", status=1)
    assert outcomes(report, hosts) == ["done", "rolled-back", "untouched"]
    assert [content(host) for host in hosts] == ["a", None, None]

    # The canary is a host that has something to change, and hosts that cannot start stop nothing.
    second.write("/run/broken", "")
    options = ("--yes", "--max-failures", "1")
    report = cli.json([f"{first.name}:9", *hosts], "apply", GATED % "a", *options, status=1)
    assert report["summary"] == {
        "done": [third.name],
        "unchanged": [first.name],
        "rolled-back": [second.name],
        "unreachable": [f"{first.name}:9"],
    }
    assert [content(host) for host in hosts] == ["a", None, "a"]


def test_rollback_takes_back_the_last_rollout_and_no_older_one(cli, hosts, tmp_path):
    older = cli.json(hosts[:2], "apply", PLAIN % "a", "--yes")["hosts"][hosts[0].name]["rollout"]
    cli(hosts[1:], "apply", PLAIN % "b", "--yes")
    assert outcomes(cli.json(hosts, "rollback", "--yes"), hosts) == ["unchanged", "done", "done"]
    assert [content(host) for host in hosts] == ["a", "a", None]

    # The second host knows of the later rollout, so another operator is held back too.
    elsewhere = {"XDG_STATE_HOME": str(tmp_path / "elsewhere")}
    assert f"--rollout {older}" in cli(hosts, "rollback", "--yes", env=elsewhere).stdout
    # The third keeps no trace of it, so the controller remembers.
    cli([hosts[0], hosts[2]], "rollback", "--yes")
    assert [content(host) for host in hosts] == ["a", "a", None]

    cli(hosts, "rollback", "--yes", "--rollout", older)
    assert [content(host) for host in hosts] == [None, "a", None]


def test_ctrl_c_starts_no_new_host_and_a_second_one_stops_waiting(cli, sandbox, hosts):
    def interrupted(host):
        host.write("/run/hold", "")
        process = sandbox.popen(cli.command(hosts, "apply", GATED % "a", "--yes", "--json"))
        wait_at_gate(host)
        process.send_signal(signal.SIGINT)
        assert "Waiting for 1 host" in process.stderr.readline()
        return process

    process = interrupted(hosts[0])
    hosts[0].run("rm /run/hold")
    report = json.loads(process.communicate(timeout=180)[0])
    assert (process.returncode, outcomes(report, hosts)) == (1, ["done", "untouched", "untouched"])

    process = interrupted(hosts[1])
    process.send_signal(signal.SIGINT)
    report = json.loads(process.communicate(timeout=180)[0])
    assert outcomes(report, hosts) == ["unchanged", "unknown", "untouched"]
    assert not exists(hosts[2], "/var/lib/hostundo")


def test_frozen_host_holds_up_neither_a_look_nor_the_next_batch(cli, sandbox, hosts):
    frozen, slow, last = hosts
    for host in (frozen, slow):
        host.write("/run/hold", "")
    options = ("--yes", "--json", "--timeout=3", "--max-failures=1", "--batch=1")
    process = sandbox.popen(cli.command(hosts, "apply", GATED % "a", *options))
    wait_at_gate(frozen)
    frozen.freeze()
    try:
        wait_at_gate(slow)
        # This lasts a whole timeout, which the slow host outlives because it keeps answering.
        looked = cli.json([frozen, last], "check", "--timeout=4", status=1)
        assert outcomes(looked, [frozen, last]) == ["unreachable", "different"]
        slow.run("rm /run/hold")
        output, errors = process.communicate(timeout=300)
    finally:
        frozen.thaw()
    assert (outcomes(json.loads(output), hosts), errors) == (["unknown", "done", "done"], "")
    assert content(slow) == content(last) == "a"


def test_host_that_freezes_while_we_write_to_it_is_given_up(cli, sandbox, bare, tmp_path):
    (tmp_path / "large").write_bytes(bytes(3 << 20))
    spec = "files: {/opt/large: {source: large}}"
    stalling = '{ stdbuf -o0 head -c 1500K; touch /run/reached; sleep 600; } | /bin/python3 "$@"'
    bare.write("/usr/local/bin/python3", f"#!/bin/sh\n{stalling}\n", mode=0o755)
    options = ("--yes", "--json", "--timeout=3", "--no-guard")
    process = sandbox.popen(cli.command(bare, "apply", spec, *options))
    wait_at_gate(bare)
    bare.freeze()
    try:
        output, errors = process.communicate(timeout=180)
    finally:
        bare.thaw()
    (report,) = json.loads(output)["hosts"].values()
    assert (report["outcome"], errors) == ("unknown", "")
    assert "did not answer for 3 s" in report["error"]["message"]

    bare.write("/etc/ssh/sshrc", "sleep 600\n")
    late = cli.json(bare, "status", "--deadline=1", status=1)
    assert "deadline" in late["hosts"][bare.name]["error"]["message"]


def test_host_that_drops_the_connection_is_asked_how_it_ended(cli, sandbox, bare):
    def dropped(*arguments):
        bare.run("rm -f /run/reached; touch /run/hold")
        process = sandbox.popen(cli.command(bare, *arguments, "--yes", "--json"))
        wait_at_gate(bare)
        bare.run(f"{DROP_CONNECTIONS}; rm /run/hold")
        output, errors = process.communicate(timeout=300)
        assert (process.returncode, errors) == (0, ""), output
        return outcomes(json.loads(output), [bare])

    assert (dropped("apply", GATED % "a"), content(bare)) == (["done"], "a")
    cli(bare, "apply", GATED % "b", "--yes")
    assert (dropped("rollback"), content(bare)) == (["done"], "a")


def test_remote_commands_do_not_grow_with_the_changes(cli, bare):
    def commands_for(number):
        entries = "".join(f"  /etc/many/{n}: {{content: '{n}'}}\n" for n in range(number))
        cli(bare, "apply", f"files:\n{entries}", "--yes")
        return commands(bare)

    count_commands(bare)
    few = commands_for(1)
    bare.run("hostundo reset --yes")
    assert commands_for(60) == few == 2  # the engine, and the confirmation
    assert commands_for(60) == 1
