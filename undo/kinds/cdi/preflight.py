"""Checks that NVIDIA's driver is fully installed, and bound to the GPUs."""

from __future__ import annotations

import os
from collections.abc import Iterator

from hostundo.undo.kinds.package.kind import DRIVER, being_installed
from hostundo.undo.model import Context, Key
from hostundo.undo.model.checks import BLOCKER, WARNING, Check, Finding
from hostundo.undo.system.programs import decode

_PCI = "/sys/bus/pci/devices"
_NVIDIA_LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1")


def _gpu_driver(context: Context) -> Iterator[Finding]:
    steps = [step for step in context.steps_of("nvidia-cdi") if step.wanted]
    if not steps or any(found["code"] == "driver-missing" for found in steps[0].blockers):
        return
    drivers = _nvidia_gpus()
    planned = being_installed(context, DRIVER) or Key("module", "nvidia") in context.wants
    working = "nvidia" in drivers.values()
    fix = "install the whole of NVIDIA's driver, reboot, and see that nvidia-smi lists the GPUs"
    for address, driver in drivers.items():
        if driver != "nvidia":  # if another GPU works, this one may be for a VM
            severity = WARNING if planned or working else BLOCKER
            message = f"this NVIDIA GPU is bound to {driver or 'no driver'}, not to nvidia"
            yield Finding(
                severity, Key("gpu", address), "gpu-unbound", message, f"modprobe nvidia, or {fix}"
            )
    if working:
        with open("/etc/ld.so.cache", "rb") as file:
            known = decode(file.read())
        if lacking := [name for name in _NVIDIA_LIBRARIES if f"{name}\0" not in known]:
            message = f"the driver is loaded, but these are not installed: {', '.join(lacking)}"
            severity = WARNING if planned else BLOCKER
            yield Finding(severity, Key("gpu", "nvidia"), "driver-incomplete", message, fix)
        if not os.path.exists("/dev/nvidia-uvm"):
            message = "/dev/nvidia-uvm is missing, and CUDA in a container needs it"
            fix = "nvidia-modprobe -u -c 0"
            yield Finding(WARNING, Key("gpu", "nvidia"), "driver-incomplete", message, fix)


def _nvidia_gpus() -> dict[str, str]:
    """The driver bound to each NVIDIA GPU, by PCI address."""
    drivers = {}
    for address in sorted(os.listdir(_PCI)) if os.path.isdir(os.path.dirname(_PCI)) else ():
        with open(f"{_PCI}/{address}/vendor") as vendor, open(f"{_PCI}/{address}/class") as sort:
            if vendor.read().strip() == "0x10de" and sort.read().startswith("0x03"):
                link = f"{_PCI}/{address}/driver"
                bound = os.path.islink(link)
                drivers[address] = os.path.basename(os.readlink(link)) if bound else ""
    return drivers


CHECKS = (Check("GPU driver", _gpu_driver, BLOCKER),)
