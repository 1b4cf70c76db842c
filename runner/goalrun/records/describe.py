"""Scores and trials in words, the same wherever they are shown."""

from collections import Counter
from collections.abc import Iterator

from goalrun.records.events import Certified, Judged
from goalrun.records.history import Cycle, History, Trial
from goalrun.scoring.score_line import Score
from goalrun.text import one_line, some

NO_WALL = "no wall: the solution ran beside the scorer"
HOLLOW = "The composite rose while failingCount stood still, so nothing may have been fixed."
PROBE_FLAGS = {
    "steady": "The probe gap gives no cause for concern.",
    "wide": "The probe gap is too wide: the solution depends on dev's surface.",
    "growing": "The probe gap is growing: the solution is memorising dev.",
}


def number(value: float) -> str:
    return f"{value:.6g}"


def score_in_words(score: Score, wall: bool = True) -> str:
    details = [one_line(f"{name} {number(value)}") for name, value in score.categories.items()]
    notes = [some(details, 12)] if details else []
    if score.failing_count is not None:
        notes.append(f"{score.failing_count} failing")
    if not wall:
        notes.append(NO_WALL)
    return number(score.composite) + (f" ({'; '.join(notes)})" if notes else "")


def bare_outcome(trial: Trial) -> str:
    return str(trial.status) + (f" at {number(trial.score.composite)}" if trial.score else "")


def outcome_in_words(trial: Trial) -> str:
    return bare_outcome(trial) + (f": {summary_of(trial.reason)}" if trial.reason else "")


def against_parent(score: Score, parent: Trial) -> str:
    before = parent.line
    moves = [
        f"{one_line(name)} {value - before.categories[name]:+.3g}"
        for name, value in score.categories.items()
    ]
    detail = f" ({some(moves, 12)})" if moves else ""
    change = f"{score.composite - before.composite:+.3g}{detail}"
    return f"{change} on trial {parent.number}, which scores {number(before.composite)}"


def summary_of(reason: str) -> str:
    """A failure's first line says how it ended, and its last says why."""
    first, *rest = reason.strip().splitlines() or [""]
    return one_line(f"{first}: {rest[-1]}" if rest else first, 300)


def tally(cycle: Cycle) -> str:
    counts = Counter(trial.status for trial in cycle.trials)
    return ", ".join(f"{count} {status}" for status, count in counts.most_common())


def cycle_in_words(cycle: Cycle, trial: Trial) -> str:
    """`trial` is the one that stands for it."""
    batch = f" (of {len(cycle.trials)}: {tally(cycle)})" if len(cycle.trials) > 1 else ""
    return f"trial {trial.number}{batch}{' was' * (trial.status != 'failed')} {outcome_in_words(trial)}"


def notes_on(cycle: Cycle, history: History) -> Iterator[str]:
    orders, before, after = cycle.began.orders, cycle.before, cycle.after
    if cycle.cleaned_up and history.gain_of(cycle) < 0:
        yield f"A clean-up, kept at a lower score. `goalrun restore {before.number}` has the earlier best."
    if orders.simplify:
        yield f"A simplifying cycle: complexity was {before.complexity}, and is {after.complexity}."
    if orders.focus:
        was, now = (number(it.line.categories[orders.focus]) for it in (before, after))
        which = orders.focus if orders.only_focus else f"the weakest category, {orders.focus}"
        yield f"It was the turn of {which}: {was} before, {now} after."
    if orders.rewrite:
        yield "A person allowed a rewrite."
    if orders.directive:
        yield f"It was led by a directive: {one_line(orders.directive, 500)}"
    if history.is_hollow(cycle):
        yield HOLLOW
    if extra := sum(trial.runs - 1 for trial in cycle.trials if trial.gains):
        yield f"Scores are noisy, so deciding took {extra} more runs."
    if cycle.kept and after.probe and after.probe.flag != "steady":
        yield PROBE_FLAGS[after.probe.flag]


def verdict_lines(verdict: Judged, wall: bool) -> list[str]:
    result = verdict.result
    if not result.score:
        failed = "It failed on the holdout, or its score lacked a category. Why is in the vault's hidden.log."
        return [f"Not accepted. {failed}", *verdict.caveats]
    headline = (
        "Accepted"
        if verdict.accepted
        else "Not accepted" + ", as there is no bar" * (not verdict.checks)
    )
    lines = [f"{headline}. It scores {score_in_words(result.score, wall)} on the holdout."]
    if result.interval:
        low, high = map(number, result.interval)
        lines.append(f"95% interval for the mean of its {result.cases} cases: {low} to {high}.")
    lines += [f"{'Met' if met else 'Not met'}: {text}." for _, met, text in verdict.checks]
    return [*lines, *verdict.caveats]


def certificate_sections(certificate: Certified) -> dict[str, list[str]]:
    titles = {
        "not met": "Not met",
        "certified": "Certified",
        "supported": "Supported by measurement",
        "conjectured": "Conjectured",
    }
    found = {
        title: [it.text for it in certificate.findings if it.standing == standing]
        for standing, title in titles.items()
    }
    return {
        title: lines or ["Nothing."]
        for title, lines in found.items()
        if lines or title == "Certified"
    }


def weakest_category(score: Score, minimise: bool) -> str | None:
    sign = -1 if minimise else 1
    return min(score.categories, key=lambda name: sign * score.categories[name], default=None)
