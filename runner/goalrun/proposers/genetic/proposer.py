"""One new solution from a parent, by one edit or a few."""

import ast
from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from goalrun.gates.base import Candidate
from goalrun.gates.shape import structural_change
from goalrun.proposers.base import NoProposal, Plan, Proposal
from goalrun.proposers.genetic.operators import GRAFT, OPERATORS, POWERS, SIMPLIFY, TINY, Operator
from goalrun.proposers.genetic.parts import FEW_VARIABLES, Parts
from goalrun.proposers.genetic.sites import Site, sites_of
from goalrun.proposers.genetic.trees import names_in, replaced, size_of, text_of
from goalrun.records.history import Cycle, History
from goalrun.storage.snapshots import Snapshot
from goalrun.text import one_line

# Fitting each case's error costs more, so it pays to choose with more care.
USUAL_BATCH, FITTING_BATCH = 24, 48
_ATTEMPTS = 200
_LARGEST_GROWN = 110  # nodes; past this an expression may only shrink
_MOST_SAMPLED_EDITS = 4
_NEARBY_SITES = 16  # of the baseline, whose terms an edit may use
# The share of tiny edits. Only the cases' errors show which of them is worth tuning.
_TINY_AT_FIRST, _TINY_WITH_CASES, _TINY_WITHOUT = 0.3, 0.9, 0.1


@dataclass(frozen=True)
class GeneticProposer:
    history: History
    baseline: Snapshot
    fixed_batch: int | None = None
    tuning: bool = True  # without it, no trial changes constants alone

    name = "model-free mutation"
    sandboxed = searches = True
    at_once = 1

    @property
    def batch(self) -> int:
        fits_cases = self.history.is_known_smooth and self.history.incumbent.residuals
        return self.fixed_batch or (FITTING_BATCH if fits_cases else USUAL_BATCH)

    def propose(self, plan: Plan) -> Proposal | NoProposal:
        banned = set[str]()
        for attempt in range(_ATTEMPTS if sites_of(plan.parent) else 0):
            # A small expression soon runs out of ways to be simpler, or to differ from its mate.
            is_early = attempt < _ATTEMPTS // 8
            count = plan.random.randint(1, _MOST_SAMPLED_EDITS) if plan.pick.move == "sample" else 1
            chosen = [self._operator(plan, is_early) for _ in range(count)]
            solution, operators, changes = plan.parent, [], []
            for operator in chosen:
                if edit := _edited(solution, operator, plan, self.baseline):
                    solution, applied, change = edit
                    operators.append(applied)
                    changes.append(change)
            if changes and solution.hash not in banned and not self._is_banned(solution, plan):
                origin = plan.origin(
                    "sample" if plan.pick.move == "sample" else operators[0].edit.__name__
                )
                origin = replace(
                    origin,
                    fine=all(it.fine for it in operators),
                    mate=origin.mate if GRAFT in operators else None,
                )
                return Proposal(solution, "; ".join(changes), origin=origin)
            if changes:
                banned.add(solution.hash)
        return NoProposal("no untried mutation was found")

    def reflect(self, cycle: Cycle) -> None:
        return None

    def _operator(self, plan: Plan, is_early: bool) -> Operator:
        if is_early and (plan.orders.clean_up or plan.orders.simplify):
            return SIMPLIFY
        if is_early and plan.mate:
            return GRAFT
        # A tiny new part is of use only where the tuner can grow it.
        share = _TINY_AT_FIRST
        if self.history.is_known_smooth:
            share = _TINY_WITH_CASES if self.history.incumbent.residuals else _TINY_WITHOUT
        cycle = self.history.open_cycle
        is_smooth = (
            cycle
            and cycle.began.tuning
            and self.history.is_smooth()
            and plan.random.random() < share
        )
        weights = [it.smooth if is_smooth else it.rough for it in OPERATORS]
        return plan.random.choices(OPERATORS, weights)[0]

    def _is_banned(self, solution: Snapshot, plan: Plan) -> bool:
        must_be_structural = plan.orders.structural or not self.tuning
        is_constants = must_be_structural and structural_change(Candidate(solution, plan.parent))
        return bool(is_constants) or plan.was_tried(solution)


def _lacks_variables(site: Site, random: Random) -> bool:
    unused = set(site.variables) - names_in(site.expression)
    return (
        len(site.variables) <= FEW_VARIABLES
        and random.random() < (len(unused) / max(1, len(site.variables))) ** 0.5
    )


def _edited(
    solution: Snapshot, operator: Operator, plan: Plan, baseline: Snapshot
) -> tuple[Snapshot, Operator, str] | None:
    """The result, the operator that made it, and the change in words."""
    random, sites = plan.random, sites_of(solution)
    if not sites:
        return None
    place = random.randrange(len(sites))
    site, theirs = sites[place], sites_of(plan.mate) if plan.mate else []
    # The author's own terms stay at hand, even after a simpler tie has dropped them.
    nearby = sites_of(baseline)[: max(place + 1, _NEARBY_SITES)][-_NEARBY_SITES:]
    terms = [it for source in (*nearby, site) for it in source.terms_of(site.variables)]
    parts = Parts(site, terms, theirs[place % len(theirs)] if theirs else None, random)
    if operator.fine and _lacks_variables(site, random):
        operator = POWERS  # the plainest way for a variable to matter comes first
    points, size = site.points, size_of(site.expression)
    at_top = random.random() < operator.at_top
    for old in points[:1] if at_top else random.sample(points, len(points)):
        if new := operator.edit(old, parts):
            if size + size_of(new) - size_of(old) > max(_LARGEST_GROWN, size):
                return None
            whole = replaced(site.expression, old, new)
            before, after = text_of(old), ast.unparse(new)
            if before == after:
                return None
            added = after.removeprefix(before).strip() if after.startswith(f"{before} ") else None
            change = added or f"{one_line(before, 60)} → {one_line(after, 120)}"
            return (
                site.written(solution, whole),
                operator,
                f"{operator.name}: {change.replace(TINY, '?')}",
            )
    return None
