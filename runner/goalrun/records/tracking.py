"""MLflow, at arm's length: a separate process copies the journal into it."""

import contextlib
import logging
import os
import subprocess
import sys
from pathlib import Path

from goalrun.campaign import Campaign

log = logging.getLogger(__name__)

# How long a command waits for the exporter, which carries on by itself after that.
_PATIENCE_SECONDS = 5
_PATIENCE_FOR_NEW_STORE = 30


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
    """Started early, so that MLflow's slow import overlaps the cycle."""

    def __init__(self, campaign: Campaign) -> None:
        self._log = campaign.state / "mlflow.log"
        is_new = not campaign.settings.tracking_uri and not local_store(campaign).exists()
        self._patience = _PATIENCE_FOR_NEW_STORE if is_new else _PATIENCE_SECONDS
        signals, self._signal = os.pipe()
        os.set_blocking(self._signal, False)
        with self._log.open("wb") as output:
            self._process = subprocess.Popen(
                # -P: nothing in the campaign's folder may be imported outside a sandbox.
                [sys.executable, "-P", "-m", "goalrun.records.mlflow_export"],
                cwd=campaign.root,
                stdin=signals,
                stdout=output,
                stderr=output,
                env=environment(campaign),
                start_new_session=True,
            )
        os.close(signals)

    def nudge(self) -> None:
        with contextlib.suppress(BlockingIOError, BrokenPipeError):
            os.write(self._signal, b".")

    def close(self, wait: bool) -> None:
        os.close(self._signal)
        try:
            if self._process.wait(self._patience if wait else 0):
                log.warning("MLflow is behind; the next command catches it up. See %s", self._log)
        except subprocess.TimeoutExpired:
            if wait:
                log.info("MLflow is catching up in the background.")
