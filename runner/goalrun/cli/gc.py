"""`goalrun gc`."""

import dataclasses
from argparse import Namespace

from goalrun.campaign import Campaign
from goalrun.cli.output import Result
from goalrun.errors import GoalrunError
from goalrun.reclaiming import reclaim
from goalrun.settings import Settings
from goalrun.storage.vault import Vault
from goalrun.text import show_size


def gc(arguments: Namespace) -> Result:
    root, campaign, notes = arguments.root.resolve(), None, []
    is_campaign = (root / "goal.md").is_file()
    vault = Vault(root if is_campaign else root / "campaign")  # a home folder holds the vault
    try:
        campaign = Campaign(root, settings=Settings(mlflow=False)) if is_campaign else None
    except GoalrunError as error:
        notes.append(f"This campaign's own folder and finished jobs were left alone. {error}")
    done = reclaim(vault, campaign)
    done.notes += notes
    total = sum(it.bytes for it in done.freed)
    lines = [f"{it.kind:11}{show_size(it.bytes):>10}  {it.name}" for it in done.freed]
    lines.append(f"Freed {show_size(total)}." if done.freed else "There was nothing to free.")
    return Result({"bytes": total, **dataclasses.asdict(done)}, "\n".join(lines + done.notes))
