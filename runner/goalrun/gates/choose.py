"""The gates that a campaign's goal asks for, cheapest first."""

from functools import partial

from goalrun.campaign import Campaign
from goalrun.gates import identifiers, snooping, structure, tables
from goalrun.gates.base import Gate
from goalrun.goal.load import load_spec
from goalrun.scoring.score_line import Score


def gates_for(
    campaign: Campaign, baseline: Score | None, on_record: bool = True
) -> list[tuple[str, Gate]]:
    """Off the record, holdout names are left out: a free check would be a way to search for them."""
    forbidden = campaign.goal.anti_goals
    gates = list(structure.ALWAYS)
    if forbidden.data_file:
        gates.append(("data_file", partial(tables.data_files, forbidden.data_file)))
    if forbidden.literals:
        gates.append(("literals", partial(tables.literal_tables, forbidden.literals)))
    if forbidden.scorer_probing:
        gates.append(("scorer_probing", snooping.scorer_probing))
    if forbidden.identifiers:
        hidden = [campaign.vault.splits / "holdout/inputs"] if on_record else []
        names = identifiers.harvest([campaign.root / "eval/dev", *hidden])
        if baseline:
            names = (names | set(baseline.cases or ())) - baseline.categories.keys()
        names -= set(map(str, range(len(names) + 1)))  # row numbers and positions in a list
        public = f"{campaign.goal.prose}\n{load_spec(campaign.root)}"
        gates.append(("identifiers", identifiers.IdentifierGate(names, public)))
    return gates
