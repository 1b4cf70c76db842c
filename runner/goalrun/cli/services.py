"""`goalrun ui` and `goalrun image`."""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from argparse import Namespace

from goalrun.campaign import Campaign
from goalrun.cli.opening import open_started
from goalrun.cli.output import Result
from goalrun.errors import EnvironmentFaultError, UsageError
from goalrun.records import tracking

log = logging.getLogger(__name__)

_USUAL_PORT = 5000


def image(arguments: Namespace) -> Result:
    from goalrun.sandbox import docker, images

    tag = images.default(docker.connect(), gpu=arguments.cuda)
    return Result({"image": tag}, tag)


def ui(arguments: Namespace) -> Result:
    campaign = open_started(arguments)
    os.environ.update(tracking.environment(campaign))  # before MLflow is imported
    from mlflow.exceptions import MlflowException

    from goalrun.records.mlflow_export import page_of
    from goalrun.records.mlflow_follower import Follower

    log.info("Bringing MLflow up to date")
    try:
        experiment = Follower(campaign).export()
    except MlflowException as error:
        raise EnvironmentFaultError(f"MLflow cannot be brought up to date: {error}") from None
    assert experiment
    page = page_of(experiment)
    if (uri := tracking.tracking_uri(campaign)).startswith("http"):
        return Result({"url": uri.rstrip("/") + page}, uri.rstrip("/") + page)
    port = _free_port(arguments.port)
    url = f"http://127.0.0.1:{port}{page}"
    _serve(campaign, port, url, quiet="json" in arguments)
    return Result({"url": url}, "")


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else [_USUAL_PORT, 0]:
        address = ("127.0.0.1", port)
        with contextlib.suppress(OSError, OverflowError), socket.create_server(address) as probe:
            return int(probe.getsockname()[1])
    raise UsageError(f"Port {wanted} is not free. Choose another with --port.")


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _serve(campaign: Campaign, port: int, url: str, quiet: bool) -> None:
    command = [sys.executable, "-P", "-m", "mlflow", "ui", "--host", "127.0.0.1", "--workers", "1"]
    command += ["--port", str(port), "--backend-store-uri", tracking.tracking_uri(campaign)]
    log_path = campaign.state / "mlflow-ui.log"
    log.info("Starting MLflow")
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    with log_path.open("wb") as output:
        server = subprocess.Popen(
            command, cwd=campaign.state, stdout=output, stderr=output, start_new_session=True
        )
    try:
        while server.poll() is None and not _answers(port):
            time.sleep(0.2)
        if server.poll() is None:
            print(url, file=sys.stderr if quiet else sys.stdout, flush=True)
            log.info("Open that link. Ctrl-C stops the server.")
            server.wait()
        raise EnvironmentFaultError(f"MLflow's server stopped. See {log_path}.")
    except KeyboardInterrupt:
        return
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()
