"""One Container Device Interface spec, under that standard's own field names."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from hostundo.operations.base.values import Mode, Model, matching, optional
from hostundo.undo.kinds.cdi.specs import has_wildcards


def require_distinct(names: Iterable[str], fix: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{name} is given {count} times; {fix}")


def _variable(text: str) -> str:
    if text.find("=") < 1 or "\0" in text:
        raise ValueError("expected NAME=value")  # never the text, which may be a secret
    return text


def _part(longest: int) -> str:
    return rf"[A-Za-z]([\w.-]{{0,{longest - 2}}}[A-Za-z0-9])?"


KindName = Annotated[
    str, matching(rf"(?a){_part(253)}/{_part(63)}", "a CDI kind, such as example.com/card")
]
DeviceName = Annotated[
    str,
    BeforeValidator(lambda name: str(name) if type(name) is int else name),
    matching(
        r"(?a)[A-Za-z0-9]([\w.:-]*[A-Za-z0-9])?",
        "a device name: letters and digits, with _ - . : between them",
    ),
    WithJsonSchema({"type": ["string", "integer"]}),
]
AnnotationKey = Annotated[
    str,
    matching(
        r"(?ai)([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[a-z0-9]([\w.-]{0,61}[a-z0-9])?",
        "an annotation key, such as example.com/model",
    ),
]
Variable = Annotated[str, AfterValidator(_variable)]
Rooted = Annotated[str, matching(r"/[^\0\n]*", "an absolute path")]
FileName = Annotated[str, matching(r"(?!\.\.?$)[^/\n\0]{1,4095}", "a file name")]
Text = Annotated[str, Field(min_length=1)]
Number = Annotated[int, Field(ge=0, lt=2**32, strict=True)]
Permissions = Annotated[str, matching(r"[rwm]{1,3}|none", "none, or made of r, w and m")]
HookName = Literal[
    "prestart", "createRuntime", "createContainer", "startContainer", "poststart", "poststop"
]


class DeviceNode(Model):
    path: Rooted = Field(description="Where it appears in the container.")
    hostPath: Rooted | None = optional("The host's node, if not at path.")
    type: Literal["b", "c", "u", "p"] | None = optional("As for mknod.")
    major: Number | None = optional("Left out: that of the host's node.")
    minor: Number | None = optional("Left out: that of the host's node.")
    fileMode: Mode | None = optional('Octal, such as "0660".')
    permissions: Permissions | None = optional("Its cgroup access, of rwm.")
    uid: Number | None = optional("Its owner in the container.")
    gid: Number | None = optional("Its group in the container.")


class Mount(Model):
    hostPath: Text = Field(description="What to mount.")
    containerPath: Rooted = Field(description="Where to mount it.")
    type: Text | None = optional("The type of filesystem.")
    options: list[Text] = optional("Such as bind and ro.", default=[])


class Hook(Model):
    hookName: HookName = Field(description="When it runs.")
    path: Rooted = Field(description="The program.")
    args: list[str] = optional("Its arguments, starting with its own name.", default=[])
    env: list[Variable] = optional("Its variables, as NAME=value.", default=[])
    timeout: Annotated[int, Field(gt=0)] | None = optional("In seconds.")


class IntelRdt(Model):
    closID: FileName | None = optional("The class of service.")
    l3CacheSchema: Text | None = optional("The L3 cache allocation.")
    memBwSchema: Text | None = optional("The memory bandwidth allocation.")
    schemata: list[Text] = optional("Lines for the schemata file.", default=[])
    enableMonitoring: bool = optional("Give it a monitoring group.", default=False)


class NetDevice(Model):
    hostInterfaceName: Text = Field(description="The host's link to move into the container.")
    name: Text = Field(description="Its name there.")


class ContainerEdits(Model):
    env: list[Variable] = optional("Variables, as NAME=value.", default=[])
    deviceNodes: list[DeviceNode] = optional("Device nodes to create.", default=[])
    mounts: list[Mount] = optional("Mounts to add.", default=[])
    hooks: list[Hook] = optional("OCI hooks to run.", default=[])
    intelRdt: IntelRdt | None = optional("Intel RDT settings.")
    additionalGids: list[Number] = optional("Groups for its processes.", default=[])
    netDevices: list[NetDevice] = optional("Network links to hand over.", default=[])

    def versions_needed(self) -> Iterator[str]:
        if any(mount.type for mount in self.mounts):
            yield "0.4.0"
        if any(node.hostPath for node in self.deviceNodes):
            yield "0.5.0"
        if self.intelRdt or self.additionalGids:
            yield "0.7.0"
        rdt = self.intelRdt or IntelRdt()
        if self.netDevices or rdt.schemata or rdt.enableMonitoring:
            yield "1.1.0"
        if any(has_wildcards(f"{node.path}{node.hostPath or ''}") for node in self.deviceNodes):
            yield "1.2.0"


class Device(Model):
    name: DeviceName = Field(description="Containers ask for it as KIND=NAME.")
    annotations: dict[AnnotationKey, str] = optional("Notes for tools.", default={})
    containerEdits: ContainerEdits = Field(description="What a container that has it gets.")

    @model_validator(mode="after")
    def _has_edits(self) -> "Device":
        if not self.containerEdits.model_dump(exclude_defaults=True):
            raise ValueError("its containerEdits are empty, which runtimes refuse; add one")
        return self


class CdiSpec(Model):
    cdiVersion: Annotated[str, matching(r"\d+\.\d+\.\d+", "a version")] | None = optional(
        "Accepted, but the file gets the lowest that its fields allow."
    )
    kind: KindName = Field(description="vendor/class.")
    annotations: dict[AnnotationKey, str] = optional("Notes for tools.", default={})
    devices: list[Device] = Field(min_length=1, description="The devices of this kind.")
    containerEdits: ContainerEdits = Field(
        default_factory=ContainerEdits, description="What a container with any of them gets."
    )

    @model_validator(mode="after")
    def _names_differ(self) -> "CdiSpec":
        require_distinct((device.name for device in self.devices), "give each device its own name")
        return self

    def lowest_version(self) -> str:
        """A runtime ignores the whole file if it declares a version newer than the runtime's."""
        needed = ["0.3.0", *self.containerEdits.versions_needed()]
        for device in self.devices:
            needed += device.containerEdits.versions_needed()
            needed += ["0.5.0"] * device.name[0].isdigit() + ["0.6.0"] * bool(device.annotations)
        if self.annotations or "." in self.kind.partition("/")[2]:
            needed.append("0.6.0")
        return max(needed)

    def document(self) -> dict[str, Any]:
        fields = self.model_dump(exclude_defaults=True, exclude={"cdiVersion"})
        for holder in [fields, *fields["devices"]]:
            for node in holder.get("containerEdits", {}).get("deviceNodes", ()):
                if "fileMode" in node:
                    node["fileMode"] = int(node["fileMode"], 8)
        return {"cdiVersion": self.lowest_version(), **fields}
