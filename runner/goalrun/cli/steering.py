"""The commands for a person beside a run: `steer`, `logs` and `stop`."""

import codecs
import logging
import time
from argparse import Namespace
from pathlib import Path

from goalrun import directives
from goalrun.campaign import Campaign
from goalrun.cli.activity import ask_after_jobs
from goalrun.cli.output import Result
from goalrun.errors import EnvironmentFaultError, UsageError
from goalrun.jobs.folder import Ticket, as_log_lines, tail_of
from goalrun.jobs.posts import Posts
from goalrun.jobs.watching import job_data, job_in_words
from goalrun.locking import controller_mark, wait_for_lock
from goalrun.presence import is_present, terminate
from goalrun.records.events import Cancelled
from goalrun.settings import Settings

log = logging.getLogger(__name__)

_MAX_SHOWN = 2**20


def _open(arguments: Namespace) -> Campaign:
    """Without goalrun.yaml, so that a slip in that file cannot keep a job from being stopped."""
    return Campaign(arguments.root, settings=Settings(mlflow=False))


def steer(arguments: Namespace) -> Result:
    campaign = _open(arguments)
    directives.steer(campaign, arguments.text)
    return Result({"path": directives.NAME}, f"{directives.NAME} will lead the next cycle.")


def logs(arguments: Namespace) -> Result:
    campaign = _open(arguments)
    ask_after_jobs(campaign)
    latest = campaign.jobs.logs()[-1:]
    if not latest and not (arguments.follow and _is_busy(campaign)):
        raise UsageError("There is no log yet. Long jobs on dev, and agents, have one each.")
    if arguments.follow:
        with Posts() as posts:
            _follow(campaign, latest, posts, quiet="json" in arguments)
        latest = campaign.jobs.logs()[-1:]
    path, text = (str(latest[0]), tail_of(latest[0], _MAX_SHOWN)) if latest else (None, "")
    return Result({"path": path, "log": text}, "" if arguments.follow else text.rstrip())


def _is_busy(campaign: Campaign) -> bool:
    return is_present(controller_mark(campaign)) or bool(campaign.jobs.running())


def _follow(campaign: Campaign, latest: list[Path], posts: Posts, quiet: bool) -> None:
    """From log to log, until nothing is running."""
    offsets = {it: max(0, it.stat().st_size - _MAX_SHOWN) for it in latest}
    decoder, is_busy = codecs.getincrementaldecoder("utf-8")("replace"), True
    while is_busy:
        if not is_present(controller_mark(campaign)):
            for job in campaign.jobs.running():
                posts.refresh(job)
        is_busy = _is_busy(campaign)  # before reading, so that the last lines are not missed
        for path in (it for it in campaign.jobs.logs() if it >= min(latest, default=it)):
            if path not in offsets and not quiet:
                print(f"==== {path.stem.partition('-')[2].replace('-', ' ')}", flush=True)
            with path.open("rb") as file:
                file.seek(offsets.get(path, 0))
                text = decoder.decode(file.read())
                offsets[path] = file.tell()
            if not quiet:
                print(as_log_lines(text), end="", flush=True)
        time.sleep(0.2 * is_busy)


def stop(arguments: Namespace) -> Result:
    campaign = _open(arguments)
    lines = []
    if was_running := is_present(mark := controller_mark(campaign)):
        _end(mark, "The running command")
        wait_for_lock(campaign)
        lines.append("The running command has stopped. Run it again to resume.")
    ask_after_jobs(campaign)
    cancelled = _cancel(campaign) if arguments.cancel else []
    lines += [f"Cancelled job {it}." for it in cancelled]
    left = campaign.jobs.running()
    lines += [f"Still running: {job_in_words(it)}" for it in left]
    if left:
        lines.append("The same command collects a job, and `goalrun stop --cancel` ends it.")
    data = {
        "stopped_command": was_running,
        "cancelled": cancelled,
        "running": list(map(job_data, left)),
    }
    return Result(data, "\n".join(lines) or "Nothing is running.")


def _cancel(campaign: Campaign) -> list[str]:
    """A job that has finished is left for its command to collect."""
    from goalrun.controller import controlling

    if not (jobs := [it for it in campaign.jobs.all() if it.state != "finished"]):
        return []
    with controlling(campaign) as controller, Posts() as posts:
        titles = {progress.title.removesuffix(" again") for it in jobs if (progress := it.progress)}
        for job in jobs:
            if ticket := job.ticket:
                _recall(posts, ticket)
            else:
                _end(job.mark, f"Job {job.name}")
            job.remove()
        cycle = campaign.history.open_cycle
        if cycle and titles & {"the probe", *(f"trial {it.number}" for it in cycle.trials)}:
            controller.record(Cancelled())
            controller.commit()
    return [it.name for it in jobs]


def _recall(posts: Posts, ticket: Ticket) -> None:
    """A host that has gone for good must not hold the campaign for ever."""
    try:
        posts.of(ticket).cancel(ticket)
    except EnvironmentFaultError as error:
        log.warning(
            "%s If %s is still running there, its time limit will end it.", error, ticket.name
        )


def _end(mark: Path, name: str) -> None:
    if not terminate(mark):
        raise EnvironmentFaultError(
            f"{name} has not ended in a minute. It is process {mark.read_text()}."
        )
