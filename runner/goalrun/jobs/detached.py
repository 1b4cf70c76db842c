"""Measuring by a long job: find it or launch it, then wait. Waiting makes no model call."""

import contextlib
import logging
import subprocess
import sys
import threading
import time

from filelock import FileLock

from goalrun.campaign import Campaign
from goalrun.errors import EnvironmentFaultError, GoalrunError
from goalrun.jobs.folder import JobFolder, Progress, tail_of
from goalrun.jobs.order import Order, Receipt, Site, read, write
from goalrun.jobs.watching import job_in_words
from goalrun.presence import marked
from goalrun.sandbox import gpus
from goalrun.sandbox.base import Engine
from goalrun.sandbox.stage import Stage
from goalrun.scoring.measurement import Measurement, Task
from goalrun.scoring.wall import Wall
from goalrun.storage import datasets
from goalrun.storage.snapshots import Snapshot

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_NEWS_SECONDS = 30


class Detached:
    def __init__(
        self, site: Site, campaign: Campaign, at_once: int, engine: Engine, stage: Stage
    ) -> None:
        self._site = site
        self._campaign, self._jobs = campaign, campaign.jobs
        self._at_once = at_once
        self._engine = engine
        self._stage = stage
        self._interrupted = threading.Event()

    def measure(self, task: Task) -> Measurement:
        data = datasets.signature(self._site.rig.datasets)
        job, keeper = self._jobs.named(self._site.name_of(task, data)), None
        if not job.mark.exists():
            keeper = self._launch_in_turn(job, task)
        elif job.state != "lost":
            log.info(
                "Found the job for %s (%s), so it is not launched again", task.title, job.state
            )
        next_news = time.monotonic() + _NEWS_SECONDS
        while job.state == "running":
            self._rest()
            if time.monotonic() > next_news:
                log.debug("%s", job_in_words(job))
                next_news += _NEWS_SECONDS
        if keeper:
            keeper.wait()
        if datasets.signature(self._site.rig.datasets) != data:
            job.remove()
            raise EnvironmentFaultError(
                f"A dataset was written to during the job for {task.title}, so its result is not "
                "used. Nothing was counted. Run this again."
            )
        return self._collect(job, task)

    def is_under_way(self, task: Task) -> bool:
        data = datasets.signature(self._site.rig.datasets)
        return self._jobs.named(self._site.name_of(task, data)).state != "lost"

    def prepare(self, snapshot: Snapshot) -> None:
        cards = tuple(gpus.candidates(self._site.gpus)[: self._site.gpus.count])
        with contextlib.closing(
            Wall(self._site.rig, self._engine, self._stage, gpus=cards)
        ) as wall:
            wall.prepare(snapshot)

    def interrupt(self) -> None:
        self._interrupted.set()

    def close(self) -> None:
        pass

    def _rest(self) -> None:
        if self._interrupted.wait(_POLL_SECONDS):
            raise EnvironmentFaultError("The command has ended.")

    def _launch_in_turn(self, job: JobFolder, task: Task) -> subprocess.Popen[bytes] | None:
        has_said = False
        while True:
            with FileLock(self._jobs.path / ".lock"):
                if job.mark.exists():
                    return None  # another command has launched the very same
                if len(others := self._jobs.running()) < self._at_once:
                    return self._launch(job, task)
            if not has_said:
                log.info(
                    "Waiting for %s. `goalrun stop --cancel` ends it.", job_in_words(others[0])
                )
            has_said = True
            self._rest()

    def _launch(self, job: JobFolder, task: Task) -> subprocess.Popen[bytes]:
        campaign = self._campaign
        write(
            job.order,
            Order(self._site, task, campaign.purse.caps, campaign.reading(), campaign.meter.path),
        )
        shown = str(self._jobs.new_log(task.title)) if self._site.rig.views.is_dev else None
        job.report(Progress(task.title, time.time(), log=shown))
        log.info("Launching job %s for %s", job.name, task.title)
        # The keeper inherits the mark, so at no moment is the job alive and unmarked.
        with marked(job.mark) as mark, (job.path / "errors").open("wb") as errors:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "goalrun.jobs.keeper", str(job.path), str(mark)],
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=errors,
                stderr=errors,
                pass_fds=[mark],
                start_new_session=True,
            )

    def _collect(self, job: JobFolder, task: Task) -> Measurement:
        try:
            if job.state == "lost":
                raise EnvironmentFaultError(
                    f"The job for {task.title} has gone without a result: it was cancelled or killed, "
                    "or the machine restarted. Nothing was counted. Run this again to launch it anew."
                    f"\n{tail_of(job.path / 'errors', 1000)}".strip()
                )
            run = read(job.result, Receipt).measurement()
        except GoalrunError:
            job.remove()
            raise
        self._jobs.note_collected(job)
        return run
