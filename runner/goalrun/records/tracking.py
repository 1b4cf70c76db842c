"""MLflow, at arm's length: a separate process copies the journal into it."""

import contextlib
import fcntl
import logging
import os
import subprocess
import sys
import threading
from pathlib import Path

from goalrun.campaign import Campaign

log = logging.getLogger(__name__)

# A command waits for the exporter only so that a person's first one leaves a store to look at.
_PATIENCE_FOR_NEW_STORE = 30  # seconds
_LOG = "mlflow.log"


def log_path(campaign: Campaign) -> Path:
    return campaign.state / _LOG


def wait_for_exporters(state: Path) -> None:
    """Each holds a shared lock on the log for as long as it lives."""
    with contextlib.suppress(FileNotFoundError), (state / _LOG).open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)


def failure_mark(campaign: Campaign) -> Path:
    return campaign.state / "mlflow.failed"


def local_store(campaign: Campaign) -> Path:
    return campaign.state / "mlflow.db"


def tracking_uri(campaign: Campaign) -> str:
    return campaign.settings.tracking_uri or f"sqlite:///{local_store(campaign)}"


def environment(campaign: Campaign) -> dict[str, str]:
    defaults = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "15"}
    return {
        **defaults,
        **os.environ,
        "MLFLOW_TRACKING_URI": tracking_uri(campaign),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "1",
        "MLFLOW_ENABLE_ASYNC_TRACE_LOGGING": "false",  # a cycle is marked only once all of it is there
        "MLFLOW_MODEL_CATALOG_URI": "",  # otherwise it fetches model prices
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }


class Exporter:
    """It outlives the command, since loading MLflow alone takes longer than a short cycle."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        is_new = not campaign.settings.tracking_uri and not local_store(campaign).exists()
        self._is_awaited = is_new and not campaign.settings.unattended
        signals, self._signal = os.pipe()
        os.set_blocking(self._signal, False)
        with log_path(campaign).open("a+b") as output:
            fcntl.flock(output, fcntl.LOCK_SH)
            self._process = subprocess.Popen(
                # -P: nothing in the campaign's folder may be imported outside a sandbox.
                [sys.executable, "-P", "-m", "goalrun.records.mlflow_follower"],
                cwd=campaign.root,
                stdin=signals,
                stdout=output,
                stderr=output,
                env=environment(campaign),
                start_new_session=True,
            )
        os.close(signals)
        if self._is_awaited or campaign.settings.unattended:  # it loads while the sandboxes start
            self.nudge()

    def nudge(self) -> None:
        with contextlib.suppress(BlockingIOError, BrokenPipeError):
            os.write(self._signal, b".")

    def close(self, wait: bool) -> None:
        os.close(self._signal)
        if wait and self._is_awaited:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_PATIENCE_FOR_NEW_STORE)
        if self._process.poll() is None:  # it is reaped, should this process live on
            threading.Thread(target=self._process.wait, daemon=True).start()
        if wait and failure_mark(self._campaign).exists():
            log.warning(
                "MLflow is behind; each command tries to catch it up. See %s",
                log_path(self._campaign),
            )
