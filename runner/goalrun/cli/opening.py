"""From parsed arguments to a campaign."""

import contextlib
import io
import logging
import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from goalrun.campaign import Campaign
from goalrun.errors import UsageError
from goalrun.settings import Settings, load_settings

log = logging.getLogger(__name__)


def flags_of(arguments: Namespace) -> dict[str, object]:
    flags = {name: getattr(arguments, name, None) for name in Settings.__struct_fields__}
    return flags | {"unattended": arguments.command in ("run", "compare")}


def open_campaign(arguments: Namespace, with_history: bool = True) -> Campaign:
    """Bad settings are refused here, before anything is done."""
    settings = load_settings(arguments.root, flags_of(arguments))
    return Campaign(arguments.root, settings=settings, with_history=with_history)


def open_started(arguments: Namespace) -> Campaign:
    if not (campaign := open_campaign(arguments)).history.started:
        raise UsageError("The campaign has no history yet. Run `goalrun cycle` first.")
    return campaign


@contextlib.contextmanager
def new_file(path: Path, or_one_with: bytes | None = None) -> Iterator[Path]:
    """A draft that becomes `path`. Only a file of goalrun's own, known by its opening, is replaced."""
    if not path.parent.is_dir():
        raise UsageError(f"{path.parent} does not exist. Name a new file in a folder that exists.")
    if os.path.lexists(path):
        with path.open("rb") if path.is_file() else io.BytesIO() as file:
            if not or_one_with or or_one_with not in file.read(1000):
                raise UsageError(f"{path} exists. Name a new file with --out.")
    draft = path.with_name(f".{os.getpid()}{path.name}~")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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
