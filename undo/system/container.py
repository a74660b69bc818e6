"""Whether the host is a container, and so shares its kernel with others."""

import os

_SIGNS = ("/run/systemd/container", "/run/.containerenv", "/.dockerenv")


def in_container() -> bool:
    return any(map(os.path.exists, _SIGNS))
