"""Handing an edit to a run that is under way. The run takes it as its next cycle."""

import contextlib
import logging
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from goalrun.campaign import Campaign
from goalrun.locking import wait_for_lock
from goalrun.proposers.working_tree import Said
from goalrun.records.history import HANDED_IN, Cycle
from goalrun.storage import vault as vaults

log = logging.getLogger(__name__)


class Edit(msgspec.Struct):
    solution: str
    said: Said


def _path(campaign: Campaign) -> Path:
    return campaign.vault.checkout / "inbox.json"


@contextlib.contextmanager
def open_inbox(campaign: Campaign) -> Iterator[None]:
    """Held by a run. An edit that it never took is still in the working tree."""
    _path(campaign).unlink(missing_ok=True)
    with FileLock(_path(campaign).with_suffix(".lock")):
        yield


def take(campaign: Campaign) -> Edit | None:
    if edit := vaults.load(_path(campaign), Edit):
        _path(campaign).unlink(missing_ok=True)
    return edit


def has_edit(campaign: Campaign) -> bool:
    return _path(campaign).exists()


def _is_open(campaign: Campaign) -> bool:
    try:
        with FileLock(_path(campaign).with_suffix(".lock"), timeout=0.1):  # outlasts another look
            return False
    except Timeout:
        return True


def hand_in(campaign: Campaign, said: Said) -> Cycle | None:
    """The cycle that judged the working solution, or None if it is no edit or no run took it."""
    history = campaign.history
    if (
        not history.started
        or not _path(campaign).with_suffix(".lock").exists()
        or not _is_open(campaign)
    ):
        return None
    tree = campaign.tree.read()
    campaign.refresh()
    if (known := history.with_solution(tree.hash)) and known.status == "kept":
        return None
    seen = len(history.cycles)
    vaults.save(_path(campaign), Edit(campaign.store.put(tree), said))
    log.info("A run is under way. It will take this edit when its cycle ends.")
    while True:
        is_open = _is_open(campaign)
        campaign.refresh()
        for cycle in history.cycles[seen:]:
            is_settled = cycle is not history.cycles[-1] or not history.checkout_due or not is_open
            if cycle.began.strategy == HANDED_IN and cycle.began.tree == tree.hash and is_settled:
                return cycle
        if not is_open:
            wait_for_lock(campaign)
            return None
        time.sleep(0.1)
