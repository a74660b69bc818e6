"""`hostundo record` from a full install: on other hosts, and on its own."""

import io
import tarfile
from importlib.util import find_spec

from hostundo.deploy.testing.stock import assert_same, observe

FULL = "PYTHONPATH=/srv python3 -B -c 'from hostundo.deploy.cli.main import main; exit(main())'"


def test_on_a_fleet(sandbox, bare, cli):
    other = sandbox.container()
    hosts, before = [bare, other], observe(bare)
    command = ("--", "sh", "-c", "echo said; touch /etc/made")
    assert "add --yes" in cli(hosts, "record", *command, status=1).stderr
    output = cli(hosts, "record", "--yes", "--name", "app", *command).stdout
    assert "| said" in output
    assert "Recorded as app: 1 created" in output
    cli(hosts, "rollback", "--yes")
    assert_same(before, observe(bare))
    other.run("[ ! -e /etc/made ]")
    other.discard()


def test_on_its_own_machine_it_leaves_an_engine_and_survives_a_signal(bare):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        for package in ("hostundo", "pyroute2"):
            folder = find_spec(package).submodule_search_locations[0]
            tar.add(folder, package, filter=lambda file: None if ".pyc" in file.name else file)
    bare.run("tar -xC /srv", stdin=archive.getvalue())
    before = observe(bare)
    script = "touch app/made; ip link add br7 type bridge; kill $PPID; exec sleep 100"
    command = f"mkdir /tmp/app; cd /tmp; {FULL} record -y --path app -- sh -c '{script}'"
    assert "exited with status 143" in bare.run(command, check=False).stdout
    bare.run("rm -r /srv/*; ls /tmp/app/made && hostundo reset --yes && rmdir /tmp/app")
    assert_same(before, observe(bare))
