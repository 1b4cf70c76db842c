"""`verify` on the campaign itself. It changes nothing."""

from collections.abc import Callable
from itertools import islice

from goalrun.campaign import Campaign
from goalrun.controller import open_lab
from goalrun.errors import UsageError, VoidError
from goalrun.locking import controller_mark
from goalrun.presence import is_present
from goalrun.records import events
from goalrun.records.journal import Anchor, Journal
from goalrun.reproducing.checks import Findings, check_snapshots, rescore, unbroken
from goalrun.storage import vault as vaults
from goalrun.storage.freeze import Epoch
from goalrun.storage.trees import digest_of

_RESULTS = (events.Baselined, events.CycleEnded, events.Judged, events.Certified, events.Stopped)


def verify(open_campaign: Callable[[], Campaign], scoring: bool) -> Findings:
    found = Findings()
    try:
        campaign = open_campaign()  # which checks each link, and the vault's anchor
        if not campaign.history.started:
            raise UsageError("There is nothing to verify yet. Run `goalrun cycle` first.")
        found.passed.append(unbroken(campaign.journal.anchor))
        _check_the_tail(campaign, found)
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


def _check_the_tail(campaign: Campaign, found: Findings) -> None:
    """Anyone can add lines to a chain. goalrun's own results are anchored as soon as it writes them."""
    is_running = is_present(controller_mark(campaign))
    anchor = vaults.load(campaign.anchor_path, Anchor)
    assert anchor
    read = islice(Journal(campaign.journal.path).read_new(), campaign.journal.anchor.lines)
    tail = enumerate(islice(read, anchor.lines, None), anchor.lines + 1)
    if not (line := next((at for at, it in tail if isinstance(it.event, _RESULTS)), None)):
        found.passed.append("The vault knows every cycle and verdict in it.")
    elif is_running:
        found.skipped.append(f"From line {line:,} it is still being written.")
    else:
        found.problems.append(
            f"Line {line:,} of the journal is a result that the vault does not know. If a command "
            "was killed as it wrote it, run that again. If not, it was added by hand: delete the lines "
            "from there on."
        )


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
