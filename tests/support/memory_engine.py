"""Runs the real engine on a host that is only data. Only this file knows its insides.

The engine's source is loaded a second time, with an `open` and an `import` of its own. It gets a
disk in memory, and only those standard modules that cannot reach the machine. So the plan, run,
log, ledger, lock, launcher, guard and actions are real, and the kinds, programs, snapshot and
login checkers are stand-ins.
"""

import builtins
import sys
import time
from contextlib import nullcontext
from functools import cache
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from types import ModuleType

from tests.support.memory_disk import OutOfBounds, StandIn, os_module

PURE = {
    "__future__", "abc", "binascii", "collections", "collections.abc", "contextlib", "copyreg",
    "dataclasses", "enum", "errno", "functools", "hashlib", "itertools", "json", "math", "pickle",
    "re", "shlex", "stat", "typing", "zlib",
}  # fmt: skip
COPY = "in_memory_"  # before the name of each module, so that pickle finds the copy's classes

host = None  # the MemoryHost that the engine is running on


def handle(request, on):
    global host
    host = on
    return engine("cli.serving").handle(request, engine("engine.host").Host(_registry()))


def run_as_engine(code, on):
    """Run Python with just what a module of the engine has."""
    global host
    host = on
    exec(code, {"__builtins__": _BUILTINS})


def engine(name):
    return _import_module(f"hostundo.undo.{name}")


def _nothing(*_, **__):
    return {}


def _run(command, **_):
    """Only the guard runs programs: it starts its timer, and removes its files with a shell."""
    guard = engine("runtime.guard")
    if command == ["/bin/sh", "-c", guard._DISARM]:
        for path in filter(host.disk.exists, guard._TRACES):
            host.disk.unlink(path)
    elif command[0] != "systemd-run":
        raise OutOfBounds(f"{command} has no stand-in in memory")


_LIBRARIES = {"importable": nullcontext, "has_plugins": _nothing, "Lacking": InterruptedError}
_LOGIN_CHECKS = ("note", "require_sound", "revive_sshd")
_STAND_INS = {
    "fcntl": {"flock": _nothing, "LOCK_EX": 0, "LOCK_NB": 0},
    "importlib": {"import_module": lambda name: _import_module(name)},
    "sys": {"executable": "python3", "meta_path": []},
    "tempfile": {"mkdtemp": lambda **options: host.disk.mkdtemp(**options)},
    "time": {name: getattr(time, name) for name in ("gmtime", "monotonic", "strftime")},
    "hostundo.undo.snapshot.baseline": {"cover": _nothing, "check": lambda _: {"differences": []}},
    "hostundo.undo.cli.journal": {"write": _nothing},
    "hostundo.undo.runtime.libraries": _LIBRARIES,
    "hostundo.undo.runtime.login.caller": {"of": _nothing},
    "hostundo.undo.runtime.login.checks": dict.fromkeys(
        ["note", "require_sound", "revive_sshd"], _nothing
    ),
}


@cache
def _import_module(name):
    if name in PURE:
        return import_module(name)
    if name == "os":
        return os_module(lambda: host.disk)
    if name in _STAND_INS or name.partition(".")[0] != "hostundo":
        return StandIn(__name__=name, **_STAND_INS.get(name, {}))
    _import_module(name.rpartition(".")[0] or "typing")  # a package may import its modules
    if COPY + name not in sys.modules:
        module = sys.modules[COPY + name] = ModuleType(COPY + name)
        module.__builtins__ = _BUILTINS
        exec(SourceFileLoader(name, find_spec(name).origin).get_code(name), vars(module))
    return sys.modules[COPY + name]


def _import(name, globals=None, locals=None, fromlist=(), level=0):
    module = _import_module(name := name.removeprefix(COPY))
    for item in fromlist or ():
        if not hasattr(module, item):
            setattr(module, item, _import_module(f"{name}.{item}"))
    return module if fromlist else _import_module(name.partition(".")[0])


_BUILTINS = {
    **vars(builtins),
    "__import__": _import,
    "open": lambda *arguments, **options: host.disk.open(*arguments, **options),
}


@cache
def _registry():
    engine("system.programs").run = _run
    engine("runtime.install")._libraries_to_keep = _nothing
    engine("store.checkpoint").EVERY = 12  # so that short histories resume from one
    kinds = _kinds()
    vars(engine("kinds")).update(kinds)
    references = {name: f"hostundo.undo.kinds:{name}" for name in kinds}
    return engine("engine.registry").Registry(references, engine("runtime.boot_unit").changes)


def _kinds():
    resource, protocols = engine("model.resource"), engine("model.protocols")
    Key, Stage = resource.Key, resource.Stage

    class InMemory(engine("model.kind").Kind, protocols.Rescues):
        def read(self, name):
            return host.read(name)

        def resolve(self, step, wanted):
            target = super().resolve(step, wanted)
            return {field: value for field, value in target.items() if value is not None}

        def write(self, step):
            if host.read(step.id) != step.target:
                host.write(step.key.kind, step.id, step.target)

        def rescue(self, step):
            return engine("store.rescue").keep_state(step)

    class Path(InMemory, protocols.Files):
        stages = (Stage.FILES,)

        def file(self, name):
            return name

        def size(self, state):
            return None

    class Package(InMemory):
        stages = (Stage.PACKAGES,)

    class Setting(InMemory):
        volatile = True

        def effects(self, step):
            return [Key("setting", name) for name in host.also_changed(step.id)]

        def write_all(self, stage, steps):
            causes_first = sorted(steps, key=lambda step: not host.also_changed(step.id))
            super().write_all(stage, causes_first)

    class Service(InMemory, protocols.Watches):
        stages = (Stage.START,)

        def resolve(self, step, wanted):
            return {"running": wanted["running"]}

        def watches(self, wanted):
            return wanted.get("restart_on") or []

        def write(self, step):
            if host.read(step.id) != step.target or step.triggered:
                host.write("service", step.id, step.target)

    return {"path": Path, "package": Package, "setting": Setting, "service": Service}
