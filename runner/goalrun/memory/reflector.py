"""A model call of its own that says why a cycle's trials scored as they did. It sees dev alone."""

import re
from dataclasses import dataclass
from random import Random

from goalrun.brief import goal_section
from goalrun.campaign import Campaign
from goalrun.errors import BudgetSpentError
from goalrun.memory.concepts import add_concept, some_concepts
from goalrun.proposers.account import Account
from goalrun.proposers.replies import UnusableReplyError, labelled, without_thinking
from goalrun.proposers.veil import Veil
from goalrun.records.describe import bare_outcome, number, outcome_in_words
from goalrun.records.events import Reflected
from goalrun.records.history import Cycle, Trial
from goalrun.text import clip, fenced, one_line, printable

MAX_NOTES = 1500
_MAX_DIFF = 4000

_OPENING = "You are the reflector of a search. You write no code: you say why its trials scored as they did."
_FOR_NOTES = """\
Reply in two parts:

Lesson: one sentence on what these trials show
Notes: everything worth remembering so far, old and new together, in under 200 words"""
_FOR_CONCEPT = """\
Name the general principle behind the first trial, in one line:

Concept: a short name: one sentence that would help with other solutions"""


@dataclass(frozen=True)
class Reflector:
    campaign: Campaign
    account: Account
    veil: Veil

    def reflect(self, cycle: Cycle) -> Reflected | None:
        campaign, history = self.campaign, self.campaign.history
        kept = next((it for it in cycle.trials if it.holds), None)
        if cycle.began.strategy == "sampling" or not (trials := self._telling(cycle, kept)):
            return None
        if campaign.settings.memory_kind == "reflections":
            text = self._ask(cycle, trials, history.notes, _FOR_NOTES)
            notes = re.search(r"^[#*_ \t]*notes[*_ ]*:[*_\s]*(.+)", text, re.I | re.M | re.S)
            if lesson := labelled(text, "lesson") or (not notes and one_line(text, 500)):
                # Without new notes, the latest lessons take the place of the oldest.
                return Reflected(
                    lesson,
                    _bounded(notes[1])
                    if notes
                    else f"{history.notes}\n{lesson}".strip()[-MAX_NOTES:],
                )
            return Reflected("", _bounded(notes[1])) if notes else None
        if campaign.settings.memory_kind == "concepts" and kept:
            known = some_concepts(campaign.concepts_path, Random(cycle.number))
            if concept := labelled(self._ask(cycle, trials, known, _FOR_CONCEPT), "concept"):
                add_concept(campaign.concepts_path, concept)
                return Reflected(concept)
        return None

    def _telling(self, cycle: Cycle, kept: Trial | None) -> list[Trial]:
        """The best of those that ran, and the worst."""
        merit = self.campaign.history.merit
        ran = [it for it in cycle.proposals if it.solution and it.status != "rejected"]
        ran.sort(key=lambda it: merit(it.score) if it.score else -float("inf"), reverse=True)
        return [kept or ran[0], *ran[1:][-1:]] if ran else []

    def _ask(self, cycle: Cycle, trials: list[Trial], known: str, how: str) -> str:
        parts = [_OPENING, goal_section(self.campaign), *map(self._described, trials)]
        parts += [f"## Known so far\n\n{fenced(known)}"] * bool(known)
        messages = [{"role": "user", "content": "\n\n".join([*parts, how])}]
        name, model = (
            f"{cycle.began.seed}.{cycle.number} reflection",
            self.campaign.settings.reflecting_model,
        )
        try:
            return without_thinking(self.account.ask(name, model, messages).text)
        except (BudgetSpentError, UnusableReplyError):
            return ""  # the cycle stands without it

    def _described(self, trial: Trial) -> str:
        campaign, parent = self.campaign, self.campaign.history.trials[trial.parent or 0]
        after, before = (self.veil.over(campaign.solution_of(it)) for it in (trial, parent))
        black_box = campaign.settings.black_box
        inherited, outcome = (
            f"scores {number(it.score.composite)}"
            if it.score
            else (bare_outcome if black_box else outcome_in_words)(it)
            for it in (parent, trial)
        )
        feedback = not black_box and trial.score and trial.score.feedback
        return "\n\n".join(
            [
                f"## Trial {trial.number}",
                f"Its parent {inherited}, and it {outcome}. "
                f"{'Lower' if campaign.goal.minimise else 'Higher'} is better.",
                fenced(f"{one_line(trial.hypothesis, 500)}\n{feedback or ''}"),
                fenced(clip(after.diff_from(before), _MAX_DIFF), "diff"),
            ]
        )


def _bounded(notes: str) -> str:
    return printable(notes).strip()[:MAX_NOTES]
