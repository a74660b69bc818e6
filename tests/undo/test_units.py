"""How units are started, stopped, enabled and restarted, and come back."""

import json

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe

SLEEPS = "[Service]\nExecStart=/bin/sleep infinity\n"
INSTALLS = SLEEPS + "[Install]\nWantedBy=multi-user.target\n"


def units(entries):
    return json.dumps({"units": entries})


def test_docker_restarts_with_our_settings_and_comes_back_with_its_own(lived_in):
    engine, own = Direct(lived_in), lived_in.read("/etc/docker/daemon.json")
    spec = """
        edits: {/etc/docker/daemon.json: {json: {iptables: false}}}
        units: {docker.service: {restart_on: [/etc/docker/daemon.json]}}
    """
    engine.apply(spec)
    assert json.loads(lived_in.read("/run/docker/loaded.json"))["iptables"] is False
    process = lived_in.run("systemctl show -P MainPID docker").stdout
    engine.apply(spec, "unchanged")
    assert lived_in.run("systemctl show -P MainPID docker").stdout == process
    engine.ask("reset")
    assert lived_in.read("/run/docker/loaded.json") == own

    lived_in.run("systemctl stop docker.socket docker")
    engine.apply(spec)
    lived_in.run("! systemctl is-active docker")


def test_a_unit_and_its_file_both_wait_for_the_reset_that_manages_both(lived_in):
    engine, original = Direct(lived_in), lived_in.read("/etc/docker/daemon.json")
    for obstacle, removal in (
        ("mount --bind -o ro /etc/docker /etc/docker", "umount /etc/docker"),
        ("ln -s /bin/false /usr/local/bin/systemctl", "rm /usr/local/bin/systemctl"),
    ):
        engine.apply("""
            edits: {/etc/docker/daemon.json: {json: {iptables: false}}}
            units: {docker.service: {restart_on: [/etc/docker/daemon.json]}}
        """)
        lived_in.run(f"systemctl reset-failed; {obstacle}")
        engine.ask("reset", "leftovers")
        lived_in.run(removal)
        engine.ask("reset")
        assert lived_in.read("/run/docker/loaded.json") == original, obstacle


def test_a_socket_comes_back_under_a_service_that_runs_without_it(lived_in):
    lived_in.run("sed -i /^Requires/d /lib/systemd/system/docker.service; systemctl daemon-reload")
    original, engine = observe(lived_in), Direct(lived_in)
    engine.apply("units: {docker.socket: {masked: true}}")
    lived_in.run("systemctl is-active docker.service")
    steps = engine.ask("reset")["steps"]
    assert "restarts docker.service" in [step["destructive"] for step in steps]
    assert_same(original, observe(lived_in))


def test_units_that_systemd_stops_by_any_relation_come_back(bare):
    service = "[Unit]\n%s\n[Service]\nExecStart=/bin/sleep infinity\n"
    relations = {"old": "", "base": "", "user": "Requires=old.service"}
    for name, relation in {**relations, "guest": "Requisite=base.service"}.items():
        bare.write(f"/etc/systemd/system/{name}.service", service % relation)
    bare.run("systemctl start old base user; systemctl start guest")
    original, engine = observe(bare), Direct(bare)
    new = {"content": service % "Conflicts=old.service", "running": True}
    spec = json.dumps({"units": {"new.service": new, "base.service": {"running": False}}})
    assert "stops old.service" in str(engine.apply(spec)["steps"])
    bare.run("! systemctl is-active old user base guest")
    engine.ask("reset")
    assert_same(original, observe(bare))


def test_masks_companions_and_instances_all_come_back(bare):
    bare.write("/etc/systemd/system/local.service", INSTALLS, 0o640)
    bare.write("/usr/lib/systemd/system/hidden.service", INSTALLS)
    bare.write("/usr/lib/systemd/system/main.service", INSTALLS + "Also=helper.service\n")
    bare.write("/usr/lib/systemd/system/helper.service", INSTALLS)
    bare.write("/usr/lib/systemd/system/old@.service", INSTALLS)
    bare.run("systemctl mask hidden; systemctl enable --now local old@a old@b")
    engine, before = Direct(bare), observe(bare)
    on, off = {"enabled": True, "running": True}, {"enabled": False, "running": False}
    assert "unit-masked" in engine.blockers(units({"hidden.service": on}))

    spec = units(
        {
            "local.service": {"masked": True},
            "hidden.service": {"masked": False, **on},
            "main.service": {"enabled": True},
            "new@.service": {"content": INSTALLS},
            "new@one.service": on,
            "old@a.service": off,
        }
    )
    engine.apply(spec)
    names = "local hidden helper new@one old@a old@b"
    seen = bare.run(f"systemctl is-enabled {names}; systemctl is-active {names}").stdout.split()
    assert seen[:6] == ["masked", "enabled", "enabled", "enabled", "disabled", "enabled"]
    assert seen[6:] == ["inactive", "active", "inactive", "active", "inactive", "active"]
    engine.apply(spec, "unchanged")

    bare.run("hostundo reset --yes")
    assert_same(before, observe(bare), ignore=r"^units: . system-new\.slice")


@pytest.mark.parametrize(
    "service",
    [
        "Type=oneshot\nExecStart=/bin/false",
        "Type=notify\nExecStart=/bin/false\nRestart=always",
        "ExecStart=/no/such/program",
    ],
    ids=["fails", "keeps-restarting", "has-no-program"],
)
def test_a_unit_that_fails_rolls_the_apply_back(bare, service):
    bare.write("/etc/systemd/system/old.service", SLEEPS)
    bare.run("systemctl start old")
    engine, before = Direct(bare), observe(bare)
    failing = {"content": f"[Service]\n{service}\n", "running": True}
    for name in ("new.service", "old.service"):
        report = engine.apply(units({name: failing}), "rolled-back")
        assert f"journalctl -u {name}" in report["error"]["fix"]
    assert_same(before, observe(bare))


def test_a_unit_that_was_restarting_for_ever_comes_back_so(bare):
    looping = "[Service]\nExecStart=/bin/false\nRestart=always\nRestartSec=1h\n"
    bare.write("/usr/lib/systemd/system/kubelet.service", looping)
    state = "systemctl show -P SubState kubelet"
    bare.run(f"systemctl start kubelet; until {state} | grep -q auto; do sleep 0.1; done")
    Direct(bare).apply(units({"kubelet.service": {"masked": True}}))
    assert bare.run(state).stdout == "dead\n"
    Direct(bare).ask("reset")
    assert bare.run(state).stdout != "dead\n"
