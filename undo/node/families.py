"""The subclasses of `Named`, by cleanup level, in the order that they are deleted."""

from hostundo.undo.node.attachments import Attachments
from hostundo.undo.node.filtering import Chains, IpSets, NftTables
from hostundo.undo.node.ipvs import VirtualServices
from hostundo.undo.node.named import Named
from hostundo.undo.node.namespaces import Namespaces, Pins
from hostundo.undo.node.routing import Blackholes, Links, Routing

# These depend on what is under the node's volatile paths: its pins, and flannel's subnet.
BEFORE_UNMOUNT: tuple[type[Named], ...] = (Attachments, Blackholes)
AFTER_UNMOUNT: tuple[type[Named], ...] = (Namespaces,)
IN_WIPE: tuple[type[Named], ...] = (
    Pins,
    VirtualServices,  # before the links and sets that tell whose they are
    Routing,
    Links,
    Chains,
    NftTables,
    IpSets,  # after the rules that refer to them
)
FAMILIES = (*BEFORE_UNMOUNT, *AFTER_UNMOUNT, *IN_WIPE)
