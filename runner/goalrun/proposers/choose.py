"""Who proposes when nobody has edited the solution."""

from goalrun.controller import Controller
from goalrun.goal.load import load_spec
from goalrun.proposers.base import Proposer
from goalrun.proposers.genetic.proposer import GeneticProposer
from goalrun.proposers.genetic.sites import sites_of
from goalrun.records.events import ModelReplied

_USUAL_IN_FLIGHT = 8


def automatic_proposer(controller: Controller, patience: float) -> Proposer | None:
    """`patience` is how long to wait out a model's outage, unless the settings say."""
    campaign = controller.campaign
    settings = campaign.settings
    if settings.models:
        return _model_proposer(
            controller, patience if settings.outage_seconds is None else settings.outage_seconds
        )
    if sites_of(campaign.solution_of(campaign.history.incumbent)):
        batch = settings.batch or (1 if campaign.goal.is_long else None)
        return GeneticProposer(
            campaign.history,
            campaign.solution_of(campaign.history.baseline),
            batch,
            settings.tuning,
        )
    return None


def _model_proposer(controller: Controller, patience: float) -> Proposer:
    from goalrun.memory.reflector import Reflector
    from goalrun.proposers.model import ModelProposer
    from goalrun.proposers.model_client import ModelClient
    from goalrun.proposers.spending import Account
    from goalrun.proposers.veil import Veil

    campaign, settings = controller.campaign, controller.campaign.settings

    def record_durably(reply: ModelReplied) -> None:
        controller.record(reply)
        campaign.journal.sync()

    models = (*settings.models, settings.reflecting_model)
    clients = {
        it: ModelClient(settings, it, patience, controller.pause) for it in dict.fromkeys(models)
    }
    account = Account(campaign, clients, record_durably)
    veil = Veil(campaign.solution_of(campaign.history.baseline) if settings.black_box else None)
    batch = settings.batch or settings.in_flight or 1
    return ModelProposer(
        models=settings.models,
        account=account,
        reflector=Reflector(campaign, account, veil),
        veil=veil,
        spec="" if settings.black_box else load_spec(campaign.root),
        batch=batch,
        at_once=min(batch, settings.in_flight or _USUAL_IN_FLIGHT),
    )
