"""Plugins, installed with pip into folders that only one command's PYTHONPATH has."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hostundo.deploy.testing.stock import assert_same, observe
from tests.support.node import hostundo

EXAMPLE = Path(__file__).parents[2] / "examples/plugin"
SPEC = (EXAMPLE / "spec.yaml").read_text() + 'files: {/etc/ours: {content: "ours\\n"}}\n'
VALUE = "getfattr --absolute-names --only-values -n user.team /etc/passwd"
# What a plugin may do wrong on a host, each as a method of its kind.
FAULTS = {
    "__init__": "raise SystemExit(7)",
    "read": "return {'value': b'not JSON'}",
    "restore": "return None",
    "same": "return 1 / 0",
    "review": "raise KeyError('no')",
    "effects": "return None",
    "write": "raise RuntimeError('no')",
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("source") / "plugin")
    folder = tmp_path_factory.mktemp("site")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--quiet"]
    subprocess.run([*pip, "--target", folder, source], check=True)
    return folder


@pytest.fixture
def plugin(installed, tmp_path):
    """A copy of the installed example, to edit."""
    return shutil.copytree(installed, tmp_path / "site")


def having(folder):
    return {"env": {"PYTHONPATH": str(folder)}}


def append(path, text):
    path.write_text(path.read_text() + text)


def test_the_example_is_short():
    files = [path for path in EXAMPLE.rglob("*") if path.suffix in (".py", ".toml", ".yaml")]
    assert sum(len(path.read_text().splitlines()) for path in files) < 80


def test_the_example_keeps_the_contract(installed, tmp_path, sandbox):
    for name in ("test_contract.py", "spec.yaml"):
        shutil.copy(EXAMPLE / name, tmp_path)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "test_contract.py"],
        cwd=tmp_path,
        env={"PYTHONPATH": str(installed), "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        capture_output=True,
        text=True,
    )
    assert "1 passed" in done.stdout, done.stdout


def test_a_host_needs_no_plugin_on_the_controller(bare, cli, installed):
    original = observe(bare)
    assert "user.team" in cli(bare, "plan", SPEC, **having(installed)).stdout
    assert_same(original, observe(bare))
    cli(bare, "apply", SPEC, "--yes", **having(installed))
    assert bare.run(VALUE).stdout == "ops"

    assert "xattrs" in cli(bare, "plan", SPEC, status=1).stderr
    cli(bare, "check")
    bare.run("setfattr -n user.team -v theirs /etc/passwd")
    [rescued] = cli.json(bare, "reset", "--yes")["hosts"][bare.name]["rescued"]
    assert "theirs" in bare.read(rescued["place"])
    assert_same(original, observe(bare), ignore="hostundo-rescued")


def test_a_plugin_that_breaks_on_the_host_blocks_no_other_undo(bare, cli, plugin):
    methods = "".join(
        f"    if 'FAULT {name}' in fault:\n        def {name}(self, *_): {body}\n"
        for name, body in {**FAULTS, "describe": "raise KeyError"}.items()
    )
    append(
        plugin / "hostundo_xattrs/kind.py",
        "fault = open('/dev/shm/fault').read() if os.path.exists('/dev/shm/fault') else ''\n"
        "assert 'FAULT import' not in fault\n"
        f"class Xattr(Xattr):\n{methods}",
    )
    original = observe(bare)
    cli(bare, "apply", SPEC, "--yes", **having(plugin))
    for fault in ("import", *FAULTS):
        bare.write("/dev/shm/fault", f"FAULT {fault}")
        done = bare.run("hostundo reset --yes", check=False)
        assert (done.returncode, done.stderr) == (3, ""), fault
        said = " ".join(done.stdout.split())
        assert "the plugin hostundo_xattrs fails on this host" in said, fault
        assert bare.run(f"test ! -e /etc/ours; {VALUE}").stdout == "ops", fault
        cli(bare, "apply", 'files: {/etc/ours: {content: "ours"}}', "--yes")
    bare.run("echo FAULT describe > /dev/shm/fault; hostundo reset --yes")  # undo needs no words
    assert_same(original, observe(bare))


def test_a_mended_plugin_replaces_the_one_on_the_host(bare, cli, plugin, installed):
    append(plugin / "hostundo_xattrs/kind.py", "Xattr.restore = lambda *_: 1 / 0\n")
    cli(bare, "apply", SPEC, "--yes", **having(plugin))
    cli(bare, "apply", SPEC, "--yes", **having(installed))
    bare.run("hostundo reset --yes")


def test_another_plugin_cannot_take_over_a_kind_on_a_host(bare, cli, plugin, installed):
    cli(bare, "apply", SPEC, "--yes", **having(installed))
    (plugin / "hostundo_xattrs/kind.py").rename(plugin / "other.py")
    (plugin / "hostundo_xattrs/kind.py").write_text("from other import Xattr\n")
    report = cli.json(bare, "apply", SPEC, "--yes", status=1, **having(plugin))["hosts"][bare.name]
    assert report["error"]["code"] == "plugin-clash"
    bare.run("hostundo reset --yes")


@pytest.mark.parametrize(
    ("added", "said"),
    [
        ("import not_installed", "No module named 'not_installed'"),
        ("section('files', str)(expand)", "hostundo has a section named 'files' already"),
        ("register_kind('path', Xattr)", "hostundo has a kind named 'path' already"),
        ("register_kind('xattr', Xattr)", "hostundo_xattrs has a kind named 'xattr' already"),
        ("Xattr.stages = 1; register_kind('other', Xattr)", "tuple of Stage as its `stages`"),
        ("register_kind('other', dict)", "not a subclass of Kind"),
    ],
)
def test_a_plugin_that_cannot_load_gets_one_error(bare, cli, plugin, added, said):
    append(plugin / "hostundo_xattrs/section.py", f"{added}\n")
    errors = " ".join(cli(bare, "plan", SPEC, status=1, **having(plugin)).stderr.split())
    assert errors.count("Error: the plugin hostundo-xattrs cannot be loaded") == 1
    assert said in errors
    assert "pip uninstall hostundo-xattrs" in errors
    cli(bare, "reset", "--yes", **having(plugin))


def test_a_plugin_that_cannot_plan_its_undo_stops_no_rollback(bare, cli, plugin):
    append(plugin / "hostundo_xattrs/kind.py", "Xattr.review = lambda _, s: s[0].wanted['value']\n")
    failing = SPEC + "commands: {x: {check: 'false', do: 'exit 9', undo: 'true'}}"
    report = cli.json(bare, "apply", failing, "--yes", status=1, **having(plugin))["hosts"][
        bare.name
    ]
    assert "exit status 9" in report["error"]["message"]
    assert [left["kind"] for left in report["leftovers"]] == ["xattr"]
    bare.run("test ! -e /etc/ours")


def test_a_broken_plugin_keeps_only_its_own_files_for_boot(bare, cli, plugin):
    derives = """
from hostundo.undo.model import Change
from hostundo.undo.model.protocols import Derives
class Xattr(Xattr, Derives):
    def derive(self, wanted):
        assert not os.path.exists('/dev/shm/fault')
        return [Change('path', '/etc/derived', {'type': 'directory'})]
"""
    append(plugin / "hostundo_xattrs/kind.py", derives)
    cli(bare, "apply", SPEC, "--yes", **having(plugin))
    cli(bare, "apply", "name: other\nsysctl: {net.ipv4.ip_forward: 1}", "--yes")
    bare.run("touch /dev/shm/fault; hostundo reset --name other --yes; test -d /etc/derived")
    assert "hostundo" not in bare.run("ls /etc/sysctl.d").stdout


def test_a_failed_upgrade_leaves_the_version_that_worked(bare, cli, plugin, installed):
    cli(bare, "apply", SPEC, "--yes", **having(installed))
    append(
        plugin / "hostundo_xattrs/kind.py", "class Xattr(Xattr):\n    write = lambda *_: 1 / 0\n"
    )
    for module in (plugin / "hostundo_xattrs").glob("*.py"):
        module.write_text(module.read_text().replace("Xattr", "Renamed"))
    said = cli(
        bare, "apply", SPEC.replace("ops", "dev"), "--yes", status=1, **having(plugin)
    ).stdout
    assert "hostundo_xattrs/kind.py:" in said
    bare.run("hostundo reset --yes")


def test_a_plugin_that_is_broken_at_boot_fails_the_unit(bare, cli, plugin):
    append(plugin / "hostundo_xattrs/kind.py", "Xattr.volatile = True\n")
    cli(bare, "apply", SPEC, "--yes", **having(plugin))
    bare.run("rm /var/lib/hostundo/hostundo_xattrs.pack")
    bare.reboot()
    said = bare.run("journalctl --boot --unit hostundo-boot --output cat").stdout
    said = " ".join(said.split())
    assert "hostundo_xattrs fails on this host" in said
    assert "Failed to start" in said


NOTES = """
from hostundo.undo.model.protocols import Saves
class Xattr(Kind, Saves):
    def read(self, name):
        os.system('cat; echo noise')  # neither waits for the request, nor spoils the report
        with open('/etc/note', 'rb') as file:
            return {'value': self.context.contents.hold(file.read())}
    def resolve(self, step, wanted):
        return {'value': self.context.contents.hold(wanted['value'].encode())}
    def write(self, step):
        with open('/etc/note', 'wb') as file:
            file.write(self.context.contents.read(step.target['value']))
    def save(self, step):
        self.context.contents.save(step.found['value'])
    def contents_of(self, state):
        return [state['value']]
"""


def test_others_bytes_are_rescued_for_a_kind_that_saves_contents(bare, cli, plugin):
    append(plugin / "hostundo_xattrs/kind.py", NOTES)
    bare.write("/etc/note", "original")
    cli(bare, "apply", SPEC, "--yes", **having(plugin))
    bare.write("/etc/note", "precious")
    report = hostundo(bare, "reset --yes")
    assert "precious" in [bare.read(rescued["place"]) for rescued in report["rescued"]]
    assert bare.read("/etc/note") == "original"


def test_a_section_may_use_built_in_kinds_only_through_their_models(bare, cli, plugin):
    sections = """
from hostundo.operations.plugin import built_in
@section('good', int)
def good(value, expansion):
    yield expansion.file('/etc/good', 'text', mode=0o640)
    yield from built_in({'sysctl': {'net.ipv4.ip_forward': value}}, expansion)
@section('bad', int)
def bad(value, expansion):
    yield Change('sysctl', 'net.ipv4.ip_forward', {'val': value})
"""
    append(plugin / "hostundo_xattrs/section.py", sections)
    report = cli.json(bare, "plan", "bad: 1", status=1, **having(plugin))["hosts"][bare.name]
    assert report["error"]["code"] == "plugin-broken"
    cli(bare, "apply", "good: 1", "--yes", **having(plugin))
    found = bare.run("stat -c %a /etc/good; sysctl -n net.ipv4.ip_forward").stdout
    assert found.split() == ["640", "1"]


def test_a_plugin_that_cannot_derive_the_old_wants_stops_no_rollback(bare, cli, plugin, installed):
    cli(bare, "apply", SPEC, "--yes", **having(installed))
    derives = """
from hostundo.undo.model.protocols import Derives
class Xattr(Xattr, Derives):
    def derive(self, wanted):
        assert all(state['value'] != 'ops' for state in wanted.values())
        return []
"""
    append(plugin / "hostundo_xattrs/kind.py", derives)
    failing = SPEC.replace("ops", "dev").replace("ours\\n", "new")
    failing += "commands: {x: {check: 'false', do: 'exit 9', undo: 'true'}}"
    cli(bare, "apply", failing, "--yes", status=1, **having(plugin))
    assert bare.read("/etc/ours") == "ours\n"
    assert bare.run(f"hostundo rollback --yes > /dev/null; {VALUE}").stdout == "ops"
