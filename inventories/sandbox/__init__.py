"""Disposable hosts on a private network: systemd containers and virtual machines."""

from hostundo.inventories.sandbox.cluster import Cluster, Credentials
from hostundo.inventories.sandbox.conda import conda_program
from hostundo.inventories.sandbox.container import Container
from hostundo.inventories.sandbox.host import Host
from hostundo.inventories.sandbox.images import SUDO_PASSWORD
from hostundo.inventories.sandbox.sandbox import Sandbox
from hostundo.inventories.sandbox.virtual_machine import VirtualMachine

__all__ = [
    "SUDO_PASSWORD",
    "Cluster",
    "Container",
    "Credentials",
    "Host",
    "Sandbox",
    "VirtualMachine",
    "conda_program",
]
