"""Who proposes when nobody has edited the solution."""

from typing import TYPE_CHECKING

from goalrun.controller import Controller
from goalrun.goal.load import load_spec
from goalrun.proposers.base import Proposer
from goalrun.proposers.genetic.proposer import GeneticProposer
from goalrun.proposers.genetic.sites import sites_of
from goalrun.records.events import ModelReplied

if TYPE_CHECKING:
    from goalrun.memory.reflector import Reflector

_USUAL_IN_FLIGHT = 8


def automatic_proposer(controller: Controller) -> Proposer | None:
    campaign = controller.campaign
    settings = campaign.settings
    if settings.agent:
        from goalrun.proposers.agent.proposer import AgentProposer

        reflects = settings.models and settings.memory_kind in ("reflections", "concepts")
        return AgentProposer(controller, _reflector(controller) if reflects else None)
    if settings.models:
        return _model_proposer(controller)
    if sites_of(campaign.solution_of(campaign.history.incumbent)):
        batch = settings.batch or (1 if campaign.goal.is_costly else None)
        return GeneticProposer(
            campaign.history,
            campaign.solution_of(campaign.history.baseline),
            batch,
            settings.tuning,
        )
    return None


def _reflector(controller: Controller) -> "Reflector":
    from goalrun.endpoint import endpoint_of
    from goalrun.memory.reflector import Reflector
    from goalrun.proposers.account import Account
    from goalrun.proposers.model_client import ModelClient
    from goalrun.proposers.veil import Veil

    campaign, settings = controller.campaign, controller.campaign.settings

    def record_durably(reply: ModelReplied) -> None:
        controller.record(reply)
        campaign.journal.sync()

    models = dict.fromkeys((*settings.models, settings.reflecting_model))
    clients = {it: ModelClient(endpoint_of(settings, it), controller.pause) for it in models}
    veil = Veil(campaign.solution_of(campaign.history.baseline) if settings.black_box else None)
    return Reflector(campaign, Account(campaign, clients, record_durably), veil)


def _model_proposer(controller: Controller) -> Proposer:
    from goalrun.proposers.model import ModelProposer

    campaign, settings = controller.campaign, controller.campaign.settings
    reflector, batch = _reflector(controller), settings.batch or settings.in_flight or 1
    return ModelProposer(
        models=settings.models,
        account=reflector.account,
        reflector=reflector,
        veil=reflector.veil,
        spec="" if settings.black_box else load_spec(campaign.root),
        batch=batch,
        at_once=min(batch, settings.in_flight or _USUAL_IN_FLIGHT),
        wants_criteria=campaign.goal.is_long,
    )
