"""Measuring by a job: find it or launch it, then wait. Waiting makes no model call."""

import logging
import subprocess
import threading
import time
from collections.abc import Callable, Sequence

from filelock import FileLock

from goalrun.campaign import Campaign
from goalrun.errors import EnvironmentFaultError, GoalrunError
from goalrun.jobs.folder import QUEUED, WAITING_FOR_GPU, JobFolder, Progress, Ticket, tail_of
from goalrun.jobs.order import Order, Receipt, read, write
from goalrun.jobs.posts import Post, Posts
from goalrun.jobs.spawning import spawn_keeper
from goalrun.jobs.watching import job_in_words
from goalrun.presence import marked
from goalrun.scoring.measurement import Measurement, Task
from goalrun.storage import datasets
from goalrun.storage.snapshots import Snapshot

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_NEWS_SECONDS = 30
_MOST_LAUNCHES = 10


class Detached:
    def __init__(
        self,
        order_for: Callable[[Task], Order],
        campaign: Campaign,
        at_once: int,
        post: Post | None,
        posts: Posts,
        check: Callable[[Order], None],
        note_pause: Callable[[float], None],
    ) -> None:
        """Without a `post`, new jobs run here. `check` shows that one would start."""
        self._order_for = order_for
        self._jobs, self._patience = campaign.jobs, campaign.settings.patience
        self._at_once = at_once
        self._post, self._posts = post, posts
        self._check, self._note_pause = check, note_pause
        self._interrupted = threading.Event()

    def measure(self, task: Task) -> Measurement:
        order, lost = self._order_for(task), list[Ticket]()
        data = datasets.signature(order.site.rig.datasets)
        job = self._jobs.named(order.site.name_of(task, data))
        while True:
            self._find_or_launch(job, order, lost)
            if (
                not ((ticket := job.ticket) and ticket.is_retried)
                or len(lost) == _MOST_LAUNCHES - 1
            ):
                break
            log.warning(
                "The job for %s was lost, and is launched again. %s", task.title, ticket.note
            )
            lost.append(ticket)
            job.remove()
        if datasets.signature(order.site.rig.datasets) != data:
            job.remove()
            raise EnvironmentFaultError(
                f"A dataset was written to during the job for {task.title}, so its result is not "
                "used. Nothing was counted. Run this again."
            )
        return self._collect(job, task, lost)

    def is_under_way(self, task: Task) -> bool:
        site = self._order_for(task).site
        job = self._jobs.named(site.name_of(task, datasets.signature(site.rig.datasets)))
        return job.state != "lost" or bool((ticket := job.ticket) and ticket.is_retried)

    def prepare(self, snapshot: Snapshot) -> None:
        self._check(self._order_for(Task(snapshot, "a warm-up")))

    def interrupt(self) -> None:
        self._interrupted.set()

    def close(self) -> None:
        pass

    def _find_or_launch(self, job: JobFolder, order: Order, lost: Sequence[Ticket]) -> None:
        """Returns once it has ended."""
        keeper = None
        if not job.was_launched:
            keeper = self._launch_in_turn(job, order, lost)
        elif job.state != "lost":
            log.info(
                "Found the job for %s (%s), so it is not launched again",
                order.task.title,
                job.state,
            )
        next_news = time.monotonic() + _NEWS_SECONDS
        while job.state == "running":
            self._rest(job)
            if time.monotonic() > next_news:
                log.debug("%s", job_in_words(job))
                next_news += _NEWS_SECONDS
        if keeper:
            keeper.wait()

    def _rest(self, *awaited: JobFolder) -> None:
        began = time.monotonic()
        if self._interrupted.wait(_POLL_SECONDS):
            raise EnvironmentFaultError("The command has ended.")
        for job in awaited:
            self._ask_after(job)
        phases = [it.phase for job in self._jobs.running() if (it := job.progress)]
        if phases and all(it in (QUEUED, WAITING_FOR_GPU) for it in phases):
            self._note_pause(began)

    def _ask_after(self, job: JobFolder) -> None:
        """A host or a scheduler that does not answer has not thereby lost the job."""
        give_up = None
        while True:
            try:
                return self._posts.refresh(job, self._interrupted)
            except EnvironmentFaultError as error:
                if not give_up:
                    log.warning("%s", error)
                give_up = give_up or time.monotonic() + self._patience
                if self._interrupted.wait(1) or time.monotonic() > give_up:
                    raise

    def _launch_in_turn(
        self, job: JobFolder, order: Order, lost: Sequence[Ticket]
    ) -> subprocess.Popen[bytes] | None:
        has_said = False
        while True:
            with FileLock(self._jobs.path / ".lock"):
                if job.was_launched:
                    return None  # another command has launched the very same
                if len(others := self._jobs.running()) < self._at_once:
                    return self._launch(job, order, lost)
            if not has_said:
                log.info(
                    "Waiting for %s. `goalrun stop --cancel` ends it.", job_in_words(others[0])
                )
            has_said = True
            self._rest(*others)

    def _launch(
        self, job: JobFolder, order: Order, lost: Sequence[Ticket]
    ) -> subprocess.Popen[bytes] | None:
        rig, title = order.site.rig, order.task.title
        job.result.unlink(missing_ok=True)
        write(job.order, order := self._order_for(order.task))  # with what was spent as it waited
        shown = str(self._jobs.new_log(title)) if rig.views.is_dev else None
        job.report(Progress(title, time.time(), log=shown))
        log.log(
            logging.INFO if rig.goal.is_long else logging.DEBUG,
            "Launching job %s for %s",
            job.name,
            title,
        )
        if not self._post:
            return spawn_keeper(job)
        with marked(job.mark):
            self._post.send(job, order, lost, self._interrupted)
        return None

    def _collect(self, job: JobFolder, task: Task, lost: Sequence[Ticket]) -> Measurement:
        if (ticket := job.ticket) and ticket.state == "finished":
            self._posts.of(ticket).fetch(job, ticket, self._interrupted)
        try:
            if job.state == "lost":
                notes = dict.fromkeys(it.note for it in (*lost, ticket) if it)
                said = "\n".join(notes) or tail_of(job.path / "errors", 1000)
                raise EnvironmentFaultError(
                    f"The job for {task.title} has gone without a result: it was cancelled or killed, "
                    "or its machine failed. Nothing was counted. Run this again to launch it anew."
                    f"\n{said}".strip()
                )
            run = read(job.result, Receipt).measurement()
        except GoalrunError:
            job.remove()
            raise
        self._jobs.note_collected(job)
        return run
