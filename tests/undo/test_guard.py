"""The guard on real hosts. Whatever waits for its timer runs side by side, in one test."""

import json
import subprocess

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.undo.model.errors import HostundoError
from hostundo.undo.runtime import guard
from tests.support.faults import OTHERS, WRITES, Traced, sample
from tests.support.fleet import exists
from tests.support.guard import (
    TOKEN,
    Remote,
    assert_no_guard,
    hook,
    logs_in,
    play,
    wait_for,
    wait_until_gone,
)

FILE = "files: {/etc/guarded: {content: one}}\n"
OTHER = "name: other\nfiles: {/etc/other: {content: two}}\n"
UNIT = 'units: {idle.service: {content: "[Service]\\nExecStart=sleep 1d\\n", running: true}}\n'


def refusing_new_logins(verdict):
    return f"""
        units:
          wall.service:
            running: true
            content: |
              [Service]
              Type=oneshot
              RemainAfterExit=yes
              ExecStart=nft 'table inet wall {{ chain door {{ type filter hook input priority 0; \
tcp dport 22 tcp flags syn {verdict}; }}; }}'
              ExecStop=nft delete table inet wall
    """


def controller_dies(host, cli):
    before = observe(host)
    assert Direct(host).apply(FILE + UNIT, token=TOKEN)["guard"] == "armed"
    assert Direct(host).ask("status", "unchanged")["unconfirmed"]
    wait_until_gone(host)
    assert_same(before, observe(host))


def engine_is_killed(host, cli):
    Direct(host).apply(OTHER)
    Direct(host).apply(hook("host.prepare.after", "kill -9 $PPID"), "unknown", token=TOKEN)
    assert exists(host, "/etc/guarded")
    wait_for(host, f"! systemctl -q is-active {guard.UNIT}")
    assert not exists(host, "/etc/guarded")
    assert host.read("/etc/other") == "two"
    host.run("hostundo check")
    assert_no_guard(host)


def apply_outlasts_the_timer(host, cli):
    Remote(host).guarded(hook("host.prepare.after", f"sleep {guard.WINDOW + 3}"))
    assert host.read("/etc/guarded") == "one"
    assert_no_guard(host)


def confirmation_comes_too_late(host, cli):
    report = Remote(host, lambda: wait_until_gone(host)).guarded(FILE, "rolled-back")
    assert report["error"]["code"] == "confirmed-too-late"
    assert not exists(host, "/etc/guarded")
    assert not exists(host, "/var/lib/hostundo")


def sudo_breaks(host, cli):
    spec = "files: {/etc/sudoers.d/admin: {absent: true}}\n"
    told = cli.json(host, "apply", spec, "--yes", "--user", "admin", "--sudo", status=1)
    report = told["hosts"][host.name]
    assert (report["outcome"], report["error"]["code"]) == ("rolled-back", "locked-out")
    assert exists(host, "/etc/sudoers.d/admin")


def another_user_comes_straight_after(host, cli):
    spec = "name: first\nfiles: {/etc/sudoers.d/admin: {absent: true}}\n"
    command = cli.command(host, "apply", spec, "--yes", "--json", "--user", "admin", "--sudo")
    with cli.sandbox.popen(command, stdout=subprocess.PIPE) as first:
        wait_for(host, "! [ -e /etc/sudoers.d/admin ]")
        cli(host, "apply", OTHER, "--yes")
        assert json.load(first.stdout)["hosts"][host.name]["outcome"] == "rolled-back"
    assert logs_in(cli.sandbox, host, "sudo -n cat /etc/other", user="admin")


def reset_cuts_the_open_connection(host, cli):
    door = "chain door { type filter hook input priority 0; tcp dport 22 drop; }"
    host.run(f"nft 'table inet wall {{ {door}; }}'")
    Direct(host).apply(FILE + "firewall: {flush: true}")
    report = cli.json(host, "reset", "--yes", status=1)["hosts"][host.name]
    assert (report["outcome"], report["error"]["code"]) == ("rolled-back", "locked-out")
    assert "What the reset undid is put back" in report["error"]["message"]
    assert logs_in(cli.sandbox, host, "hostundo check")


def controller_dies_after_confirming_a_reset(host, cli):
    before = observe(host)
    Direct(host).apply(FILE)
    Direct(host).ask("reset", token=TOKEN)
    assert guard.CONFIRMED in host.run("sh", stdin=guard.confirm_script(TOKEN, "reset")).stdout
    wait_until_gone(host)
    assert_same(before, observe(host))


def recorded_block(host, cli, operations, then="true"):
    deploy = cli.folder / f"{host.name}.py"
    deploy.write_text(
        "from pyinfra.operations import server\nfrom hostundo.operations import recorded\n"
        f"with recorded('block'):\n    server.shell(commands={operations!r})\n"
        f"    server.shell(commands={then!r})\n"
    )
    return ["pyinfra", host.name, str(deploy), "-y", "--ssh-user=admin", "--sudo"]


def recorded_block_outlasts_the_timer(host, cli):
    slow = ["touch /etc/first", f"sleep {guard.BEAT + guard.WINDOW + 5}", "touch /etc/second"]
    done = cli.sandbox.run(recorded_block(host, cli, slow), timeout=300)
    assert not done.returncode, done.stderr
    host.run("ls /etc/first /etc/second")
    assert_no_guard(host)


def recorded_block_breaks_sudo(host, cli):
    done = cli.sandbox.run(recorded_block(host, cli, ["rm /etc/sudoers.d/admin"]), timeout=300)
    assert done.returncode == 1
    assert "a fresh login failed" in done.stderr, done.stderr
    assert logs_in(cli.sandbox, host, "sudo -n true", user="admin")


def recorded_block_cuts_the_open_connection(host, cli):
    door = "chain door { type filter hook input priority 0; tcp dport 22 drop; }"
    command = recorded_block(
        host, cli, [f"nft 'table inet wall {{ {door}; }}'", "true"], "touch /x"
    )
    done = cli.sandbox.run(command, timeout=300)
    assert done.returncode == 1
    assert "taken the recording back" in done.stderr, done.stderr
    assert logs_in(cli.sandbox, host, "! ls /x && ! ls /var/lib/hostundo")


def controller_dies_in_a_recorded_block(host, cli):
    with cli.sandbox.popen(recorded_block(host, cli, ["touch /etc/first; sleep 5"])) as deploy:
        wait_for(host, "[ -e /etc/first ]")
        deploy.kill()
    wait_until_gone(host)
    assert not exists(host, "/etc/first")


def new_connections_hang(host, cli):
    report = cli.json(host, "apply", refusing_new_logins("drop"), "--yes", status=1)
    assert report["hosts"][host.name]["outcome"] == "rolled-back"
    assert host.run("nft list tables").stdout == ""


def test_an_unconfirmed_run_is_rolled_back_and_no_other(sandbox, cli):
    scenes = [
        sudo_breaks,
        controller_dies,
        engine_is_killed,
        apply_outlasts_the_timer,
        confirmation_comes_too_late,
        new_connections_hang,
        another_user_comes_straight_after,
        reset_cuts_the_open_connection,
        controller_dies_after_confirming_a_reset,
        recorded_block_outlasts_the_timer,
        recorded_block_breaks_sudo,
        recorded_block_cuts_the_open_connection,
        controller_dies_in_a_recorded_block,
    ]
    play(sandbox, cli, scenes)


def test_a_rule_against_new_logins_is_undone_over_the_open_connection(bare, cli):
    done = cli(bare, "apply", refusing_new_logins("reject with tcp reset"), "--yes", status=1)
    assert "a fresh login failed" in done.stdout
    assert "Rolled back" in done.stdout
    assert bare.run("nft list tables").stdout == ""
    assert not exists(bare, "/var/lib/hostundo")
    assert_no_guard(bare)

    assert cli.json(bare, "apply", FILE, "--yes")["hosts"][bare.name]["guard"] == "confirmed"
    assert_no_guard(bare)


def test_a_confirmed_apply_leaves_nothing_of_the_guard(bare):
    before, engine = observe(bare), Remote(bare)
    assert engine.guarded(FILE + UNIT)["guard"] == "confirmed"  # it reloads systemd while armed
    assert_no_guard(bare)
    assert "guard" not in engine.guarded(FILE + UNIT, "unchanged")
    assert "guard" not in engine.guarded(OTHER, guard=False)
    assert engine.logins == 1
    assert engine.ask("reset", strict=True)["differences"] == []
    assert_same(before, observe(bare))


def test_a_reboot_rolls_back_only_what_is_unconfirmed(bare):
    Remote(bare).guarded(OTHER)
    wall = "chain door { type filter hook input priority 0; tcp dport 22 drop; }"
    Direct(bare).apply(f'{FILE}{UNIT}firewall: {{tables: {{inet wall: "{wall}"}}}}', token=TOKEN)
    bare.reboot()
    wait_for(bare, f"! [ -e /etc/guarded ] && ! systemctl -q is-active {guard.UNIT}")
    assert_no_guard(bare)
    assert bare.run("nft list tables").stdout == ""
    assert bare.read("/etc/other") == "two"
    assert Direct(bare).ask("verdict", "unchanged", token=TOKEN)["fate"] == "undone"


@pytest.mark.vm
def test_the_guard_survives_a_power_cut(sandbox):
    vm = sandbox.vm()
    try:
        Direct(vm).apply(FILE, token=TOKEN)
        vm.power_cut()
        vm.boot()
        wait_until_gone(vm)
        assert not exists(vm, "/etc/guarded")
        assert_no_guard(vm)
    finally:
        vm.discard()


def test_later_runs_settle_a_pending_guard(bare):
    before, direct = observe(bare), Direct(bare)
    direct.apply(FILE, token=TOKEN)
    assert [found["code"] for found in direct.plan(OTHER)["warnings"]] == ["guard-pending"]
    assert direct.apply(OTHER, "failed")["error"]["code"] == "guard-pending"
    assert direct.ask("reset", "failed", name="default")["error"]["code"] == "guard-pending"
    assert guard.CONFIRMED not in bare.run("sh", stdin=guard.confirm_script("feed")).stdout

    Remote(bare).guarded(FILE, "unchanged")  # or it would be rolled back, after that answer
    assert_no_guard(bare)

    direct.apply(OTHER, token=TOKEN)
    bare.run("hostundo rollback --yes")
    assert_no_guard(bare)

    direct.apply(OTHER, token="beef")
    bare.run("hostundo confirm && hostundo guard")
    assert_no_guard(bare)
    assert exists(bare, "/etc/other")

    direct.apply(UNIT, token="cafe")
    assert direct.ask("reset", strict=True)["differences"] == []
    assert_same(before, observe(bare))


def test_the_truth_is_found_when_the_report_is_lost(bare):
    class Deaf(Remote):
        def run(self, command, lines):
            output, errors = super().run(command, lines)
            return ("", "") if '"armed"' in output else (output, errors)

    def refuse_once():
        if engine.logins == 1:
            raise HostundoError("sshd is restarting")

    engine = Deaf(bare, refuse_once)
    report = engine.guarded(OTHER)
    assert [step["id"] for step in report["steps"]] == ["/etc/other"]
    assert_no_guard(bare)

    engine.guarded(hook("host.prepare.after", "kill -9 $PPID"), "rolled-back")
    assert not exists(bare, "/etc/guarded")
    assert_no_guard(bare)


def test_reset_removes_a_guard_that_was_killed_as_it_was_armed(bare):
    request, payload = Direct(bare).request_for(FILE)
    before, applying = observe(bare), Traced(bare, {**request, "token": TOKEN}, payload)
    calls = applying.calls(WRITES + OTHERS)
    bare.run("hostundo reset --yes")
    arming = [
        place
        for place, call in enumerate(calls)
        if "/guard" in call.shown or "generators" in call.shown
    ]
    for call in sample(calls[arming[0] : arming[-1] + 3], 4, "arming"):
        assert applying.inject(call, "signal=KILL")["outcome"] == "unknown", call
        bare.run("hostundo reset --yes --strict")
        assert_no_guard(bare)
    assert_same(before, observe(bare))


def test_reset_removes_a_guard_whose_confirmation_was_killed(bare):
    before = observe(bare)
    for command in sample(range(1, 9), 3, "disarming"):
        Direct(bare).apply(FILE, token=TOKEN)
        # The shell is killed as it starts that one of its programs.
        forks = "vfork,clone,clone3"
        killing = f"-e trace={forks} -e inject={forks}:signal=KILL:when={command}"
        cut = bare.run(f"strace {killing} sh", stdin=guard.confirm_script(TOKEN), check=False)
        assert guard.CONFIRMED not in cut.stdout
        bare.run("hostundo reset --yes --strict")
        assert_no_guard(bare)
    assert_same(before, observe(bare))


def test_a_rollback_that_was_cut_short_cannot_be_confirmed(bare):
    Direct(bare).apply(OTHER)
    Direct(bare).apply(FILE, token=TOKEN)
    killing = "strace -o /dev/null -e trace=fsync -e inject=fsync:signal=KILL:when=2"
    assert bare.run(f"{killing} hostundo guard", check=False).returncode
    assert guard.CONFIRMED not in bare.run("sh", stdin=guard.confirm_script(TOKEN)).stdout
    Direct(bare).ask("confirm", "unchanged")
    assert not exists(bare, "/etc/guarded")
    assert_no_guard(bare)
