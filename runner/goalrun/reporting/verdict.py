"""The report's opening: how the incumbent stands against the bar, and what weakens that."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from goalrun.campaign import Campaign
from goalrun.errors import UsageError, VoidError
from goalrun.goal.model import Goal
from goalrun.holdout.caveats import about_the_history, about_the_holdout
from goalrun.holdout.ledger import Ledger
from goalrun.records.describe import PROBE_FLAGS, number
from goalrun.records.events import HoldoutResult, Judged
from goalrun.records.history import History
from goalrun.rules.bar import all_checks


@dataclass(frozen=True)
class Verdict:
    standing: Literal["accepted", "not accepted", "not judged", "void"]
    sentence: str
    clauses: list[tuple[bool, str]]
    measured_on: Literal["the holdout", "dev"]
    stop: str
    doubts: list[str]


def verdict_on(campaign: Campaign) -> Verdict:
    history, best = campaign.history, campaign.history.incumbent
    judged = next((it for it in reversed(history.verdicts) if it.trial == best.number), None)
    stop = history.stopped
    why = f"It stopped because {stop.detail}." if stop else _why_not_running(campaign)
    try:
        campaign.frozen_epoch()  # or today's goal.md says nothing of these scores
        goal = campaign.goal
    except (VoidError, UsageError) as error:
        return Verdict("void", str(error), [], "dev", why, list(about_the_history(history)))
    doubts = list(_doubts(campaign, goal, judged))
    if judged:
        clauses = [(met, text) for _, met, text in judged.checks]
        standing: Literal["accepted", "not accepted"] = (
            "accepted" if judged.accepted else "not accepted"
        )
        return Verdict(
            standing, _holdout_sentence(judged, history), clauses, "the holdout", why, doubts
        )
    clauses = [(it.met, it.text) for it in all_checks(goal, best.line, best.probe)]
    sentence = f"{_dev_sentence(history)} It has no holdout score, and a win on dev is not a win."
    return Verdict("not judged", sentence, clauses, "dev", why, doubts)


def _why_not_running(campaign: Campaign) -> str:
    path = campaign.run_ending_path
    ending = path.read_text("utf-8", "replace") if path.exists() else ""
    return f"No rule of goal.md has stopped it. {ending}".strip()


def _dev_sentence(history: History) -> str:
    first, best = (number(it.line.composite) for it in (history.baseline, history.incumbent))
    if history.incumbent is history.baseline:
        return f"Nothing has beaten the baseline's {first} on dev."
    return f"Trial {history.incumbent.number} took dev from {first} to {best}."


def _holdout_sentence(judged: Judged, history: History) -> str:
    result = judged.result
    if not result.score:
        return f"{_dev_sentence(history)} It failed on the holdout."
    spread = (
        " (95% interval {} to {}, over {} cases)".format(
            *map(number, result.interval), result.cases
        )
        if result.interval
        else ""
    )
    return f"{_dev_sentence(history)} It scores {number(result.score.composite)} on the holdout{spread}."


def _doubts(campaign: Campaign, goal: Goal, judged: Judged | None) -> Iterator[str]:
    history, frozen = campaign.history, campaign.freezer.current()
    assert frozen
    if (probe := history.incumbent.probe) and probe.flag != "steady":
        yield PROBE_FLAGS[probe.flag]
    if not frozen.has_split("holdout"):
        yield "There is no holdout."
    else:
        result = judged.result if judged else HoldoutResult(None)
        yield from about_the_holdout(goal, Ledger(campaign.vault, frozen), result)
        if result.score and not result.interval:
            yield "The scorer gives no cases, so how large the holdout is cannot be told."
    yield from about_the_history(history)
    if not goal.bar.stated:
        yield "There is no bar."
    if history.is_noisy:
        yield "Scores vary from run to run."
    if goal.pairwise:
        yield "Scores are a judge's comparisons, and mean nothing outside this campaign."
