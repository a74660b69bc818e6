"""Our operations and facts under the stock pyinfra command."""

import json
import re
import subprocess
import sys

import pytest

from hostundo import operations
from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.inventories.sandbox.images import SUDO_PASSWORD
from hostundo.operations.base.section import SECTIONS
from tests.support.fleet import commands, content, count_commands, exists

IMPORTS = """
from pyinfra import host
from pyinfra.operations import files as stock, python, server
from hostundo.facts import Drift, Log, Snapshot, Status
from hostundo.operations import files, sysctl, units
"""
SECRET = "hunter2-in-the-token"


@pytest.fixture
def pyinfra(sandbox, tmp_path):
    def run(hosts, *words, deploy=None, status=0, **options):
        if deploy:
            (tmp_path / "deploy.py").write_text(IMPORTS + deploy)
        names = ",".join(getattr(host, "name", host) for host in hosts)
        command = ["pyinfra", names, *(["deploy.py"] if deploy else []), *words]
        done = sandbox.run(command, cwd=tmp_path, timeout=300, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        assert not (tmp_path / "pyinfra-debug.log").exists()
        return done.stdout + done.stderr

    return run


def applies(host):
    records = json.loads(host.run("hostundo log --json").stdout)["hosts"][host.name]["records"]
    return sum(record.get("type") == "begin" for record in records)


def test_results_are_true_and_nothing_is_applied_twice(pyinfra, bare):
    deploy = """
a = files(paths={"/etc/a.conf": {"content": "a=1\\n"}})
server.shell(commands="echo -n c >> /run/told", _if=a.did_change)
server.shell(commands="echo -n w >> /run/told", _if=lambda: b.will_change)
server.shell(commands="test -e /etc/b.conf || echo -n - >> /run/told")
b = files(paths={"/etc/b.conf": {"content": "b"}})
files(paths={"/etc/never": {"content": ""}}, _if=lambda: False)
"""
    assert "+a=1" in pyinfra([bare], "--dry", "--diff", deploy=deploy)
    assert not exists(bare, "/var/lib/hostundo")
    pyinfra([bare], "-y", deploy=deploy)
    assert (content(bare, "/run/told"), applies(bare)) == ("cw-", 2)
    assert not exists(bare, "/etc/never")
    pyinfra([bare], deploy=deploy, input="\n")
    assert (content(bare, "/run/told"), applies(bare)) == ("cw-", 2)


def test_operations_in_a_row_share_an_engine_and_make_way_for_others(pyinfra, bare):
    bare.run("echo MaxSessions 1 >> /etc/ssh/sshd_config; systemctl restart ssh")
    deploy = """
for name in "abc":
    files(paths={f"/etc/{name}": {"content": name}})
server.shell(commands="! pgrep -f 'python3 -I -[S]' && cat /etc/[abc] > /run/told")
files(paths={"/etc/d": {"content": "d"}})
"""
    pyinfra([bare], "-y", deploy=deploy)
    assert (content(bare, "/run/told"), content(bare, "/etc/d")) == ("abc", "d")
    count_commands(bare)
    assert "No changes" in pyinfra([bare], "-y", deploy=deploy)
    assert commands(bare) == 3


def test_requests_to_one_host_at_once_take_turns(pyinfra, bare):
    deploy = """
import gevent
from pyinfra.context import ctx_host
from hostundo.facts.transport.pyinfra_engine import PyinfraEngine
this = ctx_host.get()
def ask(action):
    return PyinfraEngine(this, arguments={"_sudo": False}).call({"action": action})
def stock():
    gevent.sleep(0.05)
    return this.run_shell_command("true")[0]
jobs = [gevent.spawn(ask, action) for action in ("snapshot", "log", "status")]
assert gevent.spawn(stock).get()
print("answers:", *(job.get()["action"] + " " + job.get()["outcome"] for job in jobs))
"""
    output = pyinfra([bare], "-y", deploy=deploy)
    assert re.search(r"answers: snapshot (done|unchanged) log unchanged status unchanged", output)


def test_sudo_password_facts_and_secrets(pyinfra, bare, tmp_path):
    deploy = f"""
import json
sudo = dict(_sudo=True, _sudo_password={SUDO_PASSWORD!r})
files(paths={{"/etc/token": {{"content": {SECRET!r}, "secret": True}}}}, **sudo)
server.shell(commands="chmod 400 /etc/token", **sudo)
def save():
    facts = [host.get_fact(fact, **sudo) for fact in (Status, Log, Drift, Snapshot)]
    json.dump(facts, open("facts.json", "w"))
python.call(function=save)
"""
    options = ("--user", "keeper", "-vvv", "--debug", "--diff")
    assert SECRET not in pyinfra([bare], *options, deploy=deploy, input="\n")
    assert content(bare, "/etc/token") == SECRET
    text = (tmp_path / "facts.json").read_text()
    status, log, drift, snapshot = json.loads(text)
    assert status["names"] == {"pyinfra": {"path": 1}}
    assert "/etc/token" in [record.get("id") for record in log]
    assert [step["id"] for step in drift["steps"]] == ["/etc/token"]
    assert "/etc/token" in json.dumps(snapshot)
    assert SECRET not in text


def test_what_an_earlier_operation_brings_is_no_blocker_and_hosts_fail_alone(
    pyinfra, sandbox, bare
):
    other = sandbox.container()
    deploy = f"""
server.shell(commands="useradd maker" if host.name == {bare.name!r} else "true")
files(paths={{"/etc/a.conf": {{"content": "a", "owner": "maker"}}}})
server.shell(commands="touch /run/after")
"""
    assert "Blocker" not in pyinfra([bare, other], "--dry", deploy=deploy)
    assert "Blocker" in pyinfra([other], "--dry", deploy=deploy.split("\n")[2])
    assert f"[{other.name}] Blocker" in pyinfra([other, bare], "-y", deploy=deploy, status=1)
    assert bare.run("stat -c %U /etc/a.conf /run/after").stdout.split() == ["maker", "root"]
    assert not exists(other, "/run/after")
    other.discard()


def test_bad_arguments_stop_a_deploy_before_it_changes_anything(pyinfra, bare):
    first = 'server.shell(commands="touch /run/began")\n'
    for call, message in (
        ('files(paths={"etc/a": {"content": ""}})', "'etc/a' is a relative path"),
        ("sysctl(key='a.b', value=1)", "it takes values, owner"),
    ):
        said = pyinfra([bare], "-y", deploy=first + call, status=1)
        assert "deploy.py:7: " in said
        assert message in said
    assert not exists(bare, "/run/began")


def test_prepare_and_reset_deploys(pyinfra, bare, tmp_path):
    spec = tmp_path / "node.yaml"
    spec.write_text("file: {/etc/a.conf: {content: a}}")
    said = pyinfra([bare], "hostundo.deploy.prepare", "spec=node.yaml", "-y", status=1)
    assert "node.yaml:1: file: unknown key" in said
    assert "Connect" not in said

    spec.write_text("files: {/etc/a.conf: {content: a}}")
    pyinfra([bare], "hostundo.deploy.prepare", "spec=node.yaml", "-y")
    assert content(bare, "/etc/a.conf") == "a"
    assert '"default"' in pyinfra([bare], "fact", "hostundo.facts.Status")
    assert "No changes" not in pyinfra([bare], "hostundo.deploy.reset", "-y")
    assert not exists(bare, "/etc/a.conf")
    assert not exists(bare, "/var/lib/hostundo")


def test_importing_the_facts_package_loads_no_pyinfra():
    code = "import sys, hostundo.facts; sys.exit('pyinfra' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_section_is_an_operation(pyinfra, bare):
    assert set(SECTIONS) <= set(operations.__all__)
    original = observe(bare)
    deploy = """
from hostundo import operations as ours
ours.network(links={"br9": {"kind": "bridge", "addresses": ["203.0.113.1/24"]}})
ours.commands(commands={"m": {"check": "test -e /opt/m", "do": ">/opt/m", "undo": "rm -f /opt/m"}})
ours.packages(names=["sudo"])
ours.swap(enabled=False)
ours.firewall(tables={"inet ours": "chain c { }"})
ours.cdi(specs=[{"kind": "a.b/c", "devices": [{"name": "d", "containerEdits": {"env": ["A=1"]}}]}])
ours.apt(needrestart="list")
ours.edits(paths={"/etc/hosts": {"lines": ["192.0.2.5 registry"]}})
ours.node(claim={"state_paths": ["/var/lib/kubelet"]})
ours.hooks(hooks=[{"on": "host.reset.before", "run": "/usr/bin/true"}])
"""
    pyinfra([bare], "-y", deploy=deploy)
    bare.run("""
        ip link show br9; test -e /opt/m; nft list table inet ours; ls /etc/cdi/*.json
        grep registry /etc/hosts; mkdir /var/lib/kubelet; hostundo reset --yes
    """)
    assert_same(original, observe(bare))


def test_a_wipe_names_what_it_deletes_before_and_after(pyinfra, cli, bare):
    cli(bare, "apply", "name: node\nnode: {state_paths: [/var/lib/thing]}", "--yes")
    bare.write("/var/lib/thing/state", "x")
    assert "/var/lib/thing" in pyinfra([bare], "hostundo.deploy.reset", "--dry")
    told = pyinfra([bare], "hostundo.deploy.reset", "-y")
    assert "Deleted with the node: what it made under /var/lib/thing" in told
