"""What is going on now, for `status`. It is checked against the real processes."""

from goalrun import directives
from goalrun.campaign import Campaign
from goalrun.errors import UsageError
from goalrun.jobs import checkpoints
from goalrun.jobs.watching import job_data, job_in_words
from goalrun.locking import controller_mark
from goalrun.presence import is_present
from goalrun.records.events import Declined
from goalrun.records.history import History
from goalrun.text import one_line

Rows = list[tuple[str, str]]


def activity(campaign: Campaign) -> tuple[dict[str, object], Rows]:
    history, rows = campaign.history, Rows()
    since = (history.cycles[-1].ended or 0) if history.started else 0
    ask_after_jobs(campaign)
    # One that ended before the last cycle did was left behind by its command.
    jobs = [(it, job_data(it)) for it in campaign.jobs.all()]
    jobs = [
        (job, data) for job, data in jobs if data["state"] == "running" or data["began"] > since
    ]
    phase = _phase(campaign, [data["phase"] for _, data in jobs if data["state"] == "running"])
    data: dict[str, object] = {"phase": phase, "jobs": [it for _, it in jobs], "awaiting": None}
    if phase != "idle":
        rows.append(("Phase", phase))
    if (cycle := history.open_cycle) and cycle.trials:
        rows.append(("Open", f"cycle {cycle.number}: {one_line(cycle.trials[0].hypothesis)}"))
    for job, found in jobs:
        rows += [("Job", job_in_words(job, found)), *(("GPU", it) for it in found["gpus"])]
        rows += [("", f"| {line}") for line in found["log_tail"]]
    if question := history.question:
        data["awaiting"] = question.described()
        rows.append(
            ("Asks", f"{one_line(question.text.splitlines()[0])} `goalrun approve` shows it.")
        )
    if declined := _standing_decline(history):
        data["declined"] = {"kind": declined.kind, "reason": declined.reason}
        rows.append((declined.kind.title(), one_line(declined.reason, 500)))
    is_leading = bool(cycle and is_present(controller_mark(campaign)))
    if _is_directed(campaign) or (directives.taken(campaign) and not is_leading):
        rows.append(("Steering", "A directive leads the next cycle. `goalrun brief` shows it."))
    if (own := checkpoints.of_incumbent(history)) and (path := checkpoints.retained(campaign, own)):
        data["checkpoint"] = str(path)
        rows.append(("Output", str(path.relative_to(campaign.root))))
    return data, rows


def ask_after_jobs(campaign: Campaign) -> None:
    """A running controller keeps their tickets up to date itself."""
    away = [it for it in campaign.jobs.running() if it.ticket]
    if away and not is_present(controller_mark(campaign)):
        from goalrun.jobs.posts import Posts

        with Posts() as posts:
            posts.refresh_all(away)


def _phase(campaign: Campaign, of_jobs: list[str]) -> str:
    history, is_controlled = campaign.history, is_present(controller_mark(campaign))
    cycle = history.open_cycle
    if of_jobs:
        return of_jobs[0]
    if history.question:
        return "awaiting approval"
    if (declined := _standing_decline(history)) and not (cycle and is_controlled):
        return "blocked" if declined.kind == "blocked" else "waiting"
    if not is_controlled:
        return "interrupted" if cycle and cycle.trials else "idle"
    if not cycle:
        return "working"
    if len(cycle.trials) < cycle.began.size:
        return "thinking"
    return "reflecting" if all(it.status for it in cycle.trials) else "scoring"


def _standing_decline(history: History) -> Declined | None:
    return None if history.open_cycle and history.open_cycle.trials else history.declined


def _is_directed(campaign: Campaign) -> bool:
    try:
        return directives.is_pending(campaign)
    except UsageError:  # the next cycle says what is wrong with it
        return True
