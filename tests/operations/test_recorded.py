"""A deploy of stock pyinfra operations is undone by reset."""

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe

IMPORTS = """
from pyinfra import config
from pyinfra.operations import files, server, systemd
from hostundo.operations import recorded, sysctl
config.SUDO = True
"""
DEPLOY = """
with recorded("legacy", paths=["/etc", "/opt/app"]):
    files.line(path="/etc/hosts", line="192.0.2.5 registry.internal")
    files.directory(path="/opt/app/data", mode="750")
    sysctl(values={"net.ipv4.ip_forward": 1})
    server.sysctl(key="net.core.somaxconn", value=999)
    systemd.service(service="containerd.service", running=False, enabled=False)
"""
FAILING = """
with recorded("legacy"):
    files.file(path="/etc/first")
    server.shell(commands="false", _ignore_errors=True)
    files.file(path="/etc/second")
    {}
"""
RAISING = 'files.line(path="/etc/hosts", line="a", _if=lambda: 1 / 0)'


@pytest.fixture
def pyinfra(sandbox, tmp_path):
    def run(host, deploy, *words, status=0):
        (tmp_path / "deploy.py").write_text(IMPORTS + deploy)
        command = ["pyinfra", host.name, "deploy.py", "--ssh-user=admin", *words]
        done = sandbox.run(command, cwd=tmp_path, timeout=300)
        assert done.returncode == status, done.stderr
        return done.stderr

    return run


def finish_of(output):
    return output.partition("Starting operation: Finish recording")[2].partition("-->")[0]


def test_a_deploy_is_recorded_once_and_undone(pyinfra, lived_in):
    before = observe(lived_in)
    assert "Success" in finish_of(pyinfra(lived_in, DEPLOY, "-y"))
    status = Direct(lived_in).ask("status", None)
    assert status["names"].keys() >= {"legacy", "pyinfra"}

    assert "No changes" in finish_of(pyinfra(lived_in, DEPLOY, "-y"))
    assert Direct(lived_in).ask("status", None)["last_run"] == status["last_run"]
    lived_in.run("hostundo reset --yes --strict")
    assert_same(before, observe(lived_in))


@pytest.mark.parametrize("last", ['server.shell(commands="false")', RAISING])
def test_a_deploy_that_fails_is_recorded_as_far_as_it_got(pyinfra, bare, last):
    before = observe(bare)
    assert "Recorded as legacy: 2 created" in pyinfra(bare, FAILING.format(last), "-y", status=1)
    bare.run("hostundo rollback --yes")
    assert_same(before, observe(bare))


def test_a_dry_run_and_a_refused_start_change_nothing(pyinfra, bare):
    before = observe(bare)
    pyinfra(bare, FAILING.format(""), "--dry")
    refused = FAILING.replace('"legacy"', '"legacy", paths="/proc"').format("")
    assert "belongs to the kernel" in pyinfra(bare, refused, "-y", status=1)
    assert_same(before, observe(bare))
