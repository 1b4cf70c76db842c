"""Leaving nothing on another machine, however the process that had it ends."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

# In the background, so that it is no child of ours for a service manager or Ray to end with us.
_WIPER = 'trap "" TERM HUP; exec 3<&0; (read -r line <&3; find "$0" -mindepth 1 -delete) &'


@contextlib.contextmanager
def wiped_after(folder: Path) -> Iterator[int]:
    """It is emptied once the descriptor is closed in every process that holds it."""
    watched, held = os.pipe()
    try:
        quiet = subprocess.DEVNULL
        command = ["/bin/sh", "-c", _WIPER, str(folder)]
        subprocess.run(
            command, stdin=watched, stdout=quiet, stderr=quiet, start_new_session=True, check=True
        )
        yield held
    finally:
        os.close(watched)
        os.close(held)
