"""What a proposer is told."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from goalrun.campaign import Campaign
from goalrun.goal.load import load_spec
from goalrun.records.describe import (
    HOLLOW,
    PROBE_FLAGS,
    outcome_in_words,
    score_in_words,
)
from goalrun.records.events import Orders
from goalrun.records.history import History, Trial
from goalrun.rules.entropy import orders_for
from goalrun.scoring.score_line import Score
from goalrun.text import clip, fenced, one_line, some

MAX_SPEC = 30_000
_MAX_GOAL = 12_000
_RECENT_TRIALS = 8
_USUAL_ORDER = "Make one change that improves the composite, and say why it should."

Memory = Callable[[History], str]


@dataclass(frozen=True)
class Brief:
    """Has no field for a probe or holdout number, so that none can reach a proposer."""

    goal: str
    spec: str  # only when it must be read again
    cycle: int
    solution: str
    minimise: bool
    wall: bool
    dev_score: Score
    warnings: Sequence[str]
    orders: Sequence[str]
    last_word: str | None
    memory: str

    def __str__(self) -> str:
        direction = "Lower" if self.minimise else "Higher"
        standing = score_in_words(self.dev_score, self.wall)
        feedback, last_word = self.dev_score.feedback, self.last_word
        sections = {
            "The goal": fenced(clip(self.goal, _MAX_GOAL), "markdown"),
            "The spec": self.spec and fenced(clip(self.spec, MAX_SPEC), "markdown"),
            "Where it stands": f"`{self.solution}` scores {standing} on dev. {direction} is better.",
            "Warnings": "\n".join(f"- {warning}" for warning in self.warnings),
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


def brief_for(campaign: Campaign, parent: Trial, orders: Orders) -> Brief:
    history, goal = campaign.history, campaign.goal
    last, probe = history.best_of(history.cycles[-1]), history.incumbent.probe
    told = last.reason or (last.score and last.score.feedback)
    warnings = [HOLLOW] if history.is_hollow(history.cycles[-1]) else []
    if probe and probe.flag != "steady":
        warnings.append(PROBE_FLAGS[probe.flag])
    return Brief(
        goal=goal.prose,
        spec=load_spec(campaign.root) if orders.misread else "",
        cycle=len(history.cycles),
        solution=goal.solution,
        minimise=goal.minimise,
        wall=goal.wall,
        dev_score=parent.line,
        warnings=warnings,
        orders=[*[_USUAL_ORDER] * (not orders.clean_up), *orders_in_words(orders)],
        last_word=told if told and told != parent.line.feedback else None,
        memory=MEMORIES[campaign.settings.memory](history),
    )


def next_brief(campaign: Campaign) -> str:
    history = campaign.history
    if stop := history.stopped:
        return f"There is no next cycle: {stop.detail}. LOG.md has the closing report."
    return str(brief_for(campaign, history.incumbent, orders_for(campaign.goal, history)))


def orders_in_words(orders: Orders) -> Iterator[str]:
    if orders.clean_up:
        yield (
            "Remove artefacts: tables, special cases and anything else that fits dev's surface. "
            "An edit that removes literals or code is kept even if dev falls."
        )
    elif orders.focus:
        yield f"Improve the weakest category, {one_line(orders.focus)} (the exploration quota)."
    if orders.structural:
        yield "Make a structural change. The last cycle stalled, so new constants alone are rejected."
    if orders.misread:
        yield f"Re-read the spec. These have stayed at zero: {one_line(some(orders.misread))}."


def opening_brief(campaign: Campaign) -> str:
    return (
        f"## The goal\n\n{fenced(clip(campaign.goal.prose, _MAX_GOAL), 'markdown')}\n\n"
        "## First\n\nRun `goalrun start` to freeze the campaign and score the baseline."
    )
