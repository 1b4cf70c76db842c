"""A model's successful exchanges, as chat JSON Lines for fine-tuning. Dev alone decides which."""

from collections.abc import Iterator

import msgspec

from goalrun.campaign import Campaign
from goalrun.records.history import History, Trial
from goalrun.records.provenance import reply_for


def successful_traces(campaign: Campaign) -> Iterator[bytes]:
    history = campaign.history
    # A skeleton succeeds if any tuning of it does.
    won = {it.origin.tunes or it.number for it in history.trials if _beat_its_parent(it, history)}
    for trial in (history.trials[number] for number in sorted(won)):
        if trial.origin.request and (prompt := prompt_of(trial, campaign)):
            turns = (("user", prompt), ("assistant", reply_for(trial, campaign)))
            messages = [{"role": role, "content": text} for role, text in turns]
            yield msgspec.json.encode({"messages": messages}) + b"\n"


def prompt_of(trial: Trial, campaign: Campaign) -> str | None:
    if not trial.origin.prompt:
        return None
    return "\n\n".join(
        it.data.decode() for it in campaign.store.get(trial.origin.prompt).files.values()
    )


def _beat_its_parent(trial: Trial, history: History) -> bool:
    if (
        not trial.score
        or trial.parent is None
        or trial.holds is False
        or trial.cycle >= len(history.cycles)
    ):
        return False
    epoch = history.epoch_of(history.cycles[trial.cycle])
    if epoch.noisy and not trial.holds:
        return False  # one run of it shows nothing
    if not (before := history.trials[trial.parent].score):
        return False
    return epoch.sign * (trial.score.composite - before.composite) > 0
