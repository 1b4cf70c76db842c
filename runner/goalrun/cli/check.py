"""`goalrun check`."""

import itertools
from argparse import Namespace
from collections.abc import Iterator

import msgspec

from goalrun.campaign import Campaign
from goalrun.cli.opening import open_campaign
from goalrun.cli.output import Result
from goalrun.errors import UsageError
from goalrun.goal.load import NEVER_MEETS, layout_problems, load_spec
from goalrun.goal.model import Goal
from goalrun.records.describe import NO_WALL
from goalrun.text import one_line


def check(arguments: Namespace) -> Result:
    campaign = open_campaign(arguments)
    if epoch := campaign.freezer.current():
        campaign.freezer.verify(epoch)
    goal = campaign.goal
    load_spec(campaign.root)
    if problems := layout_problems(campaign.root, goal):
        raise UsageError("\n".join(problems))
    notes = list(_notes(campaign))
    data = msgspec.to_builtins(goal) | {"notes": notes}
    del data["prose"]
    return Result(
        data, "\n".join([*_listing(goal), "", *(f"Note: {note}" for note in notes)]).strip()
    )


def _listing(goal: Goal) -> Iterator[str]:
    for section, clauses in itertools.groupby(goal.clauses, lambda clause: clause.section):
        yield f"\n{section.replace('_', ' ')}"
        for clause in clauses:
            standing = "enforced" if clause.enforced else "advisory"
            yield f"{clause.line:5}  {standing}  {one_line(clause.text, 110)}"
            if clause.how:
                yield f"{'':17}↳ {clause.how}"


def _notes(campaign: Campaign) -> Iterator[str]:
    """What a score from this campaign cannot show."""
    goal = campaign.goal
    sealed = {split for split in ("probe", "holdout") if (campaign.vault.splits / split).is_dir()}
    may_come = goal.generate and not campaign.freezer.current()
    if not goal.meets_solution:
        yield f"It cannot start yet. {NEVER_MEETS}"
    if not goal.wall:
        yield f"There is {NO_WALL}, so it could read the answers or patch the scorer."
    if "probe" not in sealed and not may_come:
        yield "With no probe, a score cannot show whether the solution has memorised dev."
    if "holdout" not in sealed and not may_come:
        yield "With no holdout, a score cannot show how the solution does on unseen cases."
    if not goal.bar.stated:
        yield "With no bar, no score can be called good enough."
    if not (campaign.root / "spec.md").is_file():
        yield "With no spec.md, nothing but the scorer says what a right answer is."
