"""Ways to go through the guard, and to see what it has left."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from hostundo.deploy.testing.direct import Direct
from hostundo.undo.runtime import guard
from tests.conftest import RELEASE

TOKEN = "0123abcd"
TRACES = f"""
    for path in /var/lib/hostundo/guard* /etc/systemd/system-generators; do
        [ ! -e $path ] || echo $path
    done
    find /etc /run -ignore_readdir_race -name '*hostundo-guard*'
    systemctl list-units --all --plain --no-legend '{guard.UNIT}'
    pgrep -af '^sleep {guard.WINDOW}$' || [ $? = 1 ]
"""


def hook(event, script, timeout=200):
    program = json.dumps(f"#!/bin/sh\n{script}\n")
    return f"""
        files:
          /etc/guarded: {{content: one}}
          /opt/hook: {{content: {program}, mode: "0755"}}
        hooks: [{{on: {event}, run: /opt/hook, timeout: {timeout}}}]
    """


class Remote(Direct):
    """Goes through the guard. `before_login` runs first at each fresh login, and may refuse it."""

    remote = True

    def __init__(self, host, before_login=lambda: None):
        super().__init__(host)
        self.before_login = before_login
        self.logins = 0

    @contextmanager
    def fresh_login(self):
        self.logins += 1
        self.before_login()
        yield Direct(self.host)

    def guarded(self, spec, outcome="done", **options):
        request, payload = self.request_for(spec)
        report = self.change({**request, **options}, payload)
        assert report["outcome"] == outcome, report
        return report


def wait_for(host, condition):
    host.run(f"until {condition}; do sleep 0.5; done", timeout=guard.WINDOW + 200)


def wait_until_settled(host):
    wait_for(host, f"! [ -e /var/lib/hostundo/guard ] && ! systemctl -q is-active {guard.UNIT}")


def wait_until_gone(host):
    wait_for(host, f"! [ -e /usr/local/sbin/hostundo ] && ! systemctl -q is-active {guard.UNIT}")


def assert_no_guard(host):
    assert host.run(TRACES).stdout == ""


def logs_in(sandbox, host, command="true", *, user="root", port=22) -> bool:
    """Judged by stock ssh, which tries again in case sshd is just starting."""
    options = ["-oBatchMode=yes", "-oConnectTimeout=5", "-oConnectionAttempts=3", f"-p{port}"]
    ssh = ["ssh", "-F", str(sandbox.ssh_config), f"-oHostKeyAlias={host.address}", *options]
    return sandbox.run([*ssh, f"{user}@{host.name}", command], timeout=60).returncode == 0


def play(sandbox, cli, scenes, **options):
    """Scenes that wait for the guard's timer run side by side, each on a host of its own."""
    hosts = [sandbox.container(release=RELEASE, **options) for _ in scenes]
    try:
        with ThreadPoolExecutor(len(scenes)) as pool:
            played = [
                pool.submit(scene, host, cli) for scene, host in zip(scenes, hosts, strict=True)
            ]
        for scene in played:
            scene.result()
    finally:
        for host in hosts:
            host.discard()
