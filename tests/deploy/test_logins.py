"""Host keys, jump hosts, sudo, the example inventories, and --local."""

import json
import shlex
import subprocess
import sys
import sysconfig
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import hostundo
import hostundo.inventories
from hostundo.deploy.fleet.known_hosts import KnownHosts
from hostundo.inventories.sandbox.images import SUDO_PASSWORD
from hostundo.inventories.sandbox.logins import new_key
from tests.support.fleet import Terminal, content, exists

EXAMPLES = Path(hostundo.inventories.__file__).parent / "examples"
SPEC = "files: {/etc/a.conf: {content: a}}"


@pytest.fixture
def ssh_folder(sandbox, tmp_path):
    """The controller's ~/.ssh for commands run with `env={"HOME": ...}`, with only the key."""
    folder = tmp_path / ".ssh"
    folder.mkdir()
    (folder / "id_ed25519").write_bytes((sandbox.home / ".ssh/id_ed25519").read_bytes())
    return folder


def test_host_keys_are_checked_as_the_ssh_config_says(cli, bare, ssh_folder, tmp_path):
    def code(setting):
        (ssh_folder / "config").write_text(f"Host node\n HostName {bare.address}\n {setting}\n")
        done = cli("node", "status", "--json", "--user=root", "--timeout=15", env=home, status=1)
        assert done.stderr == ""
        return json.loads(done.stdout)["hosts"]["node"]["error"]["code"]

    home, known = {"HOME": str(tmp_path)}, ssh_folder / "known_hosts"
    assert code("StrictHostKeyChecking yes") == "host-key-unknown"
    (tmp_path / "system").write_text("StrictHostKeyChecking ask\n")
    mount = f'mount --bind {tmp_path}/system /etc/ssh/ssh_config; exec "$@"'
    command = cli.command(bare.address, "status", "--json", "--user=root")
    done = cli.sandbox.run(["unshare", "--mount", "sh", "-ec", mount, "sh", *command], env=home)
    assert "host-key-unknown" in done.stdout
    assert not known.exists()
    assert code("ProxyCommand false") == "unreachable"

    cli(bare.address, "apply", SPEC, "--yes", "--user=root", env=home)
    assert known.read_text().split() == [bare.address, *bare.public_key.split()]

    known.write_text(f"@revoked * {bare.public_key}\n")
    assert code("StrictHostKeyChecking no") == "host-key-revoked"

    other = new_key(tmp_path / "other")
    known.write_text(f"@cert-authority *.example.com {other}\n{bare.address} {other}\n")
    assert code("") == "host-key-changed"
    known.write_text(f"alias {other}\n")
    assert code("HostKeyAlias alias\n StrictHostKeyChecking no") == "host-key-changed"


def test_known_hosts_are_matched_as_ssh_matches_them(tmp_path):
    key = new_key(tmp_path / "key")
    lines = ("*.example.com,!bad.example.com", "[db]:2222", KnownHosts.hash_host("hidden"))
    (tmp_path / "known").write_text("".join(f"{names} {key}\n" for names in lines))
    known = KnownHosts()
    known.read(tmp_path / "known")
    for name in ("A.example.com", "bad.example.com", "[db]:2222", "db", "d:2222", "hidden"):
        find = ["ssh-keygen", "-f", tmp_path / "known", "-F", name.lower()]
        stock = subprocess.run(find, capture_output=True).returncode == 0
        assert (known.lookup(name) is not None) == stock, name


def test_apply_through_a_jump_host_with_another_port_key_and_user(
    cli, sandbox, bare, ssh_folder, tmp_path
):
    jump = sandbox.container()
    bare.write("/etc/ssh/authorized_keys", f"{new_key(tmp_path / 'key')}\n")
    bare.write("/etc/ssh/sshd_config.d/port.conf", "Port 2222\n")
    bare.run(f"""
        systemctl restart ssh
        iptables -A INPUT -s {sandbox.controller_address} -j DROP
    """)
    (ssh_folder / "config").write_text(
        f"Host inner\n HostName {bare.address}\n ProxyJump jump\n"
        f"Host jump\n HostName {jump.address}\n User root\n Port 22\n"
    )
    (ssh_folder / "known_hosts").write_text(f"{jump.address} {jump.public_key}\n")
    options = ("--yes", "--port=2222", "--user=admin", "--sudo")
    home = {"HOME": str(tmp_path)}
    refused = cli.json("inner", "apply", SPEC, *options, env=home, status=1)
    assert refused["hosts"]["inner"]["error"]["code"] == "login-refused"
    done = cli.json("inner", "apply", SPEC, *options, "--key=key", env=home)
    assert (done["hosts"]["inner"]["guard"], content(bare, "/etc/a.conf")) == ("confirmed", "a")
    jump.discard()


def test_sudo_password_comes_from_the_environment_or_one_question(cli, sandbox, bare):
    keeper = f"keeper@{bare.name}"
    assert "--ask-sudo-password" in cli(keeper, "status", "--sudo", status=1).stdout

    password = {"HOSTUNDO_SUDO_PASSWORD": SUDO_PASSWORD}
    cli(keeper, "apply", SPEC, "--yes", "--sudo", env=password)
    assert content(bare, "/etc/a.conf") == "a"

    terminal = Terminal(sandbox, cli.command(keeper, "reset", "--yes", "--ask-sudo-password"))
    terminal.expect("sudo password: ")
    terminal.type(f"{SUDO_PASSWORD}\n")
    assert terminal.wait() == 0, terminal.screen
    assert not exists(bare, "/etc/a.conf")
    assert bare.run("find /tmp -name 'pyinfra*'").stdout == ""


def test_examples_work(cli, sandbox):
    hosts = [sandbox.container(name) for name in ("node1", "node2", "gpu1")]
    spec = "files: {/etc/pool: {content: '{{ host.data.pool }} {{ host.data.max_map_count }}'}}"
    cli(str(EXAMPLES / "yaml/inventory.yaml"), "apply", spec, "--yes", "--limit=gpu,node2")
    pools = [content(host, "/etc/pool") for host in hosts]
    assert pools == [None, "general 262144", "gpu 1048576"]

    planned = cli.json(str(EXAMPLES / "python/inventory.py"), "plan", spec)
    assert planned["summary"] == {"planned": ["node1"], "unchanged": ["node2", "gpu1"]}

    deploy = ["pyinfra", "inventory.py", "deploy.py", "-y", "--limit", "gpu"]
    done = sandbox.run(deploy, cwd=EXAMPLES / "python")
    assert done.returncode == 0, done.stderr
    assert content(hosts[2], "/etc/node.d/pool") == "gpu\n"
    for host in hosts:
        host.discard()


def installed_with(name):
    """The top-level files and folders of a distribution, and of all that it requires."""
    found = distribution(name)
    tops = {found.locate_file(file.parts[0]) for file in found.files if file.parts[0] != ".."}
    for needed in map(Requirement, found.requires or ()):
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            tops |= installed_with(needed.name)
    return {top for top in tops if top.name != "__pycache__"}


def test_local_acts_on_the_machine_that_it_runs_on(sandbox, bare):
    """The controller is copied into a sandbox host, and runs only there."""
    python, libraries = Path(sys.executable).resolve(), Path(sysconfig.get_config_var("LIBDIR"))
    package = Path(hostundo.__file__).parent
    paths = [python, sysconfig.get_path("stdlib"), *libraries.glob("libpython3*.so.*"), package]
    paths += installed_with("hostundo")
    unneeded = ("test", "idlelib", "config-3*", "*.opt-?.pyc", f"{paths[1]}/site-packages")
    pack = ["tar", "-chP", *(f"--exclude={name}" for name in unneeded), *map(str, paths)]
    unpack = ["ssh", "-F", str(sandbox.ssh_config), bare.name, "tar -xC /srv"]
    sandbox.run(["sh", "-c", f"{shlex.join(pack)} | {shlex.join(unpack)}"], check=True)
    bare.write(
        "/usr/bin/full",
        f"#!/bin/sh\nexport LD_LIBRARY_PATH=/srv{libraries} PYTHONHOME=/srv{sys.base_prefix}\n"
        f"export PYTHONPATH=/srv{package.parent}:/srv{sysconfig.get_path('purelib')}\n"
        f"exec /srv{python} -B -c "
        "'import hostundo.deploy.cli.main as c; raise SystemExit(c.main())' \"$@\"\n",
        0o755,
    )
    bare.write("/root/node.yaml", SPEC)

    def full(words):
        done = bare.run(f"cd /root; full {words}", check=False)
        return done.returncode, done.stdout + done.stderr

    assert full("plan node.yaml --local --out plan.json")[0] == 0
    for words in ("apply node.yaml -y", "apply --plan plan.json", "apply node.yaml -y -i ,"):
        assert full(words)[0] == 1
    assert not exists(bare, "/etc/a.conf")
    assert full("check node.yaml --local")[0] == 2
    status, said = full("apply --plan plan.json --local")
    assert (status, content(bare, "/etc/a.conf")) == (0, "a"), said
    assert full("check node.yaml --local")[0] == 0

    # None of these may come down to resetting this host.
    for words in ("-i ''", "-i ' '", "-i ,", "-i hosts.yaml", "--limit node1", "--user admin"):
        assert (full(f"reset -y {words}")[0], exists(bare, "/etc/a.conf")) == (1, True), words
    assert (full("reset -y")[0], exists(bare, "/etc/a.conf")) == (0, False)
