"""The pytest plugin. pytest loads it for every test suite, so each fixture does its own imports."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hostundo.deploy.testing.host_under_test import HostUnderTest
    from hostundo.inventories.sandbox import Container, Sandbox

_MARKERS = (
    "no_trace(allow=(), paths=()): options for the no_trace fixture",
    "sandbox_host(release=, lived_in=, extra_packages=): how the sandbox host is made",
)


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("no_trace") and "no_trace" not in getattr(item, "fixturenames", ()):
        pytest.fail("the no_trace marker checks nothing without the no_trace fixture", False)


@pytest.fixture
def hostundo(host: Any, request: pytest.FixtureRequest) -> HostUnderTest:
    """Snapshots of testinfra's `host`, and assertions that a spec applies and undoes cleanly."""
    from hostundo.deploy.testing.host_under_test import HostUnderTest

    return HostUnderTest(host, named=_is_named(host, request))


def _is_named(host: Any, request: pytest.FixtureRequest) -> bool:
    if host.backend.NAME != "local":
        return bool(host.backend.hostname)  # `--hosts=$UNSET` logs in to this machine
    if "_testinfra_host" not in request.fixturenames:
        return True  # the suite has a `host` fixture of its own
    options = request.config.option
    hosts = options.hosts or any(getattr(request.module, "testinfra_hosts", ()))
    return bool(hosts or options.connection)


@pytest.fixture
def no_trace(hostundo: HostUnderTest, request: pytest.FixtureRequest) -> Iterator[None]:
    """Fails a test that leaves the host different. The `no_trace` marker gives its options."""
    __tracebackhide__ = True
    hostundo.require_named()
    yield from _watch(hostundo, **_options(request, "no_trace"))


def _watch(hostundo: HostUnderTest, *, allow: Any = (), paths: Any = ()) -> Iterator[None]:
    __tracebackhide__ = True
    before = hostundo.snapshot(paths=paths)
    yield
    hostundo.assert_unchanged(before, allow=allow)


@pytest.fixture(scope="session")
def hostundo_sandbox() -> Iterator[Sandbox]:
    """A private network for disposable hosts. It needs root."""
    from hostundo.inventories.sandbox import Sandbox

    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def sandbox_container(
    hostundo_sandbox: Sandbox, request: pytest.FixtureRequest
) -> Iterator[Container]:
    """A systemd container for this test alone, with `write`, `read` and `reboot`."""
    container = hostundo_sandbox.container(**_options(request, "sandbox_host"))
    yield container
    container.discard()


@pytest.fixture
def sandbox_host(hostundo_sandbox: Sandbox, sandbox_container: Container) -> Any:
    """`sandbox_container` as a testinfra host, logged in to as root."""
    import testinfra

    config = str(hostundo_sandbox.outside_ssh_config)
    return testinfra.get_host(f"ssh://{sandbox_container.name}", ssh_config=config)


def _options(request: pytest.FixtureRequest, name: str) -> dict[str, Any]:
    marker = request.node.get_closest_marker(name)
    if marker and marker.args:
        raise pytest.UsageError(f"the {name} marker takes keyword arguments only")
    return dict(marker.kwargs) if marker else {}
