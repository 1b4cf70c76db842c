"""The closing report's last section: what was found, and which steps earned it."""

from collections.abc import Sequence
from itertools import pairwise

from goalrun.campaign import Campaign
from goalrun.records.describe import number
from goalrun.records.elites import label_of, lineage
from goalrun.records.history import Cycle
from goalrun.regions import marked_files
from goalrun.text import clip, fenced, inert, printable

_MAX_RULE = 3000
_MOST_STEPS = 4


def design_rule(cycles: Sequence[Cycle], campaign: Campaign) -> str:
    history, first, best = campaign.history, cycles[0].after, cycles[-1].after
    if best is first:
        return "### The design rule\n\n- None was found: nothing beat the baseline."
    solution, sign = campaign.solution_of(best), history.epoch_of(cycles[0]).sign
    regions = [
        "\n".join(solution.texts[path].split("\n")[it.start : it.stop]).strip("\n")
        for path, found in marked_files(solution).items()
        for it in found
    ]
    rule = "\n\n".join(regions) or solution.diff_from(campaign.solution_of(first))
    gains = [
        (sign * (it.line.composite - parent.line.composite), it)
        for it, parent in pairwise(lineage(best, history))
        if it.score and parent.score
    ]
    steps = sorted((it for it in gains if it[0] > 0), key=lambda it: -it[0])[:_MOST_STEPS]
    reflections = [it.reflection for it in cycles if it.reflection]
    lines = [
        f"It is saved as {label_of(history.cycles[best.cycle])}. "
        f"Complexity went from {first.complexity} to {best.complexity}.",
        *(
            f"A gain of {number(gain)} came from trial {it.number}: {it.hypothesis}"
            for gain, it in steps
        ),
        *(
            f"The reflector's reading, unchecked: {it.notes or it.lesson}"
            for it in reflections[-1:]
        ),
    ]
    bullets = "\n".join(f"- {inert(line)}" for line in lines)
    return f"### The design rule\n\n{fenced(clip(printable(rule), _MAX_RULE))}\n\n{bullets}"
