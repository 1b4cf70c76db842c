"""The gates that a campaign's goal asks for, cheapest first."""

from functools import partial
from pathlib import Path

from goalrun.campaign import Campaign
from goalrun.gates import growth, identifiers, snooping, structure, tables
from goalrun.gates.base import Gate
from goalrun.gates.shape import structural_change
from goalrun.goal.load import load_spec
from goalrun.goal.model import Goal
from goalrun.records.events import Orders
from goalrun.scoring.score_line import Score
from goalrun.storage import vault as vaults
from goalrun.storage.freeze import Epoch
from goalrun.storage.trees import Manifest, digest_of, subtree


def gates_for(
    campaign: Campaign, epoch: Epoch, baseline: Score | None, on_record: bool = True
) -> list[tuple[str, Gate]]:
    """Off the record, holdout names are left out: a free check would be a way to search for them."""
    goal, forbidden = campaign.goal, campaign.goal.anti_goals
    gates = list(structure.ALWAYS)
    if not (goal.image or goal.dockerfile):  # another image may have a later Python
        gates.append(("parse", structure.parses))
    if forbidden.complexity:
        gates.append(("complexity", partial(structure.complexity_cap, forbidden.complexity)))
    if forbidden.new_files:
        gates.append(("new_files", growth.new_files))
    if forbidden.growth:
        gates.append(("growth", partial(growth.size_cap, forbidden.growth)))
    if forbidden.data_file:
        gates.append(("data_file", partial(tables.data_files, forbidden.data_file)))
    if forbidden.literals:
        gates.append(("literals", partial(tables.literal_tables, forbidden.literals)))
    if forbidden.scorer_probing:
        gates.append(("scorer_probing", snooping.scorer_probing))
    if forbidden.identifiers:
        names = _names(campaign, campaign.root / "eval/dev", subtree(epoch.files, "eval/dev"))
        if on_record:
            hidden = campaign.vault.splits / "holdout/inputs"
            names |= _names(campaign, hidden, epoch.files_of_split("holdout/inputs"))
        if baseline:
            names = (names | set(baseline.cases or ())) - baseline.categories.keys()
        names -= set(map(str, range(len(names) + 1)))  # row numbers and positions in a list
        public = f"{goal.prose}\n{load_spec(campaign.root)}"
        gates.append(("identifiers", identifiers.IdentifierGate(names, public)))
    return gates


def gates_ordered(goal: Goal, orders: Orders, sandboxed: bool) -> list[tuple[str, Gate]]:
    """Those that hold for one cycle only."""
    gates: list[tuple[str, Gate]] = [("stall", structural_change)] if orders.structural else []
    if sandboxed:
        gates.append(("ignore_rules", structure.ignore_rules))
    if goal.rewrite_after and not orders.rewrite and not orders.clean_up:
        gates.append(("rewrite", growth.rewrite))
    return gates


def _names(campaign: Campaign, folder: Path, files: Manifest) -> set[str]:
    """Remembered by the folder's content, since reading a large eval takes seconds."""
    cache = campaign.vault.path / "identifiers" / f"{digest_of(files)}.json"
    if (names := vaults.load(cache, set[str])) is None:
        names = identifiers.harvest(folder)
        if campaign.freezer.holds(folder, files):
            campaign.vault.prepare()
            vaults.save(cache, names)
    return names
