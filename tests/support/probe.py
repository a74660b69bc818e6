"""Calls the snapshot's own functions on a sandbox host, without an engine installed."""

import io
import json
import tarfile
from pathlib import Path

import hostundo.undo
from hostundo.undo.snapshot.compare import compare
from hostundo.undo.snapshot.format import loads

FOLDER = "/usr/src/probe"
PYTHON = f"cd {FOLDER}; python3 -B -S -"


class Probe:
    def __init__(self, host):
        self.host = host
        archive, undo = io.BytesIO(), Path(hostundo.undo.__file__).parent
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for file in [*undo.rglob("*.py"), *undo.rglob("*.txt")]:
                tar.add(file, f"hostundo/undo/{file.relative_to(undo)}")
        host.run(f"mkdir -p {FOLDER} && tar -xmC {FOLDER}", stdin=archive.getvalue())

    def python(self, code: str, timeout: float = 120) -> str:
        return self.host.run(PYTHON, stdin=code, timeout=timeout).stdout

    def call(self, module: str, expression: str, **values):
        """The value of an expression that sees a module's names and the given plain values."""
        code = f"import json\nfrom hostundo.undo.{module} import *\n"
        code += f"globals().update(json.loads({json.dumps(values)!r}))\n"
        return json.loads(self.python(f"{code}print(json.dumps({expression}))"))

    def take(self, **options):
        code = (
            "from hostundo.undo.snapshot import capture, format\n"
            f"print(format.dumps(capture.take(**{options!r})), end='')"
        )
        return loads(self.python(code), self.host.name)

    def after(self, script: str, **options):
        """The differences that a script makes."""
        before = self.take(**options)
        self.host.run(script)
        return compare(before, self.take(**options))


def names(differences) -> set[str]:
    return {f"{found['kind']} {found['id']}" for found in differences}
