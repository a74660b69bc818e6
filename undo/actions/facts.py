"""All that sections and templates may need to know of a host before they can expand."""

import re
import sys

from hostundo.undo.engine.host import Host
from hostundo.undo.kinds.localdns import resolver
from hostundo.undo.model import Report, Request
from hostundo.undo.system import disk
from hostundo.undo.system.programs import decode, find_program


def facts(request: Request, host: Host) -> Report:
    release = decode(disk.read("/etc/os-release") or disk.read("/usr/lib/os-release") or b"")
    return {
        "outcome": "done",
        "os_release": {
            name: value for name, _, value in re.findall(r"(?m)^(\w+)=(['\"]?)(.*)\2$", release)
        },
        "python": find_program("python3") or sys.executable,
        "nameservers": resolver.nameservers(),
        "resolver_settings": resolver.settings(),
    }
