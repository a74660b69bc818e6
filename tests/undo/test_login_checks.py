"""Real sshd and sudo judge what a run does to the next login."""

import json

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.support.fleet import exists
from tests.support.guard import TOKEN, assert_no_guard, hook, logs_in, wait_until_settled

DROP_IN = "/etc/ssh/sshd_config.d/10-ours.conf"
TYPO = f"echo PermitRootLogn no > {DROP_IN}"
NOBODY = f"echo AllowUsers nobody > {DROP_IN}"
ADMIN = ("--user", "admin", "--sudo")


def file(path, text, **more):
    return f"files: {json.dumps({path: {'content': text + chr(10), **more}})}\n"


def refused(cli, host, *words):
    report = cli.json(host, *words, status=1)["hosts"][host.name]
    assert report["outcome"] == "rolled-back", report
    return report["error"]


def test_a_typo_in_sshds_configuration_is_refused_by_any_route(sandbox, bare, cli):
    bare.write("/etc/ssh/sshd_config.d/more.conf", "Include /srv/sshd/*.conf\n")
    before, daemon = observe(bare), bare.read("/run/sshd.pid")
    error = refused(cli, bare, "apply", file(DROP_IN, "PermitRootLogn no"), "--yes")
    assert bare.read("/run/sshd.pid") == daemon
    assert error["code"] == "bad-sshd-config"
    assert "line 1: Bad configuration option: PermitRootLogn" in error["message"]
    assert refused(cli, bare, "record", "--yes", "--", "sh", "-c", TYPO)["code"] == error["code"]
    for spec in (
        file("/srv/sshd/included.conf", "PermitRootLogn no"),
        "edits: {/etc/ssh/sshd_config: {lines: [PermitRootLogn no]}}",
        f'commands: {{c: {{check: "test -e {DROP_IN}", do: "{TYPO}", undo: "rm {DROP_IN}"}}}}',
        "files: {/etc/ssh/ssh_host_ed25519_key: {absent: true}}",
    ):
        assert Direct(bare).apply(spec, "rolled-back")["error"]["code"] == error["code"], spec
    assert_same(before, observe(bare))
    bare.reboot()
    assert logs_in(sandbox, bare)

    told = Direct(bare).apply(hook("host.prepare.after", TYPO), None)
    assert (told["outcome"], told["error"]["code"]) == ("failed", error["code"])
    assert "still" in told["error"]["message"]  # no undo reaches what a hook has written


def test_broken_sudoers_is_refused_even_for_root(sandbox, bare, cli):
    broken = file("/etc/sudoers.d/ops", "guest ALL=(ALL hunter2", mode="0440")
    error = refused(cli, bare, "apply", broken, "--yes")
    assert error["code"] == "bad-sudoers"
    assert "/etc/sudoers.d/ops:1" in error["message"]
    assert "hunter2" not in error["message"]
    rule = "guest ALL=(ALL) NOPASSWD: ALL"
    Direct(bare).apply(file("/etc/sudoers", rule, owner="guest"), "rolled-back")
    assert logs_in(sandbox, bare, "sudo -n true", user="admin")
    Direct(bare).apply(file("/etc/sudoers.d/ops", rule))  # sudo reads it, though it is not 0440
    assert logs_in(sandbox, bare, "sudo -n true", user="guest")
    cli(bare, "apply", broken, "--yes", "--no-guard")


def test_an_older_fault_blocks_neither_other_work_nor_its_repair(bare, cli):
    later = "/etc/ssh/sshd_config.d/20-later.conf"
    bare.run(f"{TYPO}; echo Nonsense 1 > {later}; echo 'bad (' > /etc/sudoers.d/old")
    direct = Direct(bare)
    direct.apply("name: a\n" + file("/etc/sudoers.d/ops", "guest ALL=(ALL) ALL"))
    direct.apply("name: b\n" + file("/etc/sudoers.d/worse", "worse ("), "rolled-back")
    direct.apply("name: client\n" + file("/etc/ssh/ssh_config", "Compression yes"))
    direct.apply("name: c\n" + file("/etc/ssh/sshd_config.d/30.conf", "X11Forwarding no"))
    direct.apply("name: d\n" + file(DROP_IN, "X11Forwarding no"))
    cli(bare, "apply", "name: e\n" + file(later, "X11Forwarding no"), "--yes")
    bare.run("sshd -t")

    assert refused(cli, bare, "reset", "--yes")["code"] == "bad-sshd-config"
    bare.run("sshd -t && hostundo check && hostundo reset --yes --strict && ! sshd -t")


@pytest.mark.parametrize(
    ("user", "settings"),
    [
        ("root", ["PermitRootLogin no", "Port 2222", "ListenAddress 127.0.0.1", "DenyUsers r*"]),
        ("root", ["PubkeyAuthentication no", "AuthorizedKeysFile .ssh/none", "AllowGroups admin"]),
        ("admin", ["AllowUsers admin@10.0.0.0/8", "AuthenticationMethods publickey,publickey"]),
        ("admin", ["Match User admin Address 198.18.0.0/16\nForceCommand internal-sftp"]),
    ],
)
def test_a_valid_setting_that_would_shut_us_out_is_refused(sandbox, bare, cli, user, settings):
    login = ADMIN if user == "admin" else ()
    for setting in settings:
        error = refused(cli, bare, "apply", file(DROP_IN, setting), "--yes", *login)
        assert "once it restarts" in error["message"], setting
        bare.write(DROP_IN, f"{setting}\n")  # sshd agrees
        bare.run("systemctl reset-failed ssh; systemctl restart ssh")
        assert not logs_in(sandbox, bare, user=user), setting
        bare.run(f"rm {DROP_IN}; systemctl restart ssh")


def test_an_sshd_that_would_not_start_at_boot_is_refused(sandbox, bare, cli):
    error = refused(cli, bare, "apply", "units: {ssh.service: {enabled: false}}", "--yes")
    assert "does not start at boot" in error["message"]
    refused(cli, bare, "record", "--yes", "--", "systemctl", "mask", "ssh")
    bare.reboot()
    assert logs_in(sandbox, bare)


def test_hardening_that_lets_us_in_stays(sandbox, bare, cli):
    hardened = (
        "PermitRootLogin no\nAllowUsers adm?n@198.18.0.0/16 keeper\nAllowGroups admin\n"
        "DenyUsers admin@10.*\nPort 22\nPort 2222\nAuthenticationMethods publickey\n"
        "Match User guest\nPubkeyAuthentication no"
    )
    cli(bare, "apply", file(DROP_IN, hardened), "--yes", *ADMIN)
    bare.reboot()
    assert logs_in(sandbox, bare, user="admin")


@pytest.mark.parametrize(
    "script",
    [
        f"{NOBODY}; systemctl reload ssh",
        f"{NOBODY}; kill -HUP $(cat /run/sshd.pid)",
        f"{TYPO}; systemctl restart ssh",
        ": > /etc/ssh/authorized_keys",
    ],
)
def test_a_recorded_command_that_locks_us_out_is_rolled_back(sandbox, bare, cli, script):
    before = observe(bare)
    refused(cli, bare, "record", "--yes", "--path", "/opt", "--", "sh", "-c", script)
    assert logs_in(sandbox, bare)
    assert_same(before, observe(bare))


def test_a_recorded_block_is_guarded_unless_the_host_data_says_not(sandbox, bare, tmp_path):
    (tmp_path / "deploy.py").write_text(
        "from pyinfra.operations import server\nfrom hostundo.operations import recorded\n"
        f"with recorded('a'):\n    server.shell(commands='{NOBODY}; systemctl reload ssh')\n"
    )
    command, before = ["pyinfra", bare.name, "deploy.py", "-y"], observe(bare)
    done = sandbox.run(command, cwd=tmp_path, timeout=200)
    assert done.returncode == 1
    assert "AllowUsers" in done.stderr
    assert logs_in(sandbox, bare)
    assert_same(before, observe(bare))
    unguarded = [*command, "--data", "hostundo_guard=False"]
    assert sandbox.run(unguarded, cwd=tmp_path, timeout=200).returncode == 0
    assert not logs_in(sandbox, bare)


def test_sshd_comes_back_when_a_killed_apply_has_broken_its_boot(sandbox, bare):
    spec = hook("host.prepare.after", "kill -9 $PPID")
    spec += "    edits: {/etc/ssh/sshd_config: {lines: [PermitRootLogn no]}}"
    Direct(bare).apply(spec, "unknown", token=TOKEN)
    bare.stop()
    bare.boot()
    wait_until_settled(bare)
    assert not exists(bare, "/etc/guarded")
    assert logs_in(sandbox, bare)
    assert_no_guard(bare)


UNIT_DROP_IN = "/etc/systemd/system/ssh.service.d/ours.conf"
START = "[Service]\nExecStart=\nExecStart=/usr/sbin/sshd -D"


def test_what_would_stop_sshd_or_our_commands_after_a_restart_is_refused(sandbox, bare, cli):
    bare.run(f"mkdir -p {UNIT_DROP_IN.rpartition('/')[0]}; cp /etc/default/ssh /srv/default")
    for path, text in (
        (DROP_IN, "Match User root\nForceCommand /bin/false"),
        (DROP_IN, "ChrootDirectory /nonexistent"),
        (DROP_IN, "RevokedKeys /etc/ssh/missing"),
        ("/etc/default/ssh", "SSHD_OPTS=--bogus"),
        (UNIT_DROP_IN, f"{START} -p 2222"),
        (UNIT_DROP_IN, "[Unit]\nConditionHost=elsewhere"),
        ("/etc/ssh/sshd_not_to_be_run", ""),
    ):
        refused(cli, bare, "apply", file(path, text), "--yes")
        restart = "systemctl daemon-reload; systemctl reset-failed ssh; systemctl restart ssh"
        bare.write(path, f"{text}\n")  # sshd and systemd agree
        bare.run(restart, check=False)
        assert not logs_in(sandbox, bare), text
        bare.run(f"rm {path}; cp /srv/default /etc/default/ssh; {restart}")


def test_harmless_changes_to_how_sshd_starts_stay(sandbox, bare, cli):
    files = {
        DROP_IN: "RevokedKeys /etc/ssh/revoked\nMatch User guest\nForceCommand /bin/false\n",
        "/etc/ssh/revoked": "",
        "/etc/default/ssh": "# ours\nSSHD_OPTS=\"-o 'LogLevel VERBOSE' -E /var/log/sshd\"\n",
        UNIT_DROP_IN: f"[Unit]\nConditionHost=!elsewhere\n{START} \\\n -p 22 -p 2222 $SSHD_OPTS\n",
    }
    spec = json.dumps({path: {"content": text} for path, text in files.items()})
    cli(bare, "apply", f"files: {spec}\n", "--yes")
    assert not exists(bare, "/var/log/sshd")
    bare.run("systemctl daemon-reload && systemctl restart ssh")
    assert logs_in(sandbox, bare)


def test_a_recording_always_watches_the_accounts(sandbox, bare, cli):
    before, expire = observe(bare), ("chage", "-E", "0", "admin")
    refused(cli, bare, "record", "--yes", *ADMIN, "--path", "/opt", "--", *expire)
    assert logs_in(sandbox, bare, user="admin")
    assert_same(before, observe(bare))


def test_a_reload_is_no_exception_to_a_rollback(bare, cli):
    script = f"{NOBODY}; systemctl reload ssh"
    said = cli(bare, "record", "--yes", "--", "sh", "-c", script, status=1).stdout
    assert "reload their old files" in said
    assert "Rolled back what was recorded." in said
