"""The report as one HTML file that loads nothing. Jinja escapes every value but the charts."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import jinja2

from goalrun.campaign import Campaign
from goalrun.records.describe import certificate_sections, number
from goalrun.records.elites import lineage
from goalrun.records.events import Certified
from goalrun.records.history import Cycle, History
from goalrun.records.provenance import provenance
from goalrun.reporting import charts
from goalrun.reporting.verdict import Verdict
from goalrun.rules.entropy import has_grown_idly
from goalrun.text import clip, duration, printable

SIGNATURE = '<meta name="generator" content="goalrun report">'
_MOST_STEPS, _MAX_DIFF, _MOST_KINDS = 60, 6000, 15
_LINE_KINDS = {"+": "added", "-": "removed", "@": "place"}


@dataclass(frozen=True)
class _Chart:
    title: str
    svg: str
    note: str = ""
    is_warning: bool = False


def page(campaign: Campaign, verdict: Verdict) -> str:
    history, query = campaign.history, campaign.results.query
    cycles = history.epoch_cycles
    steps = list(islice(lineage(history.incumbent, history), _MOST_STEPS + 1))
    certificates = [it.event for it in history.milestones if isinstance(it.event, Certified)]
    certificate = next(
        (it for it in reversed(certificates) if it.trial == history.incumbent.number), None
    )
    bar = campaign.goal.bar.composite if verdict.standing != "void" else None
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = number
    environment.filters["counted"] = lambda count, noun: f"{count:,} {noun}" + "s" * (count != 1)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    html = template.render(
        name=campaign.root.name,
        made=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
        verdict=verdict,
        history=history,
        duration=duration(history.seconds),
        charts=list(_charts(history, cycles, bar)),
        steps=[
            (it, history.trials[it.parent or 0], _diff_lines(campaign.diff_of(it)))
            for it in steps[:_MOST_STEPS]
        ],
        is_cut=len(steps) > _MOST_STEPS,
        failures=query("SELECT * FROM failures LIMIT ?", _MOST_KINDS),
        spend=query("SELECT * FROM spend"),
        certificate=certificate_sections(certificate) if certificate else {},
        provenance=provenance(history.incumbent, history)
        | {"journal": campaign.journal.anchor.hash},
    )
    return printable(html)


def _diff_lines(diff: str) -> list[tuple[str, str]]:
    lines = clip(diff, _MAX_DIFF).splitlines()
    return [
        ("place" if it.startswith(("--- a/", "+++ b/")) else _LINE_KINDS.get(it[:1], ""), it)
        for it in lines
    ]


def _charts(history: History, cycles: Sequence[Cycle], bar: float | None) -> Iterator[_Chart]:
    way = "Lower" if history.epoch.minimise else "Higher"
    drawn = charts.svg_of(
        partial(charts.best_by_trial, history=history, cycles=cycles, bar=bar), "trials"
    )
    yield _Chart(
        "Best score against evaluations",
        drawn,
        f"{way} is better. Trials far from the best are off the chart.",
    )
    if history.incumbent.probe:
        drawn = charts.svg_of(partial(charts.dev_and_probe, cycles=cycles), "cycle")
        yield _Chart(
            "Dev against the probe",
            drawn,
            "If dev pulls away from the probe, it is being memorised.",
        )
    if scores := history.incumbent.line.categories:
        names = sorted(scores, key=lambda it: scores[it], reverse=history.epoch.minimise)
        drawn = charts.svg_of(
            partial(charts.categories, cycles=cycles, names=names[: charts.MOST_CATEGORIES]),
            "cycle",
        )
        note = f"The weakest {charts.MOST_CATEGORIES} of {len(names)}." * (
            len(names) > charts.MOST_CATEGORIES
        )
        yield _Chart("Categories", drawn, note)
    creeps = list(_creeps(history, cycles))
    note = " ".join(
        f"It grew from {a.after.complexity} to {b.after.complexity} "
        f"in cycles {a.number} to {b.number}, while the score was flat."
        for a, b in creeps[-3:]
    )
    drawn = charts.svg_of(partial(charts.complexity, cycles=cycles, creeps=creeps), "cycle")
    yield _Chart("Complexity", drawn, note or "No marked growth without a gain.", bool(creeps))


def _creeps(history: History, cycles: Sequence[Cycle]) -> Iterator[tuple[Cycle, Cycle]]:
    """Each is the longest stretch from one kept solution to a later one that is only larger."""
    kept, at = [it for it in cycles if it.kept], 0
    while at < len(kept):
        later = range(min(len(kept), at + 200) - 1, at, -1)
        end = next(
            (it for it in later if has_grown_idly(kept[at].after, kept[it].after, history)), None
        )
        if end:
            yield kept[at], kept[end]
        at = end or at + 1
