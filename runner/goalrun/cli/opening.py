"""From parsed arguments to a campaign."""

from argparse import Namespace
from pathlib import Path

from goalrun.campaign import Campaign
from goalrun.settings import Settings


def open_campaign(arguments: Namespace) -> Campaign:
    flags = {name: getattr(arguments, name, None) for name in Settings.__struct_fields__}
    return Campaign(Path.cwd(), flags)
