"""What a proposer is told."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec

from goalrun import directives
from goalrun.campaign import Campaign
from goalrun.goal.load import MAX_TOLD, load_spec
from goalrun.memory.recall import recall
from goalrun.records.describe import HOLLOW, PROBE_FLAGS, score_in_words
from goalrun.records.events import Orders
from goalrun.rules.entropy import orders_for
from goalrun.scoring.score_line import Score
from goalrun.search.base import Pick
from goalrun.text import clip, fenced, one_line, some

_USUAL_ORDER = "Make one change that improves the composite, and say why it should."
_BLACK_BOX = "What the solution is for is withheld. Improve its score."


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
    memory: Mapping[str, str]
    directive: str

    def sections(self) -> list[str]:
        direction = "Lower" if self.minimise else "Higher"
        standing = score_in_words(self.dev_score, self.wall)
        feedback, last_word = self.dev_score.feedback, self.last_word
        sections = {
            "A person's directive, which comes first in this cycle": self.directive
            and fenced(self.directive),
            "The spec": self.spec and fenced(clip(self.spec, MAX_TOLD), "markdown"),
            "Where it stands": f"{self.solution} scores {standing} on dev. {direction} is better.",
            "Warnings": "\n".join(f"- {warning}" for warning in self.warnings),
            "The scorer's feedback on it": feedback and fenced(feedback),
            **self.memory,
            "What the last trial was told": last_word and fenced(last_word),
            f"Cycle {self.cycle} must": "\n".join(f"- {order}" for order in self.orders),
        }
        return [self.goal, *(f"## {title}\n\n{body}" for title, body in sections.items() if body)]

    def __str__(self) -> str:
        return "\n\n".join(self.sections())


def goal_section(campaign: Campaign) -> str:
    told = (
        _BLACK_BOX
        if campaign.settings.black_box
        else fenced(clip(campaign.goal.prose, MAX_TOLD), "markdown")
    )
    return f"## The goal\n\n{told}"


def brief_for(campaign: Campaign, pick: Pick, orders: Orders) -> Brief:
    history, goal, dev = campaign.history, campaign.goal, pick.parent.line
    last, probe = history.best_of(history.cycles[-1]), history.incumbent.probe
    told = last.reason or (last.score and last.score.feedback)
    warnings = [HOLLOW] if history.is_hollow(history.cycles[-1]) else []
    if probe and probe.flag != "steady":
        warnings.append(PROBE_FLAGS[probe.flag])
    if (declined := history.declined) and not campaign.settings.black_box:
        warnings.append(f"The last try ended as {declined.kind}: {one_line(declined.reason, 500)}")
    if black_box := campaign.settings.black_box:
        dev, orders = _nameless(dev, orders)
    brief = Brief(
        goal=goal_section(campaign),
        spec=load_spec(campaign.root) if orders.misread else "",
        cycle=len(history.cycles),
        solution="The solution" if black_box else f"`{goal.solution}`",
        minimise=goal.minimise,
        wall=goal.wall,
        dev_score=dev,
        warnings=warnings,
        orders=[
            *[_USUAL_ORDER] * (not (orders.clean_up or orders.simplify or orders.rewrite)),
            *orders_in_words(orders),
        ],
        last_word=told if told and told != dev.feedback and not black_box else None,
        memory=recall(campaign),
        directive=orders.directive,
    )
    return (
        replace(brief, warnings=(), last_word=None, memory={}) if pick.move == "sample" else brief
    )


def _nameless(dev: Score, orders: Orders) -> tuple[Score, Orders]:
    neutral = {name: f"category {n}" for n, name in enumerate(dev.categories, 1)}
    categories = {neutral[name]: value for name, value in dev.categories.items()}
    orders = msgspec.structs.replace(orders, focus=neutral.get(orders.focus or ""), misread=())
    return Score(categories, dev.composite, dev.failing_count), orders


def next_brief(campaign: Campaign) -> str:
    history = campaign.history
    if stop := history.stopped:
        return f"There is no next cycle: {stop.detail}. LOG.md has the closing report."
    return str(brief_for(campaign, Pick(history.incumbent), next_orders(campaign)))


def next_orders(campaign: Campaign) -> Orders:
    """Without the rewrite that a person may yet allow."""
    orders = orders_for(campaign.goal, campaign.history, directives.for_next_cycle(campaign))
    return msgspec.structs.replace(orders, rewrite=False)


def orders_in_words(orders: Orders) -> Iterator[str]:
    if orders.clean_up:
        yield (
            "Remove artefacts: tables, special cases and anything else that fits dev's surface. "
            "An edit that removes literals or code is kept even if dev falls."
        )
    elif orders.simplify:
        yield "Simplify: complexity has grown while the score stood still. A simpler edit is kept if it ties."
    elif orders.rewrite:
        yield "A person allows a rewrite from the start. Keep its purpose, and try another design."
    elif orders.focus and orders.only_focus:
        yield f"Improve {one_line(orders.focus)} and nothing else. A gain elsewhere alone is not kept."
    elif orders.focus:
        yield f"Improve the weakest category, {one_line(orders.focus)} (the exploration quota)."
    if orders.structural:
        yield "Make a structural change. The last cycle stalled, so new constants alone are rejected."
    if orders.misread:
        yield f"Re-read the spec. These have stayed at zero: {one_line(some(orders.misread))}."


def opening_brief(campaign: Campaign) -> str:
    return (
        f"{goal_section(campaign)}\n\n"
        "## First\n\nRun `goalrun start` to freeze the campaign and score the baseline."
    )
