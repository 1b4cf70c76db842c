"""`verify` on the campaign itself. It changes nothing."""

from collections.abc import Callable

from goalrun.campaign import Campaign
from goalrun.controller import open_lab
from goalrun.errors import UsageError, VoidError
from goalrun.reproducing.checks import Findings, check_snapshots, rescore, unbroken


def verify(open_campaign: Callable[[], Campaign], scoring: bool) -> Findings:
    found = Findings()
    try:
        campaign = open_campaign()  # which checks the links, the anchor and the last mac
        if not campaign.history.started:
            raise UsageError("There is nothing to verify yet. Run `goalrun cycle` first.")
        found.passed.append(unbroken(campaign.journal.anchor))
        check_snapshots(campaign.history, campaign.store.get, found)
        frozen = campaign.frozen_epoch()
        found.passed.append(f"The {len(frozen.files):,} frozen files are unchanged.")
        if scoring and not found.problems:
            with open_lab(campaign, frozen) as lab:
                rescore(campaign.history, campaign.goal, campaign.snapshot, lab.pool(frozen), found)
        else:
            found.skipped.append("Nothing was scored again.")
    except VoidError as error:
        found.problems.append(str(error))
    return found
