"""The wheel, built from the source archive and installed away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.undo import VERSION

CHECKOUT = Path(__file__).parents[1]
FOLDERS = ("deploy", "facts", "inventories", "operations", "undo")
METADATA = f"hostundo-{VERSION}.dist-info"
NOT_SOURCE = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
SPEC = """
extends: [kubernetes-claim]
files: {/etc/installed.conf: {content: "from the wheel"}}
network: {links: {installed0: {kind: bridge}}}
"""

pytestmark = pytest.mark.xdist_group("wheel")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, so that nothing from an earlier build gets in."""
    copy = tmp_path_factory.mktemp("source") / "checkout"
    return shutil.copytree(CHECKOUT, copy, symlinks=True, ignore=NOT_SOURCE)


@pytest.fixture(scope="module")
def wheel(source):
    # Told neither --sdist nor --wheel, build makes the one and then the other from it.
    run(sys.executable, "-m", "build", "--no-isolation", source, cwd=source.parent)
    [built] = source.glob("dist/*-py3-none-any.whl")
    return built


def test_the_wheel_holds_every_file_under_one_name(source, wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        licence = archive.read(f"{METADATA}/licenses/LICENSE")
    files = (path for folder in FOLDERS for path in (source / folder).rglob("*") if path.is_file())
    expected = {f"hostundo/{path.relative_to(source)}" for path in files}
    assert {name.partition("/")[0] for name in names} == {"hostundo", METADATA}
    assert {name for name in names if name.startswith("hostundo/")} == expected | {
        "hostundo/__init__.py",
        "hostundo/py.typed",
    }
    assert licence == (CHECKOUT / "LICENSE").read_bytes()


def test_the_installed_wheel_takes_a_host_there_and_back(wheel, tmp_path, sandbox, bare):
    venv.create(tmp_path / "venv", symlinks=True)
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/hostundo"
    pip = (sys.executable, "-m", "pip", "--python", python)
    run(*pip, "install", "--no-deps", "--no-index", wheel, cwd=tmp_path)
    # It borrows our dependencies. A folder named this way does not bring the editable install.
    [packages] = tmp_path.glob("venv/lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = run(python, "-c", "import hostundo.undo; print(hostundo.undo.__file__)", cwd=tmp_path)
    assert Path(where.strip()).is_relative_to(packages)

    def hostundo(*words):
        done = sandbox.run([command, *words, "-i", bare.name], cwd=tmp_path, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    (tmp_path / "node.yaml").write_text(SPEC)
    before = observe(bare)
    assert "+ path /etc/installed.conf" in hostundo("plan", "node.yaml")
    hostundo("apply", "node.yaml", "--yes")
    assert bare.read("/etc/installed.conf") == "from the wheel"
    bare.run("ip link show installed0")
    assert "No drift" in hostundo("check")
    assert "The host matches its snapshot" in hostundo("reset", "--yes")
    assert_same(before, observe(bare))
