"""The jobs of one campaign's folder, as any process finds them."""

import contextlib
import logging
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from goalrun.errors import EnvironmentFaultError
from goalrun.jobs.curves import curves_in
from goalrun.presence import is_present
from goalrun.records.events import Curves
from goalrun.storage import vault as vaults
from goalrun.text import printable

log = logging.getLogger(__name__)

BASELINE, HOLDOUT, FRESH = "the baseline", "the holdout", "fresh data"  # titles
_MOST_LOGS = 100

# The phases in which the solution is not running.
QUEUED, STARTING, KEEPING = "queued", "starting", "keeping"
WAITING_FOR_GPU = "waiting for a free GPU"

State = Literal["running", "finished", "lost"]


class Progress(msgspec.Struct, frozen=True):
    title: str
    began: float
    phase: str = STARTING
    log: str | None = None  # a path; a hidden split's job has none
    run_at: int | None = None  # where in the log the real run begins
    gpus: tuple[str, ...] = ()


class Ticket(msgspec.Struct, frozen=True):
    """For a job that has been sent elsewhere: how to find it, and what was last heard of it."""

    on: str
    name: str
    state: State = "running"
    note: str = ""
    node: str = ""
    is_retried: bool = False  # it was lost by no one's wish
    blames_node: bool = False


@dataclass(frozen=True)
class JobFolder:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def mark(self) -> Path:
        return self.path / "keeper"

    @property
    def order(self) -> Path:
        return self.path / "order"

    @property
    def result(self) -> Path:
        return self.path / "result"

    @property
    def out(self) -> Path:
        return self.path / "out"

    @property
    def state(self) -> State:
        """From the real process. For one that is elsewhere, `Posts.refresh` asks."""
        if ticket := self.ticket:
            return ticket.state
        if is_present(self.mark):
            return "running"
        # With no mark, a result is the last word of a job that was cancelled.
        return "finished" if self.result.exists() and self.mark.exists() else "lost"

    @property
    def was_launched(self) -> bool:
        """Not if its command was killed just before: its keeper would have signed, or complained."""
        traces = (self.mark, self.path / "errors")
        return self.state != "lost" or bool(self.ticket or any(tail_of(it, 1) for it in traces))

    @property
    def progress(self) -> Progress | None:
        with contextlib.suppress(FileNotFoundError):
            return vaults.load(self.path / "progress.json", Progress)
        return None

    @property
    def ticket(self) -> Ticket | None:
        with contextlib.suppress(FileNotFoundError):
            return vaults.load(self.path / "ticket.json", Ticket)
        return None

    def file(self, ticket: Ticket) -> None:
        vaults.save(self.path / "ticket.json", ticket)

    def report(self, progress: Progress) -> None:
        vaults.save(self.path / "progress.json", progress)

    def curves(self, last_bytes: int = 32 * 2**20) -> Curves:
        if not (progress := self.progress) or not progress.log or progress.run_at is None:
            return {}
        return curves_in(tail_of(Path(progress.log), last_bytes, progress.run_at))

    def remove(self) -> None:
        # Out of sight at once, so that a kill halfway leaves nothing that looks like a lost job.
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self.path.rename(self.path.with_name(f".{self.name}{time.time_ns()}")))


def as_log_lines(printed: str) -> str:
    """A progress bar redraws its line with a carriage return."""
    return printable(printed.replace("\r\n", "\n").replace("\r", "\n"))


def tail_of(path: Path, most: int, start: int = 0) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(start, file.seek(0, 2) - most))
            return as_log_lines(file.read().decode(errors="replace"))
    except FileNotFoundError:
        return ""


class Jobs:
    def __init__(self, checkout: Path) -> None:
        self.path = checkout / "jobs"
        self._logs = checkout / "logs"
        self._collected: list[JobFolder] = []

    def named(self, name: str) -> JobFolder:
        return JobFolder(self.path / name)

    def all(self) -> list[JobFolder]:
        return [JobFolder(it.parent) for it in sorted(self.path.glob("[!.]*/keeper"))]

    def running(self) -> list[JobFolder]:
        return [it for it in self.all() if it.state == "running"]

    def new_log(self, title: str) -> Path:
        self._logs.mkdir(parents=True, exist_ok=True)
        for old in self.logs()[:-_MOST_LOGS]:
            old.unlink(missing_ok=True)
        path = self._logs / f"{time.time_ns()}-{'-'.join(title.split())}.log"
        path.touch()
        return path

    def logs(self) -> list[Path]:
        """Of dev's jobs and of agents, the oldest first."""
        return sorted(self._logs.glob("*.log"))

    def note_collected(self, job: JobFolder) -> None:
        self._collected.append(job)

    def retire(self) -> None:
        """Once what was collected is in the journal, or is of no more use."""
        while self._collected:
            self._collected.pop().remove()

    def retire_all(self, title: str) -> None:
        for job in self.all():
            if (progress := job.progress) and progress.title == title and job.state == "finished":
                job.remove()

    def sweep(self, before: float) -> None:
        """Those that no command came back for. A holdout call's is paid for, so it stays."""
        for job in self.all():
            progress = job.progress
            is_old = progress and progress.began < before and progress.title not in (HOLDOUT, FRESH)
            if is_old and job.state != "running":
                job.remove()

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        """A command that can be resumed leaves its jobs' results for the next one."""
        is_resumable = False
        try:
            yield
        except (KeyboardInterrupt, EnvironmentFaultError, OSError):
            is_resumable = True
            raise
        finally:
            if not is_resumable:
                self.retire()
            for job in self.running():
                if progress := job.progress:
                    log.warning(
                        "The job for %s is still running. The same command collects it, and "
                        "`goalrun stop --cancel` ends it.",
                        progress.title,
                    )
