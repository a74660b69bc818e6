"""Whole jobs, end to end over SSH, judged through the pytest plugin."""

import pytest

from hostundo.undo.model.errors import HostundoError
from tests.support.specs import TAKE_OVER

JOB = """
version: 1
name: node
sysctl: {net.ipv4.ip_forward: 1, net.core.somaxconn: "{{ host.data.backlog }}"}
files:
  /etc/node.d/token: {content: "hunter2", secret: true}
"""
JOB += TAKE_OVER


@pytest.fixture(scope="session")
def hostundo_sandbox(sandbox):
    return sandbox


@pytest.fixture
def host(sandbox_host):
    return sandbox_host


@pytest.fixture
def job(tmp_path, hostundo):
    hostundo.data["backlog"] = 777
    (tmp_path / "node.yaml").write_text(JOB)
    return tmp_path / "node.yaml"


@pytest.mark.sandbox_host(lived_in=True)
def test_a_lived_in_host_makes_a_round_trip(hostundo, job):
    hostundo.assert_round_trip(job)


@pytest.mark.sandbox_host(lived_in=True)
@pytest.mark.no_trace(allow="/var/lib/hostundo-rescued")
def test_applied_is_told_from_drifted(host, hostundo, job, no_trace):
    with pytest.raises(AssertionError, match=r"(?s)is not applied.*ip_forward") as failure:
        hostundo.assert_applied(job)
    assert "hunter2" not in str(failure.value)
    hostundo.assert_idempotent(job)
    hostundo.assert_applied(job)
    assert host.sysctl("net.core.somaxconn") == 777
    assert not host.service("docker").is_running
    assert "office" not in host.check_output("nft list ruleset")
    with pytest.raises(HostundoError, match="would also undo"):
        hostundo.assert_round_trip(job)

    host.check_output("sysctl -w net.core.somaxconn=5")
    with pytest.raises(AssertionError, match="5 -> 777"):
        hostundo.assert_applied(job)
    hostundo.reset()


def test_a_round_trip_fails_on_what_a_service_leaves(hostundo, tmp_path):
    unit = "[Service]\\nType=oneshot\\nRemainAfterExit=yes\\nExecStart=touch /var/lib/litter"
    spec = tmp_path / "spec.yaml"
    spec.write_text(
        f'version: 1\nname: a\nunits: {{a.service: {{content: "{unit}", running: true}}}}'
    )
    with pytest.raises(AssertionError, match=r"(?s)1 difference after a round.*/var/lib/litter"):
        hostundo.assert_round_trip(spec)


def test_kept_snapshots_and_extra_paths(host, hostundo, tmp_path):
    hostundo.snapshot(paths="/srv", out=tmp_path / "kept.json")
    host.check_output("touch /srv/a /etc/b")
    assert [d["id"] for d in hostundo.diff(tmp_path / "kept.json")] == ["/etc/b", "/srv/a"]
    hostundo.assert_unchanged(tmp_path / "kept.json", allow=["/etc/b", "path /srv/*"])
    with pytest.raises(HostundoError, match="needs an absolute path"):
        hostundo.assert_unchanged(tmp_path / "kept.json", allow="path etc")
