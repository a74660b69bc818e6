"""The owner, mode, extended attributes and time of an open file or folder."""

import errno
import os
import stat

from hostundo.undo.model import State

# The kernel keeps these in step with the content by itself, or refuses old values.
_KERNEL_XATTRS = ("security.ima", "security.evm")


def read_attributes(descriptor: int) -> State:
    found = os.fstat(descriptor)
    state: State = {"mode": f"{stat.S_IMODE(found.st_mode):04o}"}
    state.update(owner=found.st_uid, group=found.st_gid)
    if xattrs := read_xattrs(descriptor):
        state["xattrs"] = xattrs
    return state


def read_xattrs(descriptor: int) -> dict[str, str]:
    """Extended attributes in hexadecimal. ACLs, capabilities and SELinux labels are among them."""
    try:
        names = sorted(name for name in os.listxattr(descriptor) if name not in _KERNEL_XATTRS)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    return {name: os.getxattr(descriptor, name).hex() for name in names}


def set_attributes(descriptor: int, target: State, *, inherit: bool = False) -> None:
    """Set a file's attributes. With `inherit`, it keeps the xattrs that its folder gave it."""
    # Changing the owner drops capabilities and set-user-ID bits, so it goes first.
    os.fchown(descriptor, target["owner"], target["group"])
    if not inherit:
        wanted, present = target.get("xattrs", {}), read_xattrs(descriptor)
        for name in present.keys() - wanted.keys() - {"security.selinux"}:
            os.removexattr(descriptor, name)
        for name, value in wanted.items():
            if present.get(name) != value:
                os.setxattr(descriptor, name, bytes.fromhex(value))
    os.fchmod(descriptor, int(target["mode"], 8))
    if "mtime" in target and stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.utime(descriptor, ns=(target["mtime"],) * 2)


def shuts_out(old: State, new: State) -> bool:
    """Whether someone who may open a file with the old attributes may not with the new."""
    mode, acl = int(old["mode"], 8), "system.posix_acl_access"
    return bool(
        mode & ~int(new["mode"], 8) & 0o066
        or old["owner"] not in (0, new["owner"])
        or (mode & 0o060 and old["group"] not in (0, new["group"]))
        or old.get("xattrs", {}).get(acl) not in (None, new.get("xattrs", {}).get(acl))
    )
