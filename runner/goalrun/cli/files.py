"""The commands that move files into and out of the vault."""

import logging
import time
from argparse import Namespace

import msgspec

from goalrun import shelf
from goalrun.cli.opening import open_campaign
from goalrun.cli.output import Result, table
from goalrun.errors import UsageError
from goalrun.locking import locked
from goalrun.storage import sealing

log = logging.getLogger(__name__)


def seal(arguments: Namespace) -> Result:
    campaign, split = open_campaign(arguments), arguments.split
    given = {
        part: arguments.root / it
        for part in ("inputs", "answers")
        if (it := getattr(arguments, part))
    }
    if not given:
        raise UsageError("Say what to seal: --inputs DIR, --answers DIR or both.")
    if split == "dev" and "inputs" in given:
        raise UsageError("Dev's inputs are eval/dev/ itself. Seal only its --answers.")
    root, goal = campaign.root, campaign.goal
    visible = [root / path for path in ("eval/dev", "harness", goal.solution)]
    hidden = [root / path for path in goal.scorer_only]
    counts = {part: len(sealing.check_source(it, visible, hidden)) for part, it in given.items()}
    if len(given) == 2 and given["answers"].resolve().is_relative_to(given["inputs"].resolve()):
        raise UsageError("The answers lie among the inputs, which solutions read. Move them out.")
    with locked(campaign):
        campaign.vault.claim()
        for part, source in given.items():
            sealing.seal_by_hand(campaign.vault, split, part, source)
    for warning in (it for source in given.values() for it in sealing.warnings_about(root, source)):
        log.warning("%s", warning)
    if campaign.freezer.current():
        log.warning(
            "The campaign is frozen: a changed split needs `goalrun epoch --reason TEXT`. "
            "To undo this, seal the old copy from %s.",
            campaign.vault.part / "replaced",
        )
    sealed = " and ".join(f"{count} files of {part}" for part, count in counts.items())
    return Result({"split": split, **counts}, f"Sealed {split}: {sealed}.")


def restore(arguments: Namespace) -> Result:
    campaign = open_campaign(arguments)
    if arguments.list:
        items = sorted(
            shelf.earlier_bests(campaign) + shelf.shelved(campaign), key=lambda it: it.time
        )
        rows: list[dict[str, object]] = [
            {"hash": it.solution[:12], "when": time.ctime(it.time), "note": it.note} for it in items
        ]
        return Result(msgspec.to_builtins(items), table(rows))
    with locked(campaign):
        restored = shelf.restore(campaign, arguments.name)
    text = f"{campaign.goal.solution} is now {restored.hash[:12]}."
    return Result({"solution_hash": restored.hash}, text)
