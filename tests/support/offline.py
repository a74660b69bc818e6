"""Expands a spec for the hosts of an inventory, without contacting any."""

from pathlib import Path

from hostundo.deploy.spec.loading import load_spec
from hostundo.facts.transport.engine import Engine
from hostundo.inventories.reader import read_inventory
from hostundo.operations.base.section import expand


class Offline(Engine):
    """Has a host's data, and fails any call to the host."""

    def __init__(self, host):
        self.host = host

    @property
    def variables(self):
        return {"host": self.host, "inventory": self.host.inventory}


def contents(spec: str, inventory: str = "hosts: [a]") -> dict[str, str]:
    """What the first host's files would hold. The two texts are saved in the current folder."""
    Path("spec.yaml").write_text(spec)
    Path("hosts.yaml").write_text(inventory)
    sections = load_spec("spec.yaml").sections
    changes, payload = expand(sections, Offline(next(iter(read_inventory("hosts.yaml")))))
    named = {change.id: change.wanted.get("content") for change in changes}
    return {name: b"".join(payload._pieces(at)).decode() for name, at in named.items() if at}


def rendered(template: str, inventory: str = "hosts: [a]") -> str:
    Path("t.j2").write_text(template)
    return contents("files: {/a: {source: t.j2}}", inventory)["/a"]
