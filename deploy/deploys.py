"""The deploys for the stock pyinfra command: `pyinfra INVENTORY hostundo.deploy.prepare spec=F`."""

import os
from functools import cache

import pyinfra
from pyinfra.api import OperationError
from pyinfra.context import ctx_state

from hostundo.deploy.spec.loading import Spec, load_spec
from hostundo.operations.base.native import Commands, converge, host_operation, perform
from hostundo.undo.model import HostundoError, Request


@cache
def _spec(path: str) -> Spec:
    try:
        return load_spec(path)
    except HostundoError as error:
        raise OperationError(f"{error}\n{error.fix}".strip()) from None


def _check_command_line() -> None:
    """pyinfra imports us before it connects, but calls us only after it has."""
    from click import get_current_context
    from pyinfra_cli.exceptions import CliError

    context = get_current_context(silent=True)
    words = context.params.get("operations", ()) if context else ()
    for word in words[1:] if words and words[0] == "hostundo.deploy.prepare" else ():
        if word.startswith("spec="):
            try:
                _spec(os.path.join(os.getcwd(), word.removeprefix("spec=")))
            except OperationError as error:
                raise CliError(str(error)) from None


if pyinfra.is_cli:
    _check_command_line()


@host_operation
def prepare(spec: str) -> Commands:
    """Bring the host to a YAML spec. What has left the spec since its last apply is undone."""
    loaded = _spec(os.path.join(ctx_state.get().cwd or "", spec))
    yield from converge({"action": "apply", "name": loaded.name}, loaded.sections)


@host_operation
def cleanup(level: str, no_rescue: bool = False, control_plane: bool = False) -> Commands:
    """Take the claimed node down to `stop`, `unmount` or `wipe`. The host stays prepared."""
    wiping: Request = {"no_rescue": no_rescue, "control_plane": control_plane}
    yield from perform({"action": "cleanup", "level": level, **wiping})


@host_operation
def reset(
    owner: str | None = None,
    strict: bool = False,
    no_rescue: bool = False,
    control_plane: bool = False,
) -> Commands:
    """Undo everything, or only what one spec name or owner wants."""
    wiping: Request = {"no_rescue": no_rescue, "control_plane": control_plane}
    yield from perform({"action": "reset", "name": owner, "strict": strict, **wiping})
