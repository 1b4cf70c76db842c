"""Jobs that have been sent elsewhere. Any command can ask after one, whatever its own `--on`."""

import contextlib
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

from goalrun.errors import EnvironmentFaultError
from goalrun.jobs.folder import JobFolder, Ticket
from goalrun.placement.target import target_of
from goalrun.presence import is_present

if TYPE_CHECKING:
    from goalrun.jobs.order import Order

log = logging.getLogger(__name__)

# Asked about more and more rarely, so as to spare a scheduler that others share.
_SOONEST, _LATEST, _SHARE_OF_AGE = 0.2, 15, 0.05


class Post(Protocol):
    def check(self, order: "Order") -> None:
        """Shows that the job would be taken. It runs nothing."""

    def send(
        self, job: JobFolder, order: "Order", lost: Sequence[Ticket], given_up: threading.Event
    ) -> None:
        """Files the ticket first. `lost` are this run's earlier attempts."""

    def look(self, job: JobFolder, ticket: Ticket, given_up: threading.Event) -> Ticket:
        """Asks the real job or its scheduler, and brings the log and progress up to date."""

    def fetch(self, job: JobFolder, ticket: Ticket, given_up: threading.Event) -> None:
        """Afterwards a finished job's result and out/ are in its folder, and nowhere else."""

    def cancel(self, ticket: Ticket) -> None: ...


class Posts(contextlib.ExitStack):
    def __init__(self, known: dict[str, Post] | None = None) -> None:
        super().__init__()
        self._posts = known or {}
        self._turns: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._looked: dict[str, float] = {}  # when last, by ticket

    def of(self, ticket: Ticket) -> Post:
        with self._turns[ticket.on]:
            if ticket.on not in self._posts:
                self._posts[ticket.on] = self._open(ticket.on)
        return self._posts[ticket.on]

    def refresh(self, job: JobFolder, given_up: threading.Event | None = None) -> None:
        with self._turns[job.name]:
            # Whoever is sending it holds its mark, and until then a look would not find it.
            if is_present(job.mark) or not (ticket := job.ticket) or ticket.state != "running":
                return
            # It may be about to end if it has just begun, or has just left its result.
            news = [it.stat().st_mtime for it in (job.order, job.result) if it.exists()]
            rest = min(max(_SOONEST, (time.time() - max(news, default=0)) * _SHARE_OF_AGE), _LATEST)
            if time.monotonic() >= self._looked.get(ticket.name, -_LATEST) + rest:
                latest = self.of(ticket).look(job, ticket, given_up or threading.Event())
                if latest != ticket:
                    job.file(latest)
                self._looked[ticket.name] = time.monotonic()

    def refresh_all(self, jobs: Iterable[JobFolder]) -> None:
        for job in jobs:
            try:
                self.refresh(job)
            except EnvironmentFaultError as error:
                log.warning("Job %s is shown as it was last seen. %s", job.name, error)

    def _open(self, on: str) -> Post:
        if (target := target_of(on)).kind == "slurm":
            from goalrun.placement.slurm import Slurm

            return Slurm(target)
        from goalrun.placement.ssh import SshHost
        from goalrun.placement.ssh_jobs import SshJobs

        return SshJobs(target, self.enter_context(contextlib.closing(SshHost(target))))
