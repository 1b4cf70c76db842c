"""The report's charts, as SVG in which every label is plain text."""

import io
import math
import warnings
from collections.abc import Callable, Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from goalrun.records.history import Cycle, History
from goalrun.text import one_line

MOST_CATEGORIES = 8
_MOST_DOTS = 1200
_BLUE, _ORANGE, _GREEN, _GREY = "#0969da", "#bc4c00", "#1a7f37", "#8c959f"
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
}


def svg_of(draw: Callable[[Axes], None], across: str) -> str:
    # Names may be in any script. The browser has the fonts, and matplotlib need not.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = Figure((5.4, 3.1), layout="constrained")
        draw(axes := figure.subplots())
        axes.set_xlabel(across)
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
        if len(lines := axes.get_lines()) > 1:
            labels = [str(it.get_label()) for it in lines]
            columns = 4 if max(map(len, labels)) < 12 else 3
            figure.legend(
                lines,
                labels,
                loc="outside upper left",
                ncols=columns,
                columnspacing=1,
                handlelength=1.4,
            )
        figure.savefig(
            text := io.StringIO(),
            format="svg",
            metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")),
        )
    return text.getvalue()[text.getvalue().index("<svg") :]


def _steps(
    axes: Axes, places: Sequence[int], values: Sequence[float], label: str, **style: object
) -> None:
    # Without a dot, a gain in the last cycle would be a bare upright line.
    style |= {"marker": "o", "markersize": 5, "markevery": [len(places) - 1]}
    axes.plot(places, values, label=label, drawstyle="steps-post", **style)  # type: ignore[arg-type]


def best_by_trial(axes: Axes, history: History, cycles: Sequence[Cycle], bar: float | None) -> None:
    first = cycles[0].after.number
    kept = [it.after for it in cycles if it.kept]
    places = [it.number - first for it in kept] + [cycles[-1].trials[-1].number - first]
    best = [it.line.composite for it in (*kept, kept[-1])]
    _steps(axes, places, best, "best on dev", color=_BLUE, linewidth=2, zorder=3)
    held = [
        (it.trial - first, it.result.score.composite)
        for it in history.verdicts
        if it.trial >= first and it.result.score
    ]
    if held:
        axes.plot(*zip(*held, strict=True), "D", color=_GREEN, label="holdout", zorder=4)
    if bar is not None:
        axes.axhline(bar, color=_GREEN, linestyle="--", linewidth=1, label="bar")
    shown = [*best, *(value for _, value in held), *([] if bar is None else [bar])]
    is_vanishing = history.epoch.minimise and min(shown) > 0 and max(shown) > 20 * min(shown)
    scored = [it for cycle in cycles for it in cycle.trials if it.score]
    dots = scored[:: math.ceil(len(scored) / _MOST_DOTS)]
    if is_vanishing:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set_ylim(min(shown) / 2, max(shown) * 2)
    elif reach := (max(shown) - min(shown)) * 0.25:
        axes.set_ylim(min(shown) - reach, max(shown) + reach)  # a few wild trials would flatten it
    axes.plot(
        [it.number - first for it in dots],
        [it.line.composite for it in dots],
        ".",
        color=_GREY,
        alpha=0.5,
        markersize=3 if len(dots) > 50 else 7,
        label="trials",
    )


def dev_and_probe(axes: Axes, cycles: Sequence[Cycle]) -> None:
    places = [it.number for it in cycles]
    probes = [it.after.probe.composite if it.after.probe else None for it in cycles]
    _steps(
        axes, places, [it.after.line.composite for it in cycles], "dev", color=_BLUE, linewidth=2
    )
    _steps(
        axes,
        places,
        [math.nan if it is None else it for it in probes],
        "probe",
        color=_ORANGE,
        linestyle="--",
    )


def categories(axes: Axes, cycles: Sequence[Cycle], names: Sequence[str]) -> None:
    for name in names:
        _steps(
            axes,
            [it.number for it in cycles],
            [it.after.line.categories[name] for it in cycles],
            one_line(name, 18),
        )
    if len(names) == 1:
        axes.set_ylabel(one_line(names[0], 40))


def complexity(axes: Axes, cycles: Sequence[Cycle], creeps: Sequence[tuple[Cycle, Cycle]]) -> None:
    _steps(
        axes,
        [it.number for it in cycles],
        [it.after.complexity for it in cycles],
        "complexity",
        color=_BLUE,
        linewidth=2,
    )
    axes.set_ylim(0, 1.1 * max(1, *(it.after.complexity for it in cycles)))
    axes.set_ylabel("size of the best solution")
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    for start, end in creeps:
        axes.axvspan(start.number, end.number, color=_ORANGE, alpha=0.15, linewidth=0)
