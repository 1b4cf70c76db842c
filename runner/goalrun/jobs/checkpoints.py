"""A long job's out/, kept on disk and named in the journal. Only some are retained."""

import shutil
from pathlib import Path

from goalrun.campaign import Campaign
from goalrun.records.events import JobEnded
from goalrun.records.history import History
from goalrun.storage.trees import link_or_copy
from goalrun.storage.vault import drafting


def path_of(campaign: Campaign, ended: JobEnded) -> Path:
    return campaign.state / "checkpoints" / f"trial-{ended.trial}-{ended.ran.job}"


def retained(campaign: Campaign, ended: JobEnded) -> Path | None:
    return path if (path := path_of(campaign, ended)).is_dir() else None


def take_in(campaign: Campaign, ended: JobEnded) -> None:
    out = campaign.jobs.named(ended.ran.job).out
    if out.is_dir() and not retained(campaign, ended):
        with drafting(path_of(campaign, ended)) as draft:
            shutil.copytree(out, draft, copy_function=link_or_copy, dirs_exist_ok=True)


def of_incumbent(history: History) -> JobEnded | None:
    """Its last run, which gave the score on record."""
    best = history.started and history.incumbent.number
    return next((it for it in reversed(history.jobs.values()) if it.trial == best), None)


def prune(campaign: Campaign) -> None:
    """The incumbent's stays, and so do the latest few of the others."""
    kept = of_incumbent(campaign.history)
    others = [it for it in campaign.history.jobs.values() if it.ran.checkpoint and it is not kept]
    for ended in others[: max(0, len(others) - campaign.settings.keep_checkpoints)]:
        shutil.rmtree(path_of(campaign, ended), ignore_errors=True)
