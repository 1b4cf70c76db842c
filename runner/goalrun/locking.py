"""One writer at a time."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from goalrun.campaign import Campaign
from goalrun.errors import EnvironmentFaultError


def _lock(campaign: Campaign) -> BaseFileLock:
    # In the vault, so that it holds even if .goalrun/ is deleted meanwhile.
    return FileLock(campaign.vault.checkout / "lock")


def controller_mark(campaign: Campaign) -> Path:
    """Apart from the lock, since a look at that could turn a starting command away."""
    return campaign.vault.checkout / "controller"


def wait_for_lock(campaign: Campaign) -> None:
    """For a command that is known to be ending."""
    with contextlib.suppress(Timeout), _lock(campaign).acquire(timeout=60):
        pass


@contextlib.contextmanager
def locked(campaign: Campaign) -> Iterator[None]:
    campaign.vault.prepare()
    lock = _lock(campaign)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise EnvironmentFaultError(
            "Another goalrun command is changing this campaign. Wait for it, or use `goalrun stop`; "
            "`goalrun status` and `goalrun sql` work meanwhile."
        ) from None
    try:
        campaign.refresh()
        yield
    finally:
        lock.release()
