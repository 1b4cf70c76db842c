"""The interim and closing reports, and a holdout's verdict, as Markdown. No probe number is in them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from goalrun.campaign import Campaign
from goalrun.records import events
from goalrun.records.describe import (
    PROBE_FLAGS,
    certificate_sections,
    number,
    outcome_in_words,
    score_in_words,
    verdict_lines,
    weakest_category,
)
from goalrun.records.design_rule import design_rule
from goalrun.records.history import Cycle, History, Milestone
from goalrun.rules.agreement import agreement
from goalrun.text import inert

_MOST_LISTED = 8
_ACCEPT = "Run goalrun accept when a call is free: the incumbent clears the bar on dev, unjudged."
_AFTER_STOP = {
    "bar": "Use the solution on real work, and turn whatever it gets wrong into new cases.",
    "saturation": "Try a different design or proposer: this one has stopped paying.",
    "memorisation": "Restore the last incumbent whose probe gap was steady, and widen dev.",
    "budget": "Raise the budget in a new epoch, if the last cycles were still gaining.",
}


def report(milestone: Milestone, campaign: Campaign) -> str:
    """As things stood then, so that a rebuilt log reads the same."""
    history = campaign.history
    last = history.cycles[milestone.cycle]
    so_far = slice(history.first_cycles[last.epoch], milestone.cycle + 1)
    match event := milestone.event:
        case events.Judged():
            first, *rest = map(inert, verdict_lines(event, history.epoch_of(last).wall))
            return "\n".join([f"## Holdout: trial {event.trial}\n\n{first}\n", *_bullets(rest)])
        case events.Stopped():
            cycles = history.cycles[so_far]
            verdicts = [
                it
                for it in history.verdicts[: milestone.verdicts]
                if it.trial >= cycles[0].after.number
            ]
            closing = _sections(
                f"Closing report: {event.reason}", _closing(event, cycles, verdicts, history)
            )
            return f"{closing}\n\n{design_rule(cycles, campaign)}"
        case events.Certified():
            return _sections(f"Certificate: trial {event.trial}", certificate_sections(event))
        case events.Declined():
            return f"## Cycle {last.number + 1} was put off: {event.kind}\n\n{inert(event.reason)}"
        case events.InterimDue():
            sections = _interim(history.cycles[so_far], history)
            return _sections(f"Interim report: {event.hours:g} hours", sections)


def _sections(title: str, sections: dict[str, list[str]]) -> str:
    parts = [
        f"### {name}\n\n" + "\n".join(_bullets(list(map(inert, lines))))
        for name, lines in sections.items()
    ]
    return "\n\n".join([f"## {title}", *parts])


def _bullets(lines: Sequence[str]) -> list[str]:
    return [f"- {line}" for line in lines]


def _latest(lines: Sequence[str], otherwise: str) -> list[str]:
    left_out = [f"({len(lines) - _MOST_LISTED} earlier ones are left out.)"] * (
        len(lines) > _MOST_LISTED
    )
    return [*left_out, *lines[-_MOST_LISTED:]] or [otherwise]


def _kept(cycles: Sequence[Cycle]) -> list[str]:
    return [
        f"Cycle {it.number}, {number(it.after.line.composite)}: {it.after.hypothesis}"
        for it in cycles
        if it.kept
    ]


def _interim(cycles: Sequence[Cycle], history: History) -> dict[str, list[str]]:
    worked = cycles[1:]
    gain = sum(map(history.gain_of, worked)) / max(1, len(worked))
    structural = [history.best_of(it) for it in worked if it.began.orders.structural]
    return {
        "Score history": _latest(_kept(cycles), ""),
        "Gain per cycle": [f"{number(gain)} on average, over {len(worked)} cycles."],
        "Structural attempts": _latest(
            [f"{it.hypothesis} → {outcome_in_words(it)}" for it in structural], "None was ordered."
        ),
        "Next hypotheses": list(_leads(cycles, history))[:3],
    }


def _closing(
    stop: events.Stopped,
    cycles: Sequence[Cycle],
    verdicts: Sequence[events.Judged],
    history: History,
) -> dict[str, list[str]]:
    epoch, best = history.epoch_of(cycles[-1]), cycles[-1].after
    sign = epoch.sign
    measured = [(it.result.score, it) for it in verdicts if it.result.score]
    holdout = ["None: no holdout run has given a score, so nothing here is accepted."]
    if measured:
        _, top = max(measured, key=lambda it: (it[1].accepted, sign * it[0].composite))
        holdout = [
            f"Trial {top.trial}. " + " ".join(verdict_lines(top, epoch.wall)[:1]),
            *top.caveats,
        ]
    first = number(cycles[0].after.line.composite)
    lost = (trial for cycle in cycles for trial in cycle.trials if trial.status != "kept")
    counts = Counter(f"{it.status} ({it.rule})" if it.rule else str(it.status) for it in lost)
    tried = map(history.best_of, [it for it in cycles if not it.kept][-_MOST_LISTED:])
    return {
        "Why it stopped": [
            f"{stop.detail.capitalize()}.",
            f"Dev went from {first} to {score_in_words(best.line, epoch.wall)}.",
        ],
        "Best holdout score": holdout,
        "What generalised": _generalised(cycles),
        "What was discarded": [
            ", ".join(f"{count} {kind}" for kind, count in counts.most_common()) or "Nothing.",
            *(f"{it.hypothesis} → {outcome_in_words(it)}" for it in tried),
        ],
        **({"The cheap stages": stages} if (stages := list(agreement(cycles, history))) else {}),
        "Three next steps": [
            _ACCEPT if stop.awaits_holdout else _AFTER_STOP[stop.reason],
            *_leads(cycles, history),
        ][:3],
        "The question that no score answers": [
            "Open the product and use it. Does the eval still describe it?"
        ],
    }


def _generalised(cycles: Sequence[Cycle]) -> list[str]:
    if not (probe := cycles[-1].after.probe):
        return [
            "Unknown: there is no probe. These changes were kept on dev.",
            *_latest(_kept(cycles[1:]), "None."),
        ]
    steady = [it for it in cycles[1:] if it.after.probe and it.after.probe.flag == "steady"]
    others = [it for it in cycles[1:] if not it.after.probe or it.after.probe.flag != "steady"]
    suspect = [f"Suspected: {line}" for line in _kept(others)]
    return [
        PROBE_FLAGS[probe.flag],
        *_latest(_kept(steady), "No change did."),
        *suspect[-_MOST_LISTED:],
    ]


def _leads(cycles: Sequence[Cycle], history: History) -> Iterator[str]:
    """What the record suggests, the most specific first."""
    best, minimise = cycles[-1].after, history.epoch_of(cycles[-1]).minimise
    ideas = [
        it.next_hypothesis for cycle in cycles[-3:] for it in cycle.trials if it.next_hypothesis
    ]
    if ideas:
        yield f"Try the last idea put forward: {ideas[-1]}"
    if (failing := best.line.failing_count) != 0 and (
        weakest := weakest_category(best.line, minimise)
    ):
        yield f"Work on {weakest}, the weakest category at {number(best.line.categories[weakest])}."
    if failing:
        yield f"Read the {failing} failing cases one by one for a shared cause."
    if not best.probe:
        yield "Add a probe, to learn whether the score means anything."
    yield "Add harder cases to the eval in a new epoch."
    yield f"Simplify trial {best.number}, and see how much of its score survives."
