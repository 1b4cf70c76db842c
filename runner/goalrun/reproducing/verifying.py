"""`verify` on the campaign itself. It changes nothing."""

from collections.abc import Callable

from goalrun.campaign import Campaign
from goalrun.controller import open_lab
from goalrun.errors import UsageError, VoidError
from goalrun.reproducing.checks import Findings, check_snapshots, rescore, unbroken
from goalrun.storage.freeze import Epoch
from goalrun.storage.trees import digest_of


def verify(open_campaign: Callable[[], Campaign], scoring: bool) -> Findings:
    found = Findings()
    try:
        campaign = (
            open_campaign()
        )  # which checks each link, the vault's anchor, and what follows it
        if not campaign.history.started:
            raise UsageError("There is nothing to verify yet. Run `goalrun cycle` first.")
        found.passed.append(unbroken(campaign.journal.anchor))
        check_snapshots(campaign.history, campaign.store.get, found)
        frozen = frozen_epoch(campaign)
        found.passed.append(f"The {len(frozen.files):,} frozen files are unchanged.")
        if scoring and not found.problems:
            with open_lab(campaign, frozen) as lab:
                rescore(campaign.history, campaign.goal, campaign.snapshot, lab.pool(frozen), found)
        else:
            found.skipped.append("Nothing was scored again.")
    except VoidError as error:
        found.problems.append(str(error))
    return found


def frozen_epoch(campaign: Campaign) -> Epoch:
    """The one that this history was scored in."""
    frozen = campaign.freezer.current()
    if not frozen or digest_of(frozen.files) != campaign.history.epoch.frozen:
        raise VoidError(
            "The vault's frozen files are not the ones that this history was scored with. "
            "Run `goalrun start`."
        )
    campaign.freezer.verify(frozen)
    return frozen
