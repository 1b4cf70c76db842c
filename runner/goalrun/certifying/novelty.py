"""Whether the incumbent only restates a known method: in its text, its parts or its behaviour."""

import ast
import math
from collections.abc import Iterator, Sequence

from goalrun.campaign import Campaign
from goalrun.certifying.runs import Runs
from goalrun.controls import stand_in
from goalrun.genome import genome_of
from goalrun.proposers.genetic.sites import sites_of
from goalrun.proposers.genetic.trees import size_of
from goalrun.records.events import Finding
from goalrun.scoring.measurement import Failure
from goalrun.scoring.score_line import Score
from goalrun.storage.snapshots import Snapshot

_SMALLEST_PART = 3  # nodes


def novelty(campaign: Campaign, runs: Sequence[Runs]) -> Iterator[Finding]:
    best = campaign.history.incumbent
    for path in campaign.goal.certify.known_methods:
        method = stand_in(campaign, path)
        pairs = [pair for it in runs for pair in _paired(it.incumbent, it.known[path])]
        differing = sum(not math.isclose(*it, rel_tol=1e-9, abs_tol=1e-12) for it in pairs)
        if genome_of(method).form == best.form:
            yield Finding(
                "novelty",
                "certified",
                f"It is {path}, apart from comments, layout and local names.",
            )
        elif not pairs:
            yield Finding(
                "novelty", "conjectured", f"That it differs from {path}: the two never both scored."
            )
        elif not differing:
            yield Finding(
                "novelty",
                "supported",
                f"It restates {path}: all {len(pairs)} results are the same.",
            )
        else:
            built = " It has that method's expression as a part." * _contains(
                campaign.solution_of(best), method
            )
            yield Finding(
                "novelty",
                "supported",
                f"It differs from {path} in {differing} of {len(pairs)} results.{built}",
            )


def _paired(ours: Score | Failure, theirs: Score | Failure) -> list[tuple[float, float]]:
    if isinstance(ours, Failure) or isinstance(theirs, Failure):
        return []
    own, other = (it.cases or it.categories or {"": it.composite} for it in (ours, theirs))
    return [(value, other.get(name, math.inf)) for name, value in own.items()]


def _contains(solution: Snapshot, method: Snapshot) -> bool:
    parts = {ast.dump(point) for site in sites_of(solution) for point in site.points}
    wholes = [it.expression for it in sites_of(method) if size_of(it.expression) >= _SMALLEST_PART]
    return bool(wholes) and all(ast.dump(it) in parts for it in wholes)
