"""Hidden splits from the vault's secret seed, by the campaign's generator or probe operators."""

import logging
from pathlib import Path

from goalrun.campaign import Campaign
from goalrun.errors import UsageError
from goalrun.probe.restating import restate
from goalrun.scoring.lab import Lab
from goalrun.scoring.measurement import how_it_ended, readable
from goalrun.storage import sealing
from goalrun.storage import vault as vaults
from goalrun.storage.freeze import Epoch

log = logging.getLogger(__name__)


def run_generator(campaign: Campaign, lab: Lab, epoch: Epoch, seed: int) -> Path:
    """Returns its out/."""
    command, dev = str(campaign.goal.generate), lab.views(epoch, "dev")
    mounts = {"harness": dev.harness, "eval/dev": dev.inputs, "answers": dev.answers}
    outcome, out = lab.run_once(command, mounts, {"GOALRUN_SEED": str(seed)})
    if not outcome.ok:
        ended = how_it_ended(outcome, campaign.goal.limits)
        raise UsageError(f"`generate` {ended}. Mend it:\n{readable(outcome.stderr)}")
    return out


def generate_splits(campaign: Campaign, lab: Lab, draft: Epoch) -> None:
    """The same seed at every epoch, so an unchanged generator gives unchanged splits."""
    made: dict[tuple[str, str], Path] = {}
    if campaign.goal.generate:
        log.info("Generating the hidden splits")
        out = run_generator(campaign, lab, draft, campaign.vault.secret("generate"))
        made = {it: out.joinpath(*it) for it in sealing.PARTS if out.joinpath(*it).is_dir()}
        expected = {*made.values(), *(folder.parent for folder in made.values())}
        if not made or {*out.glob("*"), *out.glob("*/*")} - expected:
            folders = ", ".join(f"out/{split}/{part}/" for split, part in sealing.PARTS)
            raise UsageError(f"`generate` must write into some of these, and no other: {folders}.")
    renamed: dict[str, str] = {}
    if operators := campaign.goal.probe:
        if any(split == "probe" for split, _ in made):
            raise UsageError("Both `probe` and `generate` make a probe. Keep one of them.")
        dev, out = lab.views(draft, "dev"), lab.stage.folder()
        parts = {"inputs": dev.inputs, "answers": made.get(("dev", "answers"), dev.answers)}
        renamed = restate(operators, parts, out, campaign.vault.secret("probe"))
        made |= {("probe", part): out / part for part in parts if (out / part).is_dir()}
    vaults.save(campaign.vault.part / sealing.RENAMED, renamed)
    sealing.seal_generated(campaign.vault, made)
