"""The plugin as its users meet it: in a pytest run of their own."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "installer-ci"
# Stands in for the engine and for every program, so that a broken guard cannot touch this machine.
NO_ENGINE = """
import subprocess
from hostundo.facts.transport.testinfra_engine import TestinfraEngine

def call(*arguments):
    raise AssertionError("reached the engine")

TestinfraEngine.call = TestinfraEngine.run = subprocess.Popen.__init__ = call
"""
CHANGING = """
import pytest

@pytest.mark.parametrize("method", ["apply", "reset", "assert_idempotent", "assert_round_trip"])
def test_changes(hostundo, method):
    getattr(hostundo, method)("spec.yaml")

def test_watched(no_trace):
    pass
"""
CHEAP = """
import sys

def test_loaded(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("hostundo")
    ours = sorted(name for name in sys.modules if name.startswith("hostundo."))
    plugin = "hostundo.deploy.testing.pytest_plugin"
    assert ours == ["hostundo.deploy", "hostundo.deploy.testing", plugin]

def test_snapshots_need_no_more():
    import hostundo.deploy.testing.host_under_test
    assert not {"pyinfra", "pydantic", "gevent", "paramiko"} & set(sys.modules)

def test_specs_patch_nothing():
    import hostundo.deploy.spec.loading
    from gevent import monkey
    assert not monkey.is_anything_patched()
"""


def run_pytest(folder, *options, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    command = [sys.executable, "-m", "pytest", "-q", "-rN", "--tb=short", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_loading_imports_and_patches_nothing(tmp_path):
    assert "3 passed" in run_pytest(tmp_path, test_cheap=CHEAP)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ((), "no host was named"),
        (("--hosts=",), "no host was named"),
        (("--hosts=local://",), "reached the engine"),
    ],
)
def test_the_implicit_local_host_is_never_changed(tmp_path, options, said):
    (tmp_path / "spec.yaml").write_text("version: 1\nname: nothing")
    output = run_pytest(tmp_path, *options, conftest=NO_ENGINE, test_changing=CHANGING)
    errors = [line for line in output.splitlines() if line.startswith("E ")]
    assert len(errors) == 5, output
    assert all(said in line for line in errors), output


def test_the_example_passes(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    output = run_pytest(tmp_path)
    assert "2 passed in" in output, output
    assert (tmp_path / "snapshots" / "after.json").exists()


def test_the_example_fails_readably_with_a_careless_uninstaller(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    careless = "systemctl disable --now beacon; rm /etc/systemd/system/beacon.service"
    (tmp_path / "uninstall.sh").write_text(careless)
    output = run_pytest(tmp_path)
    assert "1 failed, 1 passed, 1 error" in output, output
    for line in (
        "+ /etc/beacon (directory), and 2 more below it",
        "~ /etc/hosts",
        "~ net.core.somaxconn: 4096 -> 8192",
        "+ inet beacon",
    ):
        assert line in output, output
