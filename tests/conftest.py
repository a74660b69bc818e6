"""Disposable hosts for every test. No test acts on the machine that runs it."""

import os

import pytest

from hostundo.inventories.sandbox import Sandbox

pytest.register_assert_rewrite("tests.support")

from tests.support.cli import Cli  # noqa: E402

RELEASE = os.environ.get("HOSTUNDO_TEST_RELEASE", "bookworm")
NODE_FIXTURES = {"node_vm", "cluster"}
VM_FIXTURES = {"vm", *NODE_FIXTURES}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = set(getattr(item, "fixturenames", ()))
        if fixtures & NODE_FIXTURES:
            item.add_marker(pytest.mark.node)
        if fixtures & VM_FIXTURES:
            item.add_marker(pytest.mark.vm)
        if item.get_closest_marker("vm"):
            item.add_marker(pytest.mark.xdist_group("vm"))


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def bare(sandbox):
    host = sandbox.container(release=RELEASE)
    yield host
    host.discard()


@pytest.fixture
def lived_in(sandbox):
    host = sandbox.container(release=RELEASE, lived_in=True)
    yield host
    host.discard()


@pytest.fixture(scope="session")
def vm(sandbox):
    """Shared between tests, so each leaves it as it found it."""
    return sandbox.vm()


@pytest.fixture(scope="session")
def node_vm(sandbox):
    return sandbox.vm(flavour="node")


@pytest.fixture(scope="module")
def cluster(sandbox):
    """A control plane for one file of tests: even when idle, it would slow the others."""
    from hostundo.inventories.sandbox import Cluster

    cluster = Cluster(sandbox)
    yield cluster
    cluster.discard()


@pytest.fixture
def cli(sandbox, tmp_path):
    return Cli(sandbox, tmp_path)
