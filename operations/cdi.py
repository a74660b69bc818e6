"""The `cdi` section."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import model_validator

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.values import Model, optional
from hostundo.operations.cdi_spec import CdiSpec, require_distinct
from hostundo.undo.kinds.cdi.specs import our_file
from hostundo.undo.model import Change

NVIDIA_KIND = "nvidia.com/gpu"


class Cdi(Model):
    specs: list[CdiSpec] = optional("One for each kind, written to /etc/cdi.", default=[])
    nvidia: bool = optional(
        "Generate NVIDIA's spec with nvidia-ctk, now and at each boot.", default=False
    )

    @model_validator(mode="after")
    def _kinds_are_distinct(self) -> "Cdi":
        kinds = [spec.kind for spec in self.specs]
        require_distinct(kinds, "put all devices of a kind in one spec")
        if self.nvidia and NVIDIA_KIND in kinds:
            raise ValueError(f"`nvidia: true` defines {NVIDIA_KIND} too; keep one of the two")
        return self


@section("cdi", Cdi)
def expand(cdi: Cdi, expansion: Expansion) -> Iterator[Change]:
    """Container Device Interface specs, by which runtimes give devices to containers."""
    expansion.payload.libraries.add("yaml")
    for spec in cdi.specs:
        file, devices = our_file(spec.kind), sorted(device.name for device in spec.devices)
        yield expansion.file(file, json.dumps(spec.document(), indent=2) + "\n", mode="0644")
        yield Change("cdi", spec.kind, {"file": file, "devices": devices})
    if cdi.nvidia:
        yield Change("nvidia-cdi", NVIDIA_KIND, {"current": True})


@host_operation
def cdi(
    specs: Sequence[Mapping[str, Any]] = (), nvidia: bool = False, owner: str = OWNER
) -> Commands:
    """Define CDI devices: `cdi(specs=[{"kind": "example.com/card", "devices": [...]}])`."""
    yield from add({"cdi": {"specs": specs, "nvidia": nvidia}}, owner)
