"""Edits that were taken out of the working tree, and how they come back.

The list is in the vault under the folder's path, so it outlives `git clean`.
"""

import logging
import re
import time
from pathlib import Path

import msgspec

from goalrun.campaign import Campaign
from goalrun.errors import UsageError
from goalrun.records.describe import number
from goalrun.records.elites import label_of
from goalrun.records.history import History, Trial
from goalrun.storage import vault as vaults
from goalrun.storage.snapshots import Snapshot
from goalrun.storage.trees import is_within

log = logging.getLogger(__name__)


class Shelved(msgspec.Struct):
    solution: str
    time: float
    note: str


def _path(campaign: Campaign) -> Path:
    return campaign.vault.checkout_of(campaign.home) / "shelf.json"


def shelved(campaign: Campaign) -> list[Shelved]:
    """Oldest first."""
    return vaults.load(_path(campaign), list[Shelved]) or []


def note_incumbent(campaign: Campaign) -> None:
    """So that it can still be found if .goalrun/ is deleted."""
    history = campaign.history
    assert history.opened
    note = f"the best of an earlier history, at {number(history.incumbent.line.composite)}"
    best = Shelved(str(history.incumbent.solution), time.time(), note)
    vaults.save(_path(campaign).with_name("bests") / history.opened.history, best)


def earlier_bests(campaign: Campaign) -> list[Shelved]:
    own = campaign.history.opened and campaign.history.opened.history
    paths = (it for it in _path(campaign).with_name("bests").glob("[!.]*") if it.name != own)
    return [it for path in paths if (it := vaults.load(path, Shelved))]


def swap(campaign: Campaign, present: Snapshot, wanted: Snapshot, note: str | None) -> bool:
    """Puts `wanted` in the working tree once `present` is safe. A note also lists it on the shelf."""
    put_aside(campaign, present, note)
    return campaign.tree.replace(present, wanted)


def put_aside(campaign: Campaign, edit: Snapshot, note: str | None) -> None:
    campaign.store.put(edit)
    campaign.store.sync()
    if note is not None:
        others = [item for item in shelved(campaign) if item.solution != edit.hash]
        vaults.save(_path(campaign), [*others, Shelved(edit.hash, time.time(), note)])


def restore(campaign: Campaign, name: str | None) -> Snapshot:
    """`name` is a trial, an elite's label or a hash. The default is the last edit put aside."""
    wanted, present = campaign.snapshot(_find(campaign, name)), campaign.tree.read()
    if not all(is_within(path, campaign.goal.solution) for path in wanted.files):
        raise UsageError(
            f"That solution lies outside {campaign.goal.solution}. Set `solution` back."
        )
    if present.hash != wanted.hash:
        is_incumbent = (
            campaign.history.started and campaign.history.incumbent.solution == present.hash
        )
        if not swap(campaign, present, wanted, None if is_incumbent else "replaced by a restore"):
            raise UsageError("The solution was being edited meanwhile. Run this again.")
        if not is_incumbent:
            log.info("What was there is stored: `goalrun restore %s`", present.hash[:12])
    return wanted


def find_trial(history: History, name: str) -> Trial | None:
    if not history.started:
        return None
    named = {"best": history.incumbent, "last": history.trials[-1], "baseline": history.baseline}
    named |= {label_of(it): it.after for it in map(history.cycles.__getitem__, history.kept_cycles)}
    if re.fullmatch("[0-9]{1,7}", name):
        return next(iter(history.trials[int(name) : int(name) + 1]), None)
    hashed = (
        it for it in history.trials if len(name) >= 8 and (it.solution or "").startswith(name)
    )
    return named.get(name) or next(hashed, None)


def _find(campaign: Campaign, name: str | None) -> str:
    if name is None:
        if items := shelved(campaign):
            return items[-1].solution
        raise UsageError("No edit has been put aside here. Name a trial: `goalrun restore 3`.")
    if re.fullmatch("[0-9a-f]{8,64}", name) and len(found := campaign.store.complete(name)) == 1:
        return found[0]
    if (trial := find_trial(campaign.history, name)) and trial.solution:
        return trial.solution
    raise UsageError(
        f"{name!r} is not a trial with a solution, an elite's label, nor 8 or more characters of a "
        "stored hash. `goalrun restore --list` shows the edits that were put aside."
    )
