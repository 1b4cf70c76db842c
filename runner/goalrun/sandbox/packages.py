"""Programs from the system's package manager."""

import logging
import os
import shlex
import shutil
import subprocess

from goalrun.errors import EnvironmentFaultError
from goalrun.text import clip

log = logging.getLogger(__name__)

_INSTALLERS = {
    "apt-get": "apt-get update && apt-get install --yes --no-install-recommends {}",
    "dnf": "dnf install --assumeyes {}",
    "zypper": "zypper --non-interactive install {}",
    "pacman": "pacman --sync --noconfirm {}",
    "apk": "apk add {}",
}


_is_guest = False


def never_install() -> None:
    """For a process on another machine than the one at which the user gave the command."""
    global _is_guest
    _is_guest = True


def require(program: str, package: str) -> str:
    """The program's path. Root installs it; anyone else is given the line that does."""
    if found := shutil.which(program):
        return found
    line = next((how for tool, how in _INSTALLERS.items() if shutil.which(tool)), None)
    if line is None:
        raise EnvironmentFaultError(f"{package} is needed. Install it, then run this again.")
    line = line.format(package)
    if _is_guest or os.geteuid() != 0:
        raise EnvironmentFaultError(
            f"{package} is needed. Install it with:\n  sudo sh -c {shlex.quote(line)}"
        )
    log.info("Installing %s", package)
    result = subprocess.run(
        ["/bin/sh", "-c", line],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"},
    )
    if found := shutil.which(program):
        return found
    raise EnvironmentFaultError(f"`{line}` failed: {clip(result.stderr.strip(), 500)}")
