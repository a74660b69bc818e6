"""`record` on the machine of a full install, which must leave an engine there for the undo."""

from hostundo.facts.transport import bundle
from hostundo.undo.actions.dispatch import open_host
from hostundo.undo.cli.target import ThisHost
from hostundo.undo.engine.host import Host
from hostundo.undo.runtime import libraries


class ThisHostWithEngine(ThisHost):
    def _host(self) -> Host:
        host = open_host(bundle.engine().encode())
        host.contents.receive(libraries.PYROUTE2, bundle.library())
        return host
