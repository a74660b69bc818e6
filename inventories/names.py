"""Host names, groups and checks of settings, shared by every form of inventory."""

import os
import re
from typing import Any

from hostundo.operations.base.discretion import may_hold_a_secret, redacted

Data = dict[str, Any]
Groups = dict[str, tuple[list[Any], Data]]  # hosts, each a name or a name with data; and data

NOT_A_HOST = "expected a host: a name, an address, USER@NAME, or a pyinfra @connector"
PATH_SETTINGS = ("ssh_key", "ssh_config_file", "ssh_known_hosts_file")
_HOST = re.compile(r"@\w+(/\S+)?|([\w.$\\-]+@)?(\w[\w.-]*(:\d+)?|[0-9a-fA-F.]*:[\w:.%]*:[\w.%]*)")
_LOGIN = re.compile(r"(?:(?P<user>[^@]+)@)?(?P<name>[^@:]+(?=:\d+$)|[^@]+$)(?::(?P<port>\d+))?")


def is_host_name(text: str) -> bool:
    return bool(_HOST.fullmatch(text))


def login_data(name: str) -> Data:
    """The SSH settings that a name such as admin@node1:2222 implies."""
    parts = _LOGIN.fullmatch(name)
    if not parts or not (parts["user"] or parts["port"]):
        return {}
    port = parts["port"] and int(parts["port"])
    data = {"ssh_hostname": parts["name"], "ssh_user": parts["user"], "ssh_port": port}
    return {key: value for key, value in data.items() if value}


def setting_problem(key: str, value: Any) -> str | None:
    """The problem with a setting that pyinfra would write as "None", or leak in an error."""
    if key == "_env" and isinstance(value, dict):
        for name in value:
            if value[name] is None:
                return f"{redacted(str(name))} has no value; give it one, or delete it"
    is_path = key in PATH_SETTINGS and isinstance(value, str)
    if is_path and may_hold_a_secret(value) and not os.path.exists(os.path.expanduser(value)):
        return "expected the path of a file, not its content or an address"
    return None
