"""The engine is reached through each family of testinfra back end, with sudo, and no trace."""

import base64
import os
import shlex
import sys
import zlib

import pytest
import testinfra
from testinfra.backend.base import BaseBackend

from hostundo.deploy.testing import stock
from hostundo.deploy.testing.host_under_test import HostUnderTest

SECRET = "hunter2-hunter2-hunter2"
SPEC = f"version: 1\nname: app\nfiles: {{/etc/app.token: {{content: {SECRET}, secret: true}}}}"
# Like the real programs, it drops its input unless it is given -i.
CONTAINER_PROGRAM = f"""#!{sys.executable}
import os, shlex, subprocess, sys
words = sys.argv[1:]
at = words.index("/bin/sh")
wanted = "-i" in words[:at] or sys.argv[0].endswith(("lxc", "chroot"))
ssh = [*shlex.split(os.environ["TO_SANDBOX"]), shlex.join(words[at:])]
sys.exit(subprocess.call(ssh, stdin=None if wanted else subprocess.DEVNULL))
"""


class NoInput(BaseBackend):
    """Takes commands only, as salt and forced ansible do."""

    NAME = "salt"

    def __init__(self, inner):
        super().__init__("minion", sudo=True)
        self.inner, self.commands = inner, []

    def run(self, command, *args):
        self.commands.append(self.get_command(command, *args))
        return self.inner.run(self.commands[-1])


@pytest.fixture(scope="module")
def machine(sandbox):
    host = sandbox.container()
    yield host
    host.discard()


@pytest.fixture
def reach(sandbox, machine):
    def reach(spec, **options):
        config = str(sandbox.outside_ssh_config)
        return testinfra.get_host(spec.format(machine.name), ssh_config=config, **options)

    return reach


@pytest.mark.parametrize("back_end", ["ssh", "safe-ssh", "paramiko"])
@pytest.mark.filterwarnings("ignore:Unknown ssh")
def test_logins_with_sudo(reach, machine, back_end, tmp_path):
    hostundo = HostUnderTest(reach(back_end + "://admin@{}", sudo=True))
    before = hostundo.snapshot()
    machine.write(f"/etc/by-{back_end}", "x")
    assert [found["id"] for found in hostundo.diff(before)] == [f"/etc/by-{back_end}"]
    (tmp_path / "app.yaml").write_text(SPEC)
    assert hostundo.apply(tmp_path / "app.yaml")["guard"] == "confirmed"
    hostundo.reset()


@pytest.mark.parametrize(
    ("back_end", "program"),
    [(name, name) for name in ("docker", "podman", "kubectl", "lxc", "chroot")]
    + [("openshift", "oc")],
)
def test_container_programs(sandbox, machine, tmp_path, monkeypatch, back_end, program):
    (tmp_path / program).write_text(CONTAINER_PROGRAM)
    (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    ssh = ["ssh", "-F", str(sandbox.outside_ssh_config), machine.name]
    monkeypatch.setenv("TO_SANDBOX", shlex.join(ssh))
    snapshot = HostUnderTest(testinfra.get_host(f"{back_end}://stand-in")).snapshot(deep=False)
    assert snapshot["sections"]["unit"]["ssh.service"]["state"] == "running"


def test_a_back_end_with_no_input_shows_no_secret_and_leaves_nothing(reach, machine, tmp_path):
    backend = NoInput(reach("ssh://admin@{}"))
    hostundo = HostUnderTest(testinfra.host.Host(backend))
    before = stock.observe(machine, paths=["/dev/shm"])
    hostundo.snapshot()
    assert len(backend.commands) <= 8
    (tmp_path / "app.yaml").write_text(SPEC)
    hostundo.apply(tmp_path / "app.yaml")
    assert machine.run("cat /etc/app.token").stdout == SECRET
    hostundo.reset()
    stock.assert_same(before, stock.observe(machine, paths=["/dev/shm"]))
    assert not any(SECRET in command for command in backend.commands)
    first_piece = max(backend.commands[1].split(), key=len)
    with pytest.raises(zlib.error):
        zlib.decompressobj().decompress(base64.b64decode(first_piece))


def test_sudo_blocks_and_failures(reach):
    host = reach("ssh://admin@{}")
    with pytest.raises(AssertionError, match=r"(?s)needs root.*--sudo"):
        HostUnderTest(host).snapshot()
    with host.sudo():
        assert HostUnderTest(host).snapshot()["deep"]
    with pytest.raises(AssertionError, match="sudo refused"):
        HostUnderTest(reach("ssh://guest@{}", sudo=True)).snapshot()
