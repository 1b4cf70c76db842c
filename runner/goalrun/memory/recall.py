"""What a proposer hears of earlier cycles. It is bounded however long the campaign runs."""

from random import Random

from goalrun.campaign import Campaign
from goalrun.memory.concepts import some_concepts
from goalrun.records.describe import bare_outcome, outcome_in_words
from goalrun.records.history import History
from goalrun.text import fenced, one_line

_RECENT_CYCLES = 8


def recall(campaign: Campaign) -> dict[str, str]:
    """Sections of the brief, by title."""
    history, settings = campaign.history, campaign.settings
    if settings.memory_kind == "none":
        return {}
    memory = {"Recent trials": _recent_trials(history, settings.black_box)}
    if settings.memory_kind == "concepts":
        concepts = some_concepts(campaign.concepts_path, Random(len(history.cycles)))
        memory["Concepts that have helped"] = concepts and fenced(concepts)
    elif settings.memory != "recent":  # a person's brief has a model's notes too
        memory["What has been learnt"] = history.notes and fenced(history.notes)
    return memory


def _recent_trials(history: History, black_box: bool) -> str:
    cycles = [it for it in history.cycles[-_RECENT_CYCLES:] if it.epoch == history.epoch.epoch]
    trials = [history.best_of(cycle) for cycle in cycles if not cycle.is_baseline]
    # A person's reason or a traceback would name the problem.
    trials = [it for it in trials if it.origin.model or not black_box]
    outcome = bare_outcome if black_box else outcome_in_words
    lines = [f"- {one_line(trial.hypothesis)} → {outcome(trial)}" for trial in trials]
    if trials and trials[-1].next_hypothesis:
        lines.append(f"- Planned next: {one_line(trials[-1].next_hypothesis)}")
    return "\n".join(lines)
