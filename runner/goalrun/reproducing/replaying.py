"""Running the latest epoch's cycles again, with the journal's replies and edits in place of their authors.

Searching, mutating, applying replies, gating, scoring, tuning, deciding and probing are all done afresh.
"""

import contextlib
import logging
from dataclasses import dataclass

from msgspec.structs import replace

from goalrun.campaign import Campaign
from goalrun.controller import Controller
from goalrun.errors import BudgetSpentError, RefusedError, UsageError
from goalrun.loop import Loop
from goalrun.proposers.base import NoProposal, Plan, Proposal
from goalrun.proposers.edits import apply_reply
from goalrun.proposers.genetic.proposer import GeneticProposer
from goalrun.proposers.replies import UnusableReplyError, without_thinking
from goalrun.proposers.veil import Veil
from goalrun.records import events
from goalrun.records.applying import apply
from goalrun.records.describe import bare_outcome
from goalrun.records.history import A_PERSON, Cycle, Trial
from goalrun.records.journal import Journal
from goalrun.storage.holding import scratch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replayed:
    cycles: int
    trials: int
    difference: str | None


class _Rehearsal(Controller):
    """It has the real history's name, and so its seeds. It must therefore never move its anchor."""

    def commit(self) -> None:
        pass

    def book_relayed_calls(self) -> None:
        pass


@dataclass
class _RecordedProposer:
    campaign: Campaign
    original: Cycle
    replies: dict[str, events.ModelReplied]

    name, sandboxed, searches, batch, at_once = "the record", True, False, 1, 1

    def propose(self, plan: Plan) -> Proposal | NoProposal:
        campaign, began = self.campaign, self.original.began
        if (slot := int(plan.name.rpartition(".")[2])) >= len(self.original.trials):
            raise BudgetSpentError("the cycle ended here", is_goals=False)
        trial = self.original.trials[slot]
        baseline = campaign.solution_of(campaign.history.baseline)
        if began.proposer == GeneticProposer.name:
            tuning = began.tuning or campaign.goal.is_costly
            return GeneticProposer(campaign.history, baseline, None, tuning).propose(plan)
        if not trial.solution:
            return NoProposal(trial.hypothesis, trial.origin)
        if not (reply := self.replies.get(trial.origin.request or "")):
            return Proposal(campaign.solution_of(trial), trial.hypothesis, origin=trial.origin)
        veil = Veil(baseline if began.black_box else None)
        shown = veil.over(plan.parent)
        try:
            text = without_thinking(reply.text, "".join(shown.texts.values()))
            solution = veil.lifted(apply_reply(shown, text, reply.cut_off), plan.parent)
        except UnusableReplyError as error:
            return NoProposal(str(error), trial.origin)
        return Proposal(solution, trial.hypothesis, origin=trial.origin)

    def reflect(self, cycle: Cycle) -> events.Reflected | None:
        return self.original.reflection


def replay(main: Controller) -> Replayed:
    if main.campaign.goal.model.roles:
        raise UsageError(
            "Scoring here calls a model, and those replies are not stored, so a replay would not be "
            "free. `goalrun verify --no-scoring` checks the record."
        )
    if main.campaign.goal.is_long and (cycle := main.history.open_cycle) and cycle.trials:
        raise RefusedError(  # ending a cycle sweeps away the jobs that nobody has collected
            f"Cycle {cycle.number} is unfinished, and a replay would discard its job. Finish it with "
            "`goalrun cycle` first."
        )
    main.campaign.frozen_epoch()
    with (
        scratch(main.campaign.state) as folder,
        contextlib.ExitStack() as held,
    ):
        campaign = Campaign(main.campaign.root, aside=folder, settings=main.campaign.settings)
        campaign.freezer, campaign.store = main.campaign.freezer, main.campaign.store
        held.callback(campaign.journal.close)
        rehearsal = _Rehearsal(campaign, main.derived, held)
        rehearsal.lab = main.lab
        return _go_through(main, rehearsal)


def _uncapped(began: events.CycleBegan) -> events.CycleBegan:
    """A resume may have lowered its cap."""
    return replace(began, most_trials=None)


def _go_through(main: Controller, rehearsal: Controller) -> Replayed:
    original, history, cycles, trials = main.history, rehearsal.history, 0, 0
    due = {(it.time, _uncapped(it.began)): it for it in original.epoch_cycles[1:]}
    turned_down = {it.number for it in original.trials if it.rule == A_PERSON}
    loop = Loop(rehearsal, lambda it: _may_keep(rehearsal, it, turned_down))
    entries = iter(Journal(main.campaign.journal.path).read_new())
    for entry in entries:
        event = entry.event
        cycle = (
            due.get((entry.time, _uncapped(event)))
            if isinstance(event, events.CycleBegan)
            else None
        )
        apply(history, rehearsal.campaign.journal.append(cycle.began if cycle else event))
        if not cycle:
            continue  # an earlier epoch, a verdict, or a cycle that counted for nothing
        log.debug("Replaying cycle %d of %d", cycle.number, len(original.cycles) - 1)
        calls = original.calls_in(cycle.number)[0]
        replies = {it.request: main.campaign.reply_to(it) for it in calls}
        again = loop.finish(_RecordedProposer(rehearsal.campaign, cycle, replies))
        if difference := _difference(cycle, again):
            return Replayed(cycles, trials, difference)
        cycles, trials = cycles + 1, trials + len(cycle.trials)
        for inner in (it.event for it in entries):
            if isinstance(inner, events.CycleEnded):
                break
            if isinstance(inner, events.ModelReplied):
                rehearsal.record(inner)
    return Replayed(cycles, trials, None)


def _may_keep(rehearsal: Controller, trial: Trial, turned_down: set[int]) -> bool:
    if trial.number in turned_down:
        rehearsal.record(events.Rejected(trial.number, A_PERSON, ""))
    return trial.number not in turned_down


def _difference(was: Cycle, now: Cycle) -> str | None:
    for first, second in zip(was.trials, now.trials, strict=False):
        if (first.solution, first.parent) != (second.solution, second.parent):
            return f"Trial {first.number} is another solution this time."
        if _result(first) != _result(second):
            then, again = bare_outcome(first), bare_outcome(second)
            again += ", with other digits, categories or counts" * (then == again)
            return f"Trial {first.number} was {then}, and this time {again}."
    if len(was.trials) != len(now.trials):
        return f"Cycle {was.number} had {len(was.trials)} trials, and this time {len(now.trials)}."
    return (
        None
        if was.after.probe == now.after.probe
        else f"Cycle {was.number} has another result on the probe."
    )


def _result(trial: Trial) -> tuple[object, ...]:
    return trial.status, trial.score and trial.score.aggregate()
