"""From parsed arguments to a campaign."""

import logging
from argparse import Namespace

from goalrun.campaign import Campaign
from goalrun.settings import Settings

log = logging.getLogger(__name__)


def flags_of(arguments: Namespace) -> dict[str, object]:
    flags = {name: getattr(arguments, name, None) for name in Settings.__struct_fields__}
    return flags | {"unattended": arguments.command in ("run", "compare")}


def open_campaign(arguments: Namespace) -> Campaign:
    return Campaign(arguments.root, flags_of(arguments))


def open_to_start(arguments: Namespace) -> Campaign:
    """A campaign that cannot start is refused before anything is created for it."""
    from goalrun.starting import check_layout

    campaign = open_campaign(arguments)
    if not campaign.freezer.current():
        check_layout(campaign)
    return campaign


def warn_of_an_edit(campaign: Campaign) -> None:
    if campaign.tree.read().hash != campaign.history.incumbent.solution:
        log.warning("The working solution has an edit that no cycle has kept. It is not judged.")
