"""The exporter's process.

It exports whenever a byte arrives on stdin, now and then while a job runs, and once more when stdin closes.
"""

import contextlib
import gc
import hashlib
import os
import select
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from goalrun.campaign import Campaign
from goalrun.records import tracking

if TYPE_CHECKING:
    from goalrun.records.mlflow_export import Export

_RETRY_SECONDS, _LIVE_SECONDS = 30, 10


class Follower:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._export: Export | None = None

    def export(self, before_reading: Callable[[], None] = lambda: None) -> str | None:
        """Brings MLflow up to date, and returns the experiment's ID."""
        campaign = self._campaign
        with FileLock(campaign.state / "mlflow.lock"):
            from goalrun.records.mlflow_export import Export  # a second or two

            before_reading()
            campaign.refresh()
            campaign.shed()
            if not campaign.history.started:
                return None
            self._export = self._export or Export(campaign)
            self._export.catch_up()
            return self._export.experiment

    def follow(self) -> bool:
        """Returns whether the last export worked."""
        failed_at = None
        while True:
            if select.select([0], [], [], _LIVE_SECONDS)[0]:
                running = bool(os.read(0, 65536))
            elif not (running := bool(self._campaign.jobs.running())):
                continue
            if not running or failed_at is None or time.monotonic() > failed_at + _RETRY_SECONDS:
                failed_at = None if self._try_in_turn() else time.monotonic()
            if not running:
                return failed_at is None

    def _try_in_turn(self) -> bool:
        """One exporter works and one waits. The rest leave it to that one, which has yet to read."""
        campaign, mark = self._campaign, tracking.failure_mark(self._campaign)
        if not campaign.state.is_dir():
            return True
        store = hashlib.sha256(tracking.tracking_uri(campaign).encode()).hexdigest()[:8]
        queue = FileLock(campaign.vault.checkout / f"mlflow-{store}.lock", timeout=0)
        try:
            with contextlib.suppress(Timeout), queue:
                self.export(queue.release)
                mark.unlink(missing_ok=True)
        except Exception:  # whatever is wrong with MLflow, the next export tries again
            self._export = None
            with contextlib.suppress(OSError):
                os.truncate(tracking.log_path(campaign), 0)
                traceback.print_exc()
                mark.touch()
            return False
        return True


if __name__ == "__main__":
    os.nice(19)  # trials come first
    gc.set_threshold(200_000)  # the usual 700 adds a third to loading MLflow
    has_worked = Follower(followed := Campaign(Path.cwd())).follow()
    if "store" in vars(followed):
        followed.store.close()  # the last to close it removes its write-ahead log
    sys.stderr.flush()
    os._exit(not has_worked)  # unloading MLflow takes longer than a short cycle
