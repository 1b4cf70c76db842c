"""One writer at a time."""

import contextlib
from collections.abc import Iterator

from filelock import FileLock, Timeout

from goalrun.campaign import Campaign
from goalrun.errors import EnvironmentFaultError


@contextlib.contextmanager
def locked(campaign: Campaign) -> Iterator[None]:
    campaign.vault.prepare()
    # In the vault, so that it holds even if .goalrun/ is deleted meanwhile.
    lock = FileLock(campaign.vault.checkout / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise EnvironmentFaultError(
            "Another goalrun command is changing this campaign. Wait for it or stop it; "
            "`goalrun status` and `goalrun sql` work meanwhile."
        ) from None
    try:
        campaign.refresh()
        yield
    finally:
        lock.release()
