"""What an installer must do, and how its programs are run."""

from collections.abc import Sequence
from typing import NamedTuple

from hostundo.undo.model import HostundoError
from hostundo.undo.system.programs import Finished, run

LOCK_WAIT = 300
TIMEOUT = 3600
# systemctl then starts and stops nothing, whichever script calls it. Unlike a policy-rc.d, this
# covers rpm too, leaves the host's own policy alone, and cannot be left behind by a kill.
_ENVIRONMENT = {
    "SYSTEMD_OFFLINE": "1",
    "NEEDRESTART_SUSPEND": "1",
    "DEBIAN_FRONTEND": "noninteractive",
    "APT_LISTCHANGES_FRONTEND": "none",
    "APT_LISTBUGS_FRONTEND": "none",
    "UCF_FORCE_CONFFOLD": "1",
}


class Forecast(NamedTuple):
    """The packages that a simulated install cannot find, removes or upgrades."""

    unknown: Sequence[str] = ()
    doubtful: Sequence[str] = ()  # not in lists that may be out of date
    removed: Sequence[str] = ()
    upgraded: Sequence[str] = ()


class Installer:
    def installed(self, names: Sequence[str]) -> set[str]:
        """The names that are fully installed, or that an installed package provides."""
        raise NotImplementedError

    def forecast(self, names: Sequence[str]) -> Forecast:
        """Simulate the install, writing nothing and using no network."""
        return Forecast()

    def install(self, names: Sequence[str], *, new_sources: bool) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Complete an install that was cut short."""


def attempt(command: Sequence[str]) -> Finished:
    return run(command, timeout=TIMEOUT, check=False, env=_ENVIRONMENT)


def require(program: str, *attempts: Finished) -> None:
    """Raise if the last attempt failed, with what the earlier ones said too."""
    if attempts[-1].status:
        said = [(one.errors.strip() or one.output.strip())[-700:] for one in attempts if one.status]
        raise HostundoError(f"{program} failed: " + "\n".join(said), code="install-failed")
