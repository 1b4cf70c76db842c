"""`goalrun check`."""

import itertools
from argparse import Namespace
from collections.abc import Iterator

import msgspec

from goalrun.campaign import Campaign
from goalrun.cli.opening import open_campaign
from goalrun.cli.output import Result
from goalrun.errors import UsageError, VoidError
from goalrun.goal.load import MAX_TOLD, layout_problems, load_spec, unmet_needs
from goalrun.goal.model import Clause, HoldoutBudget
from goalrun.holdout.ledger import USUAL_BUDGET
from goalrun.records.describe import NO_WALL
from goalrun.storage import datasets
from goalrun.text import one_line


def check(arguments: Namespace) -> Result:
    campaign = open_campaign(arguments, with_history=False)
    goal = campaign.goal
    spec = load_spec(campaign.root)
    if problems := layout_problems(campaign.root, goal):
        raise UsageError("\n".join(problems))
    datasets.check(campaign.root, goal.datasets, goal.solution, campaign.vault.path)
    missing = _missing_splits(campaign)
    clauses = [_as_it_stands(clause, missing) for clause in goal.clauses]
    notes = list(_notes(campaign, spec, missing))
    data = msgspec.to_builtins(msgspec.structs.replace(goal, clauses=clauses)) | {"notes": notes}
    del data["prose"]
    lines = [*_listing(clauses), "", *(f"Note: {note}" for note in notes)]
    return Result(data, "\n".join(lines).strip())


def _missing_splits(campaign: Campaign) -> set[str]:
    goal = campaign.goal
    if goal.generate and not campaign.freezer.current():
        return set()  # which it makes is not known until it runs
    promised = {"probe"} if goal.probe else set()
    return {
        it for it in ("probe", "holdout") if not (campaign.vault.splits / it).is_dir()
    } - promised


def _as_it_stands(clause: Clause, missing: set[str]) -> Clause:
    if lacking := sorted(missing.intersection(clause.needs)):
        how = f"not until there is a {' and a '.join(lacking)}"
        return msgspec.structs.replace(clause, enforced=False, how=how)
    return clause


def _listing(clauses: list[Clause]) -> Iterator[str]:
    for section, group in itertools.groupby(clauses, lambda clause: clause.section):
        yield f"\n{section.replace('_', ' ')}"
        for clause in group:
            standing = "enforced" if clause.enforced else "advisory"
            yield f"{clause.line:5}  {standing}  {one_line(clause.text, 110)}"
            if clause.how:
                yield f"{'':17}↳ {clause.how}"


def _notes(campaign: Campaign, spec: str, missing: set[str]) -> Iterator[str]:
    """What a score from this campaign cannot show, and what it will cost."""
    goal = campaign.goal
    if epoch := campaign.freezer.current():
        try:
            campaign.freezer.verify(epoch)
        except VoidError as error:  # still listed, so that a revision can be read before its epoch
            yield str(error)
    yield from (f"It cannot start yet. {it}" for it in unmet_needs(goal))
    if not goal.wall:
        yield f"There is {NO_WALL}, so it could read the answers or patch the scorer."
    if "probe" in missing:
        yield "With no probe, a score cannot show whether the solution has memorised dev."
    if "holdout" in missing:
        yield "With no holdout, a score cannot show how the solution does on unseen cases."
    elif goal.holdout == HoldoutBudget():
        yield f"The unstated holdout budget is {USUAL_BUDGET.calls} calls in {USUAL_BUDGET.hours} hours."
    if not goal.bar.stated:
        yield "With no bar, no score can be called good enough."
    if not (campaign.root / "spec.md").is_file():
        yield "With no spec.md, nothing but the scorer says what a right answer is."
    for name, text in (("goal.md", goal.prose), ("spec.md", spec)):
        if len(text) > MAX_TOLD:
            yield f"A brief has {MAX_TOLD:,} characters of {name} at most, and leaves out its middle."
    if goal.pairwise:
        yield "Scores are pairwise: they order this campaign's solutions, and mean nothing outside it."
    elif not goal.pairs:
        yield "This job is long: a gain is run once more, which cannot rule out noise. `repeats` can."
