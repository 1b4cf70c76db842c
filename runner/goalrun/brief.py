"""What a proposer is told."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from goalrun.campaign import Campaign
from goalrun.records.describe import outcome_in_words, score_in_words, weakest_category
from goalrun.records.history import History, Trial
from goalrun.scoring.score_line import Score
from goalrun.text import clip, fenced, one_line

_MAX_GOAL = 12_000
_RECENT_TRIALS = 8

Memory = Callable[[History], str]


@dataclass(frozen=True)
class Brief:
    """Has no field for a probe or holdout number, so that none can reach a proposer."""

    goal: str
    cycle: int
    solution: str
    minimise: bool
    wall: bool
    dev_score: Score
    orders: Sequence[str]
    last_word: str | None
    memory: str

    def __str__(self) -> str:
        direction = "Lower" if self.minimise else "Higher"
        standing = score_in_words(self.dev_score, self.wall)
        feedback, last_word = self.dev_score.feedback, self.last_word
        sections = {
            "The goal": fenced(clip(self.goal, _MAX_GOAL), "markdown"),
            "Where it stands": f"`{self.solution}` scores {standing} on dev. {direction} is better.",
            "The scorer's feedback on it": feedback and fenced(feedback),
            "Recent trials": self.memory,
            "What the last trial was told": last_word and fenced(last_word),
            f"Cycle {self.cycle} must": "\n".join(f"- {order}" for order in self.orders),
        }
        return "\n\n".join(f"## {title}\n\n{body}" for title, body in sections.items() if body)


def recent_trials(history: History) -> str:
    cycles = [it for it in history.cycles[-_RECENT_TRIALS:] if it.epoch == history.epoch.epoch]
    trials = [history.best_of(cycle) for cycle in cycles if not cycle.is_baseline]
    lines = [f"- {one_line(trial.hypothesis)} → {outcome_in_words(trial)}" for trial in trials]
    if trials and trials[-1].next_hypothesis:
        lines.append(f"- Planned next: {one_line(trials[-1].next_hypothesis)}")
    return "\n".join(lines)


MEMORIES: dict[str, Memory] = {"recent": recent_trials, "none": lambda history: ""}


def brief_for(campaign: Campaign, parent: Trial) -> Brief:
    history, goal = campaign.history, campaign.goal
    last = history.best_of(history.cycles[-1])
    orders = ["Make one change that improves the composite, and say why it should."]
    if len(parent.line.categories) > 1:
        orders[0] += f" The weakest category is {weakest_category(parent.line, goal.minimise)}."
    told = last.reason or (last.score and last.score.feedback)
    return Brief(
        goal=goal.prose,
        cycle=len(history.cycles),
        solution=goal.solution,
        minimise=goal.minimise,
        wall=goal.wall,
        dev_score=parent.line,
        orders=orders,
        last_word=None if last is parent else told or None,
        memory=MEMORIES[campaign.settings.memory](history),
    )


def opening_brief(campaign: Campaign) -> str:
    return (
        f"## The goal\n\n{fenced(clip(campaign.goal.prose, _MAX_GOAL), 'markdown')}\n\n"
        "## First\n\nRun `goalrun start` to freeze the campaign and score the baseline."
    )
