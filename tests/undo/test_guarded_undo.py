"""An undo over SSH stays only if a fresh login works afterwards."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import testinfra

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.host_under_test import HostUnderTest
from hostundo.deploy.testing.stock import assert_same, differences, observe
from hostundo.facts.transport.payload import Payload
from hostundo.undo.model.errors import HostundoError
from hostundo.undo.runtime import guard
from tests.promises.job import HOLDS, SETUP, SPEC, assert_back
from tests.support import node
from tests.support.faults import Traced, fill
from tests.support.fleet import commands, count_commands, exists
from tests.support.guard import (
    TOKEN,
    Remote,
    assert_no_guard,
    hook,
    logs_in,
    wait_for,
    wait_until_settled,
)

FILE = "files: {/etc/guarded: {content: one}}\n"
OTHER = "name: other\nfiles: {/etc/other: {content: two}}\n"
FLUSH = "firewall: {flush: true}\n"
WALL = """
    nft 'table inet wall { chain door { type filter hook input priority 0;
        tcp dport 22 tcp flags syn reject with tcp reset; }; }'
"""
OTHER_PORT = """
files: {/etc/ssh/sshd_config.d/port.conf: {content: "Port 2222\\n"}}
units: {ssh.service: {restart_on: [/etc/ssh/sshd_config.d]}}
firewall: {flush: true}
"""
NETWORK = """
name: network
network:
  links: {side0: {kind: bridge, addresses: [192.0.2.1/24]}}
  routes: [{to: 198.51.100.0/24, via: 192.0.2.2}]
firewall:
  tables: {inet ours: "chain c { type filter hook input priority 0; tcp dport 9 drop; }"}
commands:
  marker: {check: "test -e /etc/marker", do: "touch -d @0 /etc/marker", undo: "rm /etc/marker"}
"""
OURS_OR_RANDOM = "/var/lib/hostundo/|sbin/hostundo|side0.*link/ether|fe80::|: side0 "


def take_back(host, token=TOKEN):
    return Direct(host).ask("verdict", "unchanged", token=token, give_up=True)["undone"]


def rules(host):
    return host.run("nft -s list ruleset; iptables-legacy -S").stdout


def test_a_reset_that_closes_the_callers_port_is_taken_back(sandbox, lived_in, cli):
    host, before = lived_in, observe(lived_in)
    Direct(host).apply(OTHER_PORT)
    (cli.folder / "hosts.yaml").write_text(f"hosts: {{{host.name}: {{ssh_port: 2222}}}}\n")
    known = sandbox.ssh_config.with_name("known_hosts")
    key = host.run("ssh-keygen -yf /etc/ssh/ssh_host_ed25519_key").stdout
    known.write_text(f"{known.read_text()}[{host.address}]:2222 {key}")

    said = " ".join(cli("hosts.yaml", "reset", "--yes", status=1).stdout.split())
    assert "port 2222" in said
    assert "What the reset undid is put back" in said
    assert logs_in(sandbox, host, "hostundo check", port=2222)
    assert_no_guard(host)

    cli("hosts.yaml", "reset", "--yes", "--no-guard")
    assert logs_in(sandbox, host)
    assert_same(before, observe(host))


@pytest.mark.parametrize("undo", [["reset"], ["reset", "--name", "default"], ["rollback"]])
def test_an_undo_that_brings_back_a_wall_is_taken_back(sandbox, bare, cli, undo):
    bare.run(WALL)
    before = observe(bare)
    Direct(bare).apply(OTHER)
    Direct(bare).apply(FILE + FLUSH)
    report = cli.json(bare, *undo, "--yes", status=1)["hosts"][bare.name]
    assert (report["outcome"], report["error"]["code"]) == ("rolled-back", "locked-out")
    assert logs_in(sandbox, bare, "hostundo check && grep -q one /etc/guarded")
    assert_no_guard(bare)

    cli(bare, *undo, "--yes", "--no-guard")
    assert not exists(bare, "/etc/guarded")
    assert exists(bare, "/etc/other") == (undo != ["reset"])
    Direct(bare).ask("reset", None)
    assert_same(before, observe(bare))


def test_a_confirmed_reset_leaves_nothing_and_costs_one_login(bare, cli):
    before = observe(bare)
    generator = "files: {/etc/systemd/system-generators/ours: {content: one}}\n"
    Direct(bare).apply(generator)
    report = cli.json(bare, "reset", "--yes", "--strict")["hosts"][bare.name]
    assert (report["guard"], report["differences"], report["notes"]) == ("confirmed", [], [])
    assert_same(before, observe(bare))

    count_commands(bare)
    Direct(bare).apply(FILE)
    cli(bare, "reset", "--yes")
    assert commands(bare) == 2  # the engine, and the confirmation
    for undo in (["reset"], ["rollback"], ["cleanup", "stop"]):
        cli(bare, *undo, "--yes")
        assert commands(bare) == 1


@pytest.mark.parametrize("action", ["reset", "rollback"])
@pytest.mark.parametrize("reboot", [False, True])
def test_all_that_an_undo_removed_comes_back(lived_in, action, reboot):
    host, direct = lived_in, Direct(lived_in)
    host.run(SETUP)
    original = observe(host)
    direct.apply(NETWORK)
    direct.apply(SPEC)
    applied = observe(host)
    assert direct.ask(action, token=TOKEN)["guard"] == "armed"
    assert not exists(host, "/etc/node.d")
    if reboot:
        host.reboot()
        wait_until_settled(host)
    else:
        assert take_back(host)["rescued"] == []
    host.run(HOLDS.replace('-z "$tables"', '"$tables" = "table inet ours"'))
    host.run("hostundo check")
    assert_no_guard(host)
    assert_same(applied, observe(host), across_boots=reboot, ignore=OURS_OR_RANDOM)
    assert direct.ask("verdict", "unchanged", token=TOKEN)["undone"]["leftovers"] == []
    direct.ask("reset", strict=True)
    assert_back(host, original, action, across_boots=reboot)


@pytest.mark.parametrize("order", ["record", "record flush", "flush record", "service"])
def test_a_firewall_is_as_it_was_when_its_reset_is_taken_back(lived_in, order):
    host, direct = lived_in, Direct(lived_in)
    adding = (
        "nft 'table inet new { chain c { tcp dport 9 drop; }; }'; iptables-legacy -A INPUT -p udp"
    )
    host.run("systemctl start nftables; systemctl restart office-firewall" * (order == "service"))
    original = rules(host)
    for word in order.split():
        if word == "record":
            direct.ask("record", name="work", command=["sh", "-ec", adding])
        else:
            direct.apply(
                FLUSH if word == "flush" else "units: {nftables.service: {running: false}}"
            )
    applied = rules(host)
    direct.ask("reset", token=TOKEN)
    assert rules(host) == original != applied
    assert take_back(host)["leftovers"] == []
    assert rules(host) == applied
    direct.ask("reset")
    assert rules(host) == original


def test_a_node_keeps_its_claims_and_the_report_says_what_is_lost(bare, cli):
    bare.run(node.UNITS + node.LEGACY_TABLES)
    original, direct = observe(bare, paths=["/srv"]), Direct(bare)
    direct.apply(node.SPEC)
    bare.run(node.START)
    running = bare.run("systemctl is-active kubelet").stdout
    direct.ask("cleanup", level="stop", token=TOKEN)
    assert re.search("started again: .*kubelet.service", take_back(bare)["account"])
    assert bare.run("systemctl is-active kubelet").stdout == running

    names = direct.ask("status", None)["names"]
    direct.ask("reset", token="beef")
    undone = take_back(bare, "beef")
    assert undone["leftovers"] == []
    assert undone["partly"]
    assert "deleted of the node is not" in undone["account"]
    assert direct.ask("status", None)["names"] == names
    bare.run(node.START)
    direct.ask("reset")
    assert_back(bare, original, "the second reset", paths=["/srv"])


def test_a_cleanup_whose_hook_cuts_us_off_does_not_pass_for_a_success(bare, cli):
    bare.run(node.UNITS)
    Direct(bare).apply(node.SPEC)
    Direct(bare).apply("        name: wall" + hook("node.stop.after", WALL))
    bare.run(node.START)
    report = cli.json(bare, "cleanup", "stop", "--yes", status=1)["hosts"][bare.name]
    assert (report["outcome"], report["error"]["code"]) == ("failed", "locked-out")
    assert "no fresh login works yet" in report["error"]["message"]
    assert_no_guard(bare)


def test_the_copies_that_the_guard_needed_go_with_the_confirmation(bare):
    Direct(bare).apply(OTHER)
    Direct(bare).apply("files: {/etc/token: {content: hunter2, secret: true}}\n")
    assert Remote(bare).change({"action": "reset", "name": "default"})["guard"] == "confirmed"
    assert bare.run("grep -rl hunter2 /var/lib/hostundo*", check=False).stdout == ""


def test_forgetting_waits_for_the_confirmation(bare):
    Direct(bare).apply(
        'commands: {c: {check: "test -e /etc/c", do: "touch /etc/c", undo: "false"}}'
    )
    Direct(bare).ask("reset", forget=True, token=TOKEN)
    take_back(bare)
    assert Direct(bare).ask("status", None)["names"] == {"default": {"command": 1}}
    report = Remote(bare).change({"action": "reset", "forget": True})
    assert report["outcome"] == "done"
    assert exists(bare, report["rescued"][0]["place"])
    assert not exists(bare, "/var/lib/hostundo")


def test_the_host_settles_a_waiting_reset_as_it_is_told(bare):
    before, direct = observe(bare), Direct(bare)
    direct.apply(FILE)
    direct.ask("reset", token=TOKEN)
    assert direct.apply(OTHER, "failed")["error"]["code"] == "guard-pending"
    bare.run("hostundo rollback --yes && hostundo check && grep -q one /etc/guarded")
    confirming = f"sh <<'END'\n{guard.confirm_script('beef', 'reset')}END\nhostundo guard"
    for command in ("hostundo confirm", "hostundo reset --yes --strict", confirming):
        direct.apply(FILE, None)
        direct.ask("reset", token="beef")
        bare.run(command)
        assert not differences(before, observe(bare)), command


def test_a_guard_that_cannot_be_armed_stops_the_undo(bare):
    Direct(bare).apply(FILE)
    bare.write("/etc/systemd/system-generators", "not a folder")
    assert Remote(bare).change({"action": "reset"})["error"]["code"] == "guard-failed"
    bare.run("hostundo check && grep -q one /etc/guarded && hostundo reset --yes")


def test_a_recorded_block_may_reboot_the_host(bare):
    before, engine = observe(bare), Remote(bare)
    engine.change({"action": "record", "name": "block", "open": TOKEN})
    bare.write("/etc/first", "one")
    bare.reboot()
    wait_for(bare, f"systemctl -q is-active {guard.UNIT}")
    bare.write("/etc/second", "two")
    report = engine.change({"action": "record", "close": TOKEN})
    assert [step["id"] for step in report["steps"]] == ["/etc/first", "/etc/second"]
    assert report["guard"] == "confirmed"
    assert_no_guard(bare)
    bare.run("hostundo reset --yes --strict")
    assert_same(before, observe(bare), across_boots=True)


def test_an_older_engine_is_replaced_since_the_guard_runs_it(bare):
    Direct(bare).apply(FILE)
    bare.write("/var/lib/hostundo/engine.py", "# hostundo 0.0.1 0\nraise SystemExit('too old')\n")
    Direct(bare).ask("reset", token=TOKEN)
    bare.run("hostundo guard && hostundo check && grep -q one /etc/guarded")
    assert "put back" in bare.run("journalctl --sync; journalctl -t hostundo").stdout


def test_deploys_and_the_pytest_plugin_guard_their_resets(sandbox, bare):
    bare.write("/etc/ssh/sshd_config.d/root.conf", "PermitRootLogin no\n")  # not yet loaded
    Direct(bare).apply("files: {/etc/ssh/sshd_config.d/root.conf: {absent: true}}")
    deploy = ["pyinfra", bare.name, "hostundo.deploy.reset", "-y"]
    done = sandbox.run(deploy, timeout=200)
    assert done.returncode == 1
    assert "PermitRootLogin" in done.stderr

    config = str(sandbox.outside_ssh_config)
    tested = HostUnderTest(testinfra.get_host(f"ssh://{bare.name}", ssh_config=config))
    with pytest.raises(AssertionError, match="PermitRootLogin"):
        tested.reset()
    bare.run("hostundo check")
    tested.data["hostundo_guard"] = False
    tested.reset()
    assert not exists(bare, "/var/lib/hostundo")


def test_a_guarded_reset_works_on_a_full_disk_and_with_a_damaged_log(bare):
    bare.run("mount -t tmpfs -o size=12m tmpfs /var/lib; head -c 6M /dev/urandom > /srv/large")
    Direct(bare).ask("record", name="big", paths=["/opt"], command=["cp", "/srv/large", "/opt"])
    Direct(bare).apply(FILE)
    fill(bare, "/var/lib/filler")
    Direct(bare).ask("reset", token=TOKEN)
    assert [leftover["id"] for leftover in take_back(bare)["leftovers"]] == ["/opt/large"]
    assert bare.read("/etc/guarded") == "one"

    bare.run("rm /var/lib/filler; sed -i '3s/a/b/' /var/lib/hostundo/log.jsonl")
    report = Remote(bare).change({"action": "reset"})
    assert (report["outcome"], report["guard"]) == ("leftovers", "confirmed")
    assert not exists(bare, "/etc/guarded")
    assert_no_guard(bare)


SECRET = "files: {/etc/token: {content: hunter2, secret: true}}\n"


def copies_of_the_secret(host):
    return host.run("grep -rls hunter2 /var/lib/hostundo*", check=False).stdout


def put_an_older_folder_back(host):
    host.run("cp -a /var/lib/hostundo /srv/older")
    Direct(host).apply(OTHER)
    host.run("rm -r /var/lib/hostundo && mv /srv/older /var/lib/hostundo")


def test_the_guards_copy_of_a_secret_is_not_rescued_with_a_damaged_log(bare):
    Direct(bare).apply(SECRET)
    put_an_older_folder_back(bare)
    assert Remote(bare).change({"action": "reset", "forget": True})["rescued"]
    assert copies_of_the_secret(bare) == ""


def test_a_guarded_reset_tells_of_the_unexplained_contents_that_it_rescues(bare, cli):
    Direct(bare).apply(FILE)
    put_an_older_folder_back(bare)
    bare.run("""cd /var/lib/hostundo; mkdir -p contents
        echo lost > contents/$(echo lost | sha256sum | cut -c-64)""")
    said = " ".join(cli(bare, "reset", "--yes", status=3).stdout.split())
    assert "does not explain are kept in /var/lib/hostundo-rescued" in said
    bare.run("grep -rqx lost /var/lib/hostundo-rescued")


@pytest.mark.parametrize("action", ["reset", "rollback"])
def test_files_that_change_under_an_undo_do_not_fail_it(bare, action):
    Direct(bare).apply("files: {/opt/log: {content: first}}")
    Direct(bare).apply("files: {/opt/log: {content: second}}")
    bare.run("systemd-run -u w sh -c 'exec >>/opt/log; while :; do echo; sleep 0.001; done'")
    Direct(bare).ask(action, token=TOKEN)
    bare.run("systemctl stop w")
    assert take_back(bare)["leftovers"] == []
    assert bare.read("/opt/log").startswith("second")


def test_a_hook_may_remove_a_file_that_the_reset_would(bare):
    Direct(bare).apply(hook("host.reset.before", "rm /etc/guarded"))
    assert Remote(bare).change({"action": "reset"})["outcome"] == "done"


@pytest.mark.parametrize("file", ["log.jsonl", "engine.py"])
def test_a_conclusion_that_is_killed_is_finished_when_the_controller_asks_again(bare, file):
    before, direct = observe(bare), Direct(bare)
    direct.apply(SECRET)
    direct.ask("reset", token=TOKEN)
    bare.run("sh", stdin=guard.confirm_script(TOKEN, "reset"))
    request = {"action": "verdict", "token": TOKEN, "undo": {"giving_up": False}}
    kill = f"-P /var/lib/hostundo/{file} -e trace=unlink -e inject=unlink:signal=KILL"
    assert Traced(bare, request, Payload()).run(kill)["outcome"] == "unknown"
    assert copies_of_the_secret(bare) == ""
    assert direct.call(request)["leftovers"] == []
    assert_same(before, observe(bare))


def test_a_login_made_while_a_run_is_at_work_cannot_confirm_it(bare):
    spec = hook("host.prepare.after", "touch /run/at-work; sleep 6")
    with ThreadPoolExecutor() as pool:
        applying = pool.submit(Direct(bare).apply, spec, token=TOKEN)
        wait_for(bare, "[ -e /run/at-work ]")
        refusal = Direct(bare).ask("record", "failed", name="r", command=["true"])
        assert refusal["ended"] == ""
        early = Direct(bare).ask("confirm", "failed", if_own=True, ended=refusal["ended"])
    assert (applying.result()["guard"], early["ended"]) == ("armed", TOKEN)
    Direct(bare).ask("confirm", "failed", if_own=True, ended="another")
    assert Remote(bare).guarded(OTHER)["guard"] == "confirmed"  # it logs in after the end
    assert exists(bare, "/opt/hook")


def test_a_run_that_someone_else_confirmed_fails_if_we_are_locked_out(bare, monkeypatch):
    def refuse():
        bare.run("hostundo confirm")
        raise HostundoError("refused")

    monkeypatch.setattr("hostundo.facts.transport.guard.LOGIN_PATIENCE", 0)
    assert Remote(bare, refuse).guarded(FILE, "failed")["error"]["code"] == "locked-out"


def test_the_guard_keeps_no_copy_of_a_nodes_credential(bare):
    bare.run(node.UNITS)
    Direct(bare).apply(node.SPEC)
    Direct(bare).apply("name: early\nfiles: {/etc/kubernetes/kubelet.conf: {content: none}}")
    bare.write("/etc/kubernetes/kubelet.conf", "client-key-data: hunter2\n")
    report = Direct(bare).ask("reset", name="early", token=TOKEN)
    assert "no copy of it is kept" in str(report["notes"])
    assert copies_of_the_secret(bare) == ""


def test_a_cleanup_is_not_blamed_for_an_older_fault(bare):
    bare.run(node.UNITS)
    Direct(bare).apply(node.SPEC)
    bare.write("/etc/ssh/sshd_config.d/old.conf", "PermitRootLogn no\n")
    bare.run(node.START)
    with_touch = "ExecStopPost=touch /etc/ssh/sshd_config.d"
    bare.run(f"""
        mkdir -p /run/systemd/system/kubelet.service.d; cd $_
        printf '[Service]\\n{with_touch}\\n' > touch.conf && systemctl daemon-reload
    """)
    assert Remote(bare).change({"action": "cleanup", "level": "stop"})["outcome"] == "done"
