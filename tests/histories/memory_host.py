"""A host that is only data, and the faults that can befall it."""

import errno
import json
from typing import NamedTuple

from tests.support import memory_engine
from tests.support.memory_disk import Disk, File

LOG = "/var/lib/hostundo/log.jsonl"
RESCUED = "/var/lib/hostundo-rescued"
BOOT_UNIT = "/etc/systemd/system/hostundo-boot.service"
FOLDERS = ("/var/lib", "/usr/local/sbin", "/run/systemd/system", "/etc/systemd/system-generators")

WATCHED = "/etc/app"
CONFIGURATION = f"{WATCHED}/conf"  # which a service loads when it starts
FILES = ("/etc/a", "/etc/app.old", CONFIGURATION)
CAUSE, EFFECTS = "all", ("eth0", "eth1")  # a write of the one overwrites the others
SETTINGS = (CAUSE, *EFFECTS, "lease")  # a reboot loses these
SERVICES = ("web", "job")
KINDS = {
    **dict.fromkeys(FILES, "path"),
    **dict.fromkeys(SETTINGS, "setting"),
    **dict.fromkeys(SERVICES, "service"),
    "tool": "package",
}


def untouched(boot):
    """Each resource as the host has it by itself."""
    return {
        **{name: {"text": "stock", "mode": "644"} for name in FILES},
        "all": {"value": 0},
        "eth0": {"value": 1},
        "eth1": {"value": 0},
        "lease": {"value": f"of boot {boot}"},
        "web": {"running": True},
        "job": {"running": False},
        "tool": {"installed": False},
    }


class Fault(NamedTuple):
    """Strikes at a request's `at`th change to the `log`, the `disk`, a `resource`, or `any`.

    `what` is `kill`, `power cut`, `full disk` (from then on), `refused write` or `ignored write`.
    """

    what: str
    where: str
    at: int


class Killed(BaseException):
    pass


class MemoryHost:
    def __init__(self):
        self.disk = Disk(self._before_disk_change, FOLDERS)
        self.resources = untouched(0)
        self.packaged = {}  # the files that installing the tool overwrites
        self.boot = -1
        self.writes = []  # the resources that the last request wrote
        self.unrecorded = {}  # what changed with no original logged: its last record's type
        self.struck = False  # whether the last request's fault came about
        self._fault, self._countdown = None, 0
        self.power_on()

    def request(self, action, fault=None, **details):
        """The engine's report, or None if it was killed."""
        self.writes, self.struck = [], False
        self._fault, self._countdown = fault, fault.at if fault else 0
        try:
            return memory_engine.handle({"action": action, **details}, self)
        except Killed:
            return None
        finally:
            self._fault = None

    def power_on(self):
        self.boot += 1
        self.disk.files["/proc/sys/kernel/random/boot_id"] = File(b"%d" % self.boot)
        self.resources.update({name: untouched(self.boot)[name] for name in SETTINGS})
        self.loaded = dict.fromkeys(SERVICES, self.read(CONFIGURATION))

    def read(self, name):
        return dict(self.resources.get(name, {}))

    def also_changed(self, name):
        return EFFECTS if name == CAUSE else ()

    def write(self, kind, name, state):
        if self._strikes("resource"):
            if self._fault.what == "refused write":
                raise OSError(errno.EIO, "refused")
            if self._fault.what == "ignored write" and state != self.read(name):
                return
        self.writes.append(name)
        log = self.disk.files.get(LOG, File())
        for changed in (name, *self.also_changed(name)):
            for data in {log.synced, log.data} if state != self.read(changed) else ():
                if "original" not in (record := _last_record(data, kind, changed)):
                    self.unrecorded[changed] = record.get("type")
            self.resources[changed] = dict(state)
        if not state:
            del self.resources[name]
        if name == "tool" and state["installed"]:
            self.resources.update(self.packaged)
        if name in SERVICES:
            self.loaded[name] = self.read(CONFIGURATION)

    def rescued(self):
        files = self.disk.files.items()
        return b"".join(file.synced for path, file in files if path.startswith(RESCUED)).decode()

    def traces(self):
        """What hostundo has on the disk, besides what it rescued."""
        return [p for p in self.disk.listing() if "hostundo" in p and not p.startswith(RESCUED)]

    def _before_disk_change(self, path, needs_space):
        if self._fault:
            self._strikes("disk", "log" if path == LOG else "")
            if self.struck and self._fault.what == "full disk" and needs_space:
                raise OSError(errno.ENOSPC, "No space left on device", path)

    def _strikes(self, *places):
        if not self._fault:
            return False
        strikes = False
        if self._fault.where in (*places, "any"):
            strikes, self._countdown = self._countdown == 0, self._countdown - 1
        self.struck |= strikes
        if self.struck and self._fault.what in ("kill", "power cut"):
            raise Killed  # and again at each later change, so that no `finally` has any effect
        return strikes


def _last_record(log, kind, name):
    """This reads the log as docs/log.md describes it."""
    found = log.rfind(f'"kind":"{kind}","id":"{name}"'.encode(), 0, log.rfind(b"\n"))
    line = log[log.rfind(b"\n", 0, found) + 1 : log.find(b"\n", found)]
    return json.loads(line) if found >= 0 else {}
