"""The model that sandboxes may call. It is part of what a score means, so an epoch fixes it."""

import os

from goalrun.campaign import Campaign
from goalrun.errors import UsageError
from goalrun.storage.freeze import Epoch


def scoring_model(campaign: Campaign, frozen: Epoch | None) -> str | None:
    access, settings = campaign.goal.model, campaign.settings
    if not access.roles:
        return None
    variable = f"{access.prefix}_MODEL" if access.prefix else ""
    given = settings.scoring_model or os.environ.get(variable, "").strip()
    fixed = access.name or (frozen and frozen.model)
    if fixed and given and given != fixed:
        raise UsageError(
            f"Scores here come from the model {fixed}, so they cannot come from {given}. Unset "
            "that, or change the model with `goalrun epoch --scoring-model NAME --reason TEXT`."
        )
    before = campaign.history.started and campaign.history.epoch.model
    if name := fixed or given or before or next((it.name for it in settings.models), None):
        return name
    raise UsageError(
        f"goal.md lets the {' and the '.join(access.roles)} call a model, and none is named. Give "
        f"--scoring-model NAME{f', or set {variable}' * bool(variable)}."
    )
