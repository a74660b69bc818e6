"""Disposable hosts for every test. No test acts on the machine that runs it."""

import inspect
import os

import pytest

from hostundo.inventories.sandbox import Sandbox

pytest.register_assert_rewrite("tests.support")

from tests.support.cli import Cli  # noqa: E402

RELEASE = os.environ.get("HOSTUNDO_TEST_RELEASE", "bookworm")
NODE_FIXTURES = {"node_vm", "cluster"}
VM_FIXTURES = {"vm", *NODE_FIXTURES}
# Every fixture that gives a host asks for one of these.
SANDBOX_FIXTURES = {"sandbox", "hostundo_sandbox"}
# These start a sandbox themselves, or in a program that they run.
OWN_SANDBOX = {
    "test_hosts_behind_the_relay_keep_their_own_identities",
    "test_nothing_outlives_its_owner",
    "test_the_example_passes",
    "test_the_example_fails_readably_with_a_careless_uninstaller",
}
# These need no host, but together would take `make test-quick` past its 30 s.
SLOW_FILES = {"test_discreet_errors.py", "test_input_limits.py", "test_packaging.py"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = set(getattr(item, "fixturenames", ()))
        if fixtures & NODE_FIXTURES:
            item.add_marker(pytest.mark.node)
        if fixtures & VM_FIXTURES:
            item.add_marker(pytest.mark.vm)
        # Those that share a virtual machine go to one worker. The three groups run side by side.
        if "cluster" in fixtures:
            item.add_marker(pytest.mark.xdist_group("cluster"))
        elif item.get_closest_marker("vm"):
            group = "node" if item.get_closest_marker("node") else "vm"
            item.add_marker(pytest.mark.xdist_group(group))
        if not (fixtures & SANDBOX_FIXTURES or _gets_a_host_as_it_runs(item)):
            item.add_marker(pytest.mark.unit)
        if item.path.name in SLOW_FILES:
            item.add_marker(pytest.mark.slow)


def _gets_a_host_as_it_runs(item):
    """A test that takes `request` can ask for any fixture."""
    takes_request = "request" in inspect.signature(item.function).parameters
    return takes_request or item.originalname in OWN_SANDBOX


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
