"""Who proposes when nobody has edited the solution."""

from goalrun.controller import Controller
from goalrun.goal.load import load_spec
from goalrun.proposers.base import Proposer
from goalrun.proposers.mutation import DEFAULT_BATCH, MutationProposer, can_mutate
from goalrun.records.events import ModelReplied


def automatic_proposer(controller: Controller, patience: float) -> Proposer | None:
    """`patience` is how long to wait out a model's outage, unless the settings say."""
    campaign = controller.campaign
    settings = campaign.settings
    if settings.model:
        from goalrun.proposers.model import ModelProposer
        from goalrun.proposers.model_client import ModelClient
        from goalrun.proposers.spending import Account

        def record_durably(reply: ModelReplied) -> None:
            controller.record(reply)
            campaign.journal.sync()

        patience = patience if settings.outage_seconds is None else settings.outage_seconds
        account = Account(
            campaign, ModelClient(settings, patience, controller.pause), record_durably
        )
        return ModelProposer(
            f"the model {settings.model}", account, load_spec(campaign.root), settings.batch or 1
        )
    if can_mutate(campaign.solution_of(campaign.history.incumbent)):
        return MutationProposer(
            settings.batch or (1 if campaign.goal.is_long else DEFAULT_BATCH), settings.tuning
        )
    return None
